//! The one door between a guest and its host: permission, quota, audit, and then the capability.

mod authority;
mod dependencies;
mod ledger;
mod memory;
mod outside;
mod reports;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use parking_lot::Mutex;
use skillbox_capabilities::{Fault, Guard, config, replies, time_words};
use skillbox_model::{CALLER, Call, Limit, Post, Reply, Result, TimedCall, translate_tool};
use skillbox_sandbox::{Host, Stream};

pub(crate) use authority::for_the_record;
pub(crate) use ledger::Ledger;
pub(crate) use memory::RunMemory;

use crate::run::Run;
use crate::tree::Tree;

const MAX_TIMED_CALLS: usize = 32;

/// The host of one attempt at a run.
pub(crate) struct Gate {
    run: Arc<Run>,
    ledger: Mutex<Ledger>,
    memory: tokio::sync::Mutex<RunMemory>,
    permissions: Mutex<Option<authority::Known>>,
}

/// One call on its way through the gate. Capabilities know it as their [`Guard`].
struct Passage<'a> {
    gate: &'a Gate,
    name: &'static str,
    has_acted: AtomicBool,
}

impl Gate {
    pub(crate) fn new(run: Arc<Run>, memory: RunMemory, tree: Option<Arc<Tree>>) -> Self {
        Self {
            run,
            ledger: Ledger { tree, ..Ledger::default() }.into(),
            memory: memory.into(),
            permissions: Mutex::default(),
        }
    }

    pub(crate) fn close(self) -> (Ledger, RunMemory) {
        (self.ledger.into_inner(), self.memory.into_inner())
    }

    /// The calls that need no permission and never wait. Any other is handed back.
    fn pass_at_once(&self, call: Call) -> Result<Result<Reply>, Call> {
        let (run, name) = (&*self.run, call.name());
        let counted = |answer: &dyn Fn(&mut Ledger) -> Result<Reply>| {
            let ledger = &mut *self.ledger.lock();
            ledger.reserve(name, Limit::HostCalls, &run.limits).and_then(|()| answer(ledger))
        };
        match call {
            Call::Log { message } => {
                Ok(counted(&|ledger| ledger.log.write(&message, &run.limits).map(|()| Reply::Done)))
            }
            Call::GetConfig { key } => Ok(counted(&|_| Ok(Reply::OptionalText(config::get(&run.config, &key))))),
            Call::GetAllConfig => Ok(counted(&|_| config::get_all(&run.config).map(Reply::Text))),
            other => Err(other),
        }
    }

    /// A tool counts as a tool call, and then as the call that it stands for.
    fn unwrap_tool(&self, call: Call) -> Result<Call> {
        let Call::ExecuteTool { name, input } = &call else { return Ok(call) };
        let tool =
            translate_tool(name, input).inspect_err(|error| _ = self.ledger.lock().note(call.name(), error, None))?;
        self.ledger.lock().reserve(call.name(), Limit::ToolCalls, &self.run.limits)?;
        Ok(tool)
    }

    /// The first calls are timed for the audit record.
    async fn pass(&self, call: Call) -> Result<Reply> {
        let call = self.unwrap_tool(call)?;
        let since_start = || u64::try_from(Timestamp::now().duration_since(self.run.began).as_micros()).unwrap_or(0);
        let place = {
            let calls = &mut self.ledger.lock().calls;
            (calls.len() < MAX_TIMED_CALLS).then(|| {
                calls.push(TimedCall {
                    call: call.name().to_owned(),
                    start_us: since_start(),
                    took_us: None,
                    error: None,
                });
                calls.len() - 1
            })
        };
        let answer = self.admit_and_perform(call).await;
        if let Some(place) = place {
            let timed = &mut self.ledger.lock().calls[place];
            (timed.took_us, timed.error) =
                (Some(since_start().saturating_sub(timed.start_us)), answer.as_ref().err().map(|error| error.code));
        }
        answer
    }

    async fn admit_and_perform(&self, mut call: Call) -> Result<Reply> {
        let (name, quota) = (call.name(), call.quota());
        if let Call::Post { channel: channel @ None, .. } = &mut call {
            channel.clone_from(&self.run.channel);
        }
        let passage = Passage { gate: self, name, has_acted: AtomicBool::new(false) };
        if let Some(needed) = call.permission()
            && !passage.permissions().await?.covers(&needed)
        {
            return Err(Box::pin(self.refuse(name, needed)).await);
        }
        self.ledger.lock().reserve(name, quota, &self.run.limits)?;
        let performed = match call {
            Call::InvokeSkill { name, input } => {
                Box::pin(passage.invoke_skill(name, input)).await.map(|output| output.map(Reply::Text))
            }
            other => passage.perform(other).await.map(Ok),
        };
        let fault = match performed {
            Ok(answer) => return answer,
            Err(fault) => fault,
        };
        // A call that was turned away before it did anything is free, as one without its permission is.
        if quota != Limit::HostCalls && !passage.has_acted.load(Ordering::Relaxed) {
            self.ledger.lock().refund(quota);
        }
        match fault {
            Fault::Needs(permission) => Err(Box::pin(self.refuse(name, permission)).await),
            Fault::Failed(error) => {
                self.ledger.lock().note(name, &error, None);
                Err(error)
            }
        }
    }
}

impl Passage<'_> {
    async fn perform(&self, call: Call) -> Result<Reply, Fault> {
        Ok(match call {
            Call::Post { channel, post } if channel.as_deref().is_none_or(|id| id == CALLER) => self.reply(post)?,
            Call::ParseTime { expression, zone } => Reply::Text(time_words::parse_time(&expression, zone.as_deref())?),
            Call::HostAliases => self.host_aliases().await?,
            // Those that wait are boxed, so that the calls above need not carry room for them.
            Call::Remember { .. } | Call::Recall { .. } | Call::Forget { .. } | Call::MemoryKeys => {
                Box::pin(self.use_memory(call)).await?
            }
            other => Box::pin(self.reach_outside(other)).await?,
        })
    }

    fn reply(&self, post: Post) -> Result<Reply> {
        replies::check(&post, self.limits())?;
        self.gate.ledger.lock().replies.add(post);
        Ok(Reply::Done)
    }
}

impl Host for Gate {
    fn call(&self, call: Call) -> Pin<Box<dyn Future<Output = Result<Reply>> + Send + '_>> {
        match self.pass_at_once(call) {
            Ok(answer) => Box::pin(std::future::ready(answer)),
            Err(call) => match &self.run.recorder {
                Some(recorder) => Box::pin(recorder.note(call, |call| self.pass(call))),
                None => Box::pin(self.pass(call)),
            },
        }
    }

    fn print(&self, stream: Stream, bytes: &[u8]) {
        match &self.run.script {
            Some(script) if stream == Stream::Stdout => script.stdout.lock().print(bytes, &self.run.limits),
            _ => self.ledger.lock().log.print(bytes, &self.run.limits),
        }
    }
}
