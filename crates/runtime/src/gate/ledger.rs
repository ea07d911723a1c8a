//! What a run has done so far: its counts, its refusals, its log and its replies.

use skillbox_capabilities::{Log, Replies};
use skillbox_model::{Code, Denial, Error, Limit, Limits, Permission, Result, Usage};

/// Refusals can differ by the guest's own text, so there could be any number.
const MAX_DENIALS: usize = 20;

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) usage: Usage,
    pub(crate) denials: Vec<Denial>,
    pub(crate) log: Log,
    pub(crate) replies: Replies,
}

impl Ledger {
    pub(super) fn reserve(&mut self, call: &str, quota: Limit, limits: &Limits) -> Result<()> {
        let used = self.count(quota);
        if *used < limits.get(quota) {
            *used += 1;
            return Ok(());
        }
        let error = limits.exceeded(quota, "this run has used up");
        self.note(call, &error, None);
        Err(error)
    }

    pub(super) fn refund(&mut self, quota: Limit) {
        *self.count(quota) -= 1;
    }

    /// Keeps an error if it is the host's refusal, and says whether it is a new one.
    pub(super) fn note(&mut self, call: &str, error: &Error, permission: Option<&Permission>) -> bool {
        if !matches!(error.code, Code::Denied | Code::QuotaExceeded | Code::Unavailable | Code::InvalidConfig) {
            return false;
        }
        let is_full = self.denials.len() >= MAX_DENIALS;
        let is_same = |denial: &&mut Denial| {
            denial.call == call
                && denial.code == error.code
                && (is_full || (denial.message == error.message && denial.hint == error.hint))
        };
        if let Some(same) = self.denials.iter_mut().find(is_same) {
            same.count += 1;
            return false;
        }
        let Error { code, message, hint, .. } = error.clone();
        self.denials.push(Denial {
            call: call.to_owned(),
            code,
            message,
            hint,
            permission: permission.cloned(),
            count: 1,
        });
        true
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_spent_quota_leaves_the_others_and_its_refusals_are_summed() {
        let (mut ledger, limits) = (Ledger::default(), Limits::default().with(Limit::HostCalls, 1));
        let codes =
            [(); 4].map(|()| ledger.reserve("config.get", Limit::HostCalls, &limits).err().map(|error| error.code));
        assert_eq!(codes, [None, Some(Code::QuotaExceeded), Some(Code::QuotaExceeded), Some(Code::QuotaExceeded)]);
        assert_eq!(ledger.reserve("reply.post-file", Limit::Files, &limits), Ok(()));
        assert_eq!((ledger.denials.len(), ledger.denials[0].count, ledger.usage.host_calls), (1, 3, 1));
    }

    #[test]
    fn refusals_that_all_differ_are_counted_but_not_all_kept() {
        let mut ledger = Ledger::default();
        (0..1000)
            .for_each(|number| _ = ledger.note("http.send", &Error::new(Code::Denied, number.to_string(), ""), None));
        assert_eq!(
            (ledger.denials.len(), ledger.denials.iter().map(|denial| denial.count).sum()),
            (MAX_DENIALS, 1000_u64)
        );
    }
}
