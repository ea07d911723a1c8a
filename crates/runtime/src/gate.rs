//! The one door between a guest and its host. Every call is counted against its quota before
//! anything is awaited, and every refusal is noted for the outcome and the audit log.

use std::pin::Pin;
use std::sync::Arc;

use parking_lot::Mutex;
use skillbox_capabilities::{Log, Memory, Replies, config};
use skillbox_model::{Call, Code, Config, Denial, Error, Limit, Limits, PostedFile, Reply, Result, Usage};
use skillbox_sandbox::Host;

/// The host of one run.
pub(crate) struct Gate {
    limits: Limits,
    config: Arc<Config>,
    memory: tokio::sync::Mutex<Memory>,
    ledger: Mutex<Ledger>,
}

/// What a run has done so far.
#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) usage: Usage,
    pub(crate) denials: Vec<Denial>,
    pub(crate) log: Log,
    pub(crate) replies: Replies,
}

impl Gate {
    pub(crate) fn new(limits: Limits, config: Arc<Config>, memory: Memory) -> Self {
        Self { limits, config, memory: memory.into(), ledger: Mutex::default() }
    }

    pub(crate) fn close(self) -> (Ledger, Memory) {
        (self.ledger.into_inner(), self.memory.into_inner())
    }

    async fn pass(&self, call: Call) -> Result<Reply> {
        let (name, quota) = (call.name(), call.quota());
        self.ledger.lock().reserve(name, quota, &self.limits)?;
        self.perform(call).await.inspect_err(|error| self.ledger.lock().note_failure(name, quota, error))
    }

    async fn perform(&self, call: Call) -> Result<Reply> {
        let (limits, done) = (&self.limits, |()| Reply::Done);
        match call {
            Call::Log { message } => self.ledger.lock().log.write(&message, limits).map(done),
            Call::GetConfig { key } => Ok(Reply::OptionalText(config::get(&self.config, &key))),
            Call::GetAllConfig => config::get_all(&self.config).map(Reply::Text),
            Call::Remember { key, value } => self.memory.lock().await.remember(key, value, limits).await.map(done),
            Call::Recall { key } => self.memory.lock().await.recall(&key).await.map(Reply::OptionalText),
            Call::Forget { key } => self.memory.lock().await.forget(key).await.map(Reply::Flag),
            Call::MemoryKeys => self.memory.lock().await.keys().await.map(Reply::Names),
            Call::PostMessage { text } => self.ledger.lock().replies.post_message(text, limits).map(done),
            Call::PostFile { data, filename, caption } => {
                self.ledger.lock().replies.post_file(PostedFile { filename, caption, data }, limits).map(done)
            }
            other => Err(Error::new(
                Code::Unavailable,
                format!("`{}` is not available in this version of skillbox", other.name()),
                "Skills can log, read their config, keep memory, and send messages and files.",
            )),
        }
    }
}

impl Host for Gate {
    fn call(&self, call: Call) -> Pin<Box<dyn Future<Output = Result<Reply>> + Send + '_>> {
        Box::pin(self.pass(call))
    }

    fn print(&self, bytes: &[u8]) {
        self.ledger.lock().log.print(bytes, &self.limits);
    }
}

impl Ledger {
    fn reserve(&mut self, call: &str, quota: Limit, limits: &Limits) -> Result<()> {
        let used = self.count(quota);
        if *used < limits.get(quota) {
            *used += 1;
            return Ok(());
        }
        let error = limits.exceeded(quota, "this run has used up");
        self.deny(call, &error);
        Err(error)
    }

    fn note_failure(&mut self, call: &str, quota: Limit, error: &Error) {
        // These two count what was sent. The others count attempts, which cost the host either way.
        if matches!(quota, Limit::Messages | Limit::Files) {
            *self.count(quota) -= 1;
        }
        // A full log says so itself, and is none of the caller's business.
        if matches!(error.code, Code::QuotaExceeded | Code::Unavailable) && call != "log.write" {
            self.deny(call, error);
        }
    }

    fn count(&mut self, quota: Limit) -> &mut u64 {
        match quota {
            Limit::Messages => &mut self.usage.messages_sent,
            Limit::Files => &mut self.usage.files_sent,
            Limit::HttpRequests => &mut self.usage.http_requests,
            Limit::ShellCommands => &mut self.usage.shell_commands,
            Limit::ToolCalls => &mut self.usage.tool_calls,
            _ => &mut self.usage.host_calls,
        }
    }

    fn deny(&mut self, call: &str, error: &Error) {
        if let Some(same) =
            self.denials.iter_mut().find(|denial| denial.call == call && denial.message == error.message)
        {
            same.count += 1;
        } else {
            let Error { code, message, hint } = error.clone();
            self.denials.push(Denial { call: call.to_owned(), code, message, hint, count: 1 });
        }
    }
}

#[cfg(test)]
mod tests {
    use skillbox_capabilities::MemoryOwner;
    use skillbox_model::{AgentName, HttpRequest};

    use super::*;

    fn gate(limits: Limits) -> Gate {
        Gate::new(limits, Arc::default(), Memory::new(None, MemoryOwner::new(0, &AgentName::default())))
    }

    fn post(filename: &str) -> Call {
        Call::PostFile { data: Vec::new(), filename: filename.to_owned(), caption: String::new() }
    }

    #[tokio::test]
    async fn one_spent_quota_leaves_the_others_and_its_refusals_are_summed() {
        let gate = gate(Limits::default().with(Limit::HostCalls, 1));
        assert_eq!(gate.pass(Call::GetAllConfig).await, Ok(Reply::Text("{}".to_owned())));
        for _ in 0..3 {
            assert_eq!(gate.pass(Call::MemoryKeys).await.unwrap_err().code, Code::QuotaExceeded);
        }
        assert_eq!(gate.pass(post("a")).await, Ok(Reply::Done));

        let (ledger, _) = gate.close();
        let [denial] = &ledger.denials[..] else { panic!("{:?}", ledger.denials) };
        assert_eq!((denial.call.as_str(), denial.count, ledger.usage.host_calls), ("memory.keys", 3, 1));
    }

    #[tokio::test]
    async fn a_file_that_was_not_sent_is_not_counted_but_a_failed_request_is() {
        let gate = gate(Limits::default().with(Limit::Files, 1).with(Limit::HttpRequests, 1));
        assert_eq!(gate.pass(post("../a")).await.unwrap_err().code, Code::InvalidInput);
        assert_eq!(gate.pass(post("a")).await, Ok(Reply::Done));
        for expected in [Code::Unavailable, Code::QuotaExceeded] {
            assert_eq!(gate.pass(Call::Http(HttpRequest::default())).await.unwrap_err().code, expected);
        }
    }
}
