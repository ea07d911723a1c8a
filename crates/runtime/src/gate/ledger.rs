//! What a run has done so far: its counts, its refusals, its log and its replies.

use std::sync::Arc;

use skillbox_capabilities::{Log, Replies};
use skillbox_model::{Code, Denial, Error, Limit, Limits, Permission, Result, TimedCall, Usage};

use crate::tree::Tree;

/// Refusals can differ by the guest's own text, so there could be any number.
const MAX_DENIALS: usize = 20;

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) usage: Usage,
    pub(crate) denials: Vec<Denial>,
    pub(crate) log: Log,
    pub(crate) replies: Replies,
    pub(crate) calls: Vec<TimedCall>,
    /// Its calls count there too.
    pub(crate) tree: Option<Arc<Tree>>,
}

impl Ledger {
    pub(super) fn reserve(&mut self, call: &str, quota: Limit, limits: &Limits) -> Result<()> {
        let mut shared = self.tree.as_ref().map(|tree| (tree.counts.lock(), &tree.limits));
        let error = if *count(&mut self.usage, quota) >= limits.get(quota) {
            limits.exceeded(quota, "this run has used up")
        } else if let Some((counts, limits)) = &mut shared
            && *count(counts, quota) >= limits.get(quota)
        {
            limits.exceeded(quota, "the skills of this call together have used up")
        } else {
            if let Some((counts, _)) = &mut shared {
                *count(counts, quota) += 1;
            }
            *count(&mut self.usage, quota) += 1;
            return Ok(());
        };
        drop(shared);
        self.note(call, &error, None);
        Err(error)
    }

    pub(super) fn refund(&mut self, quota: Limit) {
        self.tree.iter().for_each(|tree| *count(&mut tree.counts.lock(), quota) -= 1);
        *count(&mut self.usage, quota) -= 1;
    }

    /// Keeps an error if it is the host's refusal, and says whether it is a new one.
    pub(crate) fn note(&mut self, call: &str, error: &Error, permission: Option<&Permission>) -> bool {
        is_refusal(error.code) && {
            let Error { code, message, hint, .. } = error.clone();
            self.keep(Denial { call: call.to_owned(), code, message, hint, permission: permission.cloned(), count: 1 })
        }
    }

    pub(super) fn keep(&mut self, new: Denial) -> bool {
        let is_full = self.denials.len() >= MAX_DENIALS;
        let is_same = |denial: &&mut Denial| {
            denial.call == new.call
                && denial.code == new.code
                && (is_full || (denial.message == new.message && denial.hint == new.hint))
        };
        if let Some(same) = self.denials.iter_mut().find(is_same) {
            same.count += new.count;
            return false;
        }
        self.denials.push(new);
        true
    }
}

pub(super) fn is_refusal(code: Code) -> bool {
    use Code::{ApprovalRequired, Denied, Disabled, InvalidConfig, QuotaExceeded, Unavailable};
    matches!(code, Denied | QuotaExceeded | Unavailable | InvalidConfig | ApprovalRequired | Disabled)
}

fn count(usage: &mut Usage, quota: Limit) -> &mut u64 {
    match quota {
        Limit::Messages => &mut usage.messages_sent,
        Limit::Files => &mut usage.files_sent,
        Limit::HttpRequests => &mut usage.http_requests,
        Limit::ShellCommands => &mut usage.shell_commands,
        Limit::ToolCalls => &mut usage.tool_calls,
        Limit::SkillCalls => &mut usage.skill_calls,
        _ => &mut usage.host_calls,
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
