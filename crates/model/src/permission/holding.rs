//! Sets of permissions: what an admin gave, and what a run gets of it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Permission;

/// What one holder has been given: a version's grant, or an agent's allowance.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Holding {
    pub permissions: BTreeSet<Permission>,
    /// The private sources and open exits that an admin has confirmed may go together.
    pub confirmed: BTreeSet<Permission>,
}

impl Holding {
    pub fn covers(&self, needed: &Permission) -> bool {
        self.permissions.iter().any(|held| held.covers(needed))
    }

    /// Confirms the combination as it is now. A later addition needs confirming again.
    pub fn confirm(&mut self, beyond: &Beyond) {
        self.confirmed = self.permissions.iter().flat_map(|held| risks(held, beyond)).cloned().collect();
    }
}

/// The private sources and open exits that a permission is, or leads to.
fn risks<'a>(permission: &'a Permission, beyond: &'a Beyond) -> impl Iterator<Item = &'a Permission> {
    let all = [permission].into_iter().chain(beyond.get(permission).into_iter().flatten());
    all.filter(|one| one.is_private_source() || one.is_open_exit())
}

/// For each `skill:NAME`, what that dependency holds, and those that it may call in turn.
pub type Beyond = BTreeMap<Permission, BTreeSet<Permission>>;

/// What a run may do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Permissions {
    pub held: BTreeSet<Permission>,
    /// Open exits that were given, but would let private data out and have not been confirmed.
    pub withheld: BTreeSet<Permission>,
}

impl Permissions {
    pub fn of<'a>(holdings: impl IntoIterator<Item = &'a Holding> + Clone) -> Self {
        Self::reaching(holdings, &Beyond::new())
    }

    /// Calling a dependency is a private source or an open exit if the dependency has one.
    pub fn reaching<'a>(holdings: impl IntoIterator<Item = &'a Holding> + Clone, beyond: &Beyond) -> Self {
        let all: BTreeSet<&Permission> = holdings.clone().into_iter().flat_map(|one| &one.permissions).collect();
        let is_source = |given: &Permission| risks(given, beyond).any(Permission::is_private_source);
        let is_exit = |given: &Permission| risks(given, beyond).any(Permission::is_open_exit);
        let is_confirmed = holdings
            .into_iter()
            .any(|one| all.iter().flat_map(|given| risks(given, beyond)).all(|risk| one.confirmed.contains(risk)));
        let is_withheld = |given: &Permission| {
            !is_confirmed && is_exit(given) && all.iter().any(|other| *other != given && is_source(other))
        };
        let (withheld, held) = all.iter().copied().cloned().partition(is_withheld);
        Self { held, withheld }
    }

    pub fn covers(&self, needed: &Permission) -> bool {
        self.held.iter().any(|held| held.covers(needed))
    }

    /// These, less whatever `earlier` did not hold. A run's permissions only shrink: it may have read
    /// something private under the earlier ones.
    pub fn within(&self, earlier: &Self) -> Self {
        let held = self.held.iter().filter(|held| earlier.covers(held)).cloned().collect();
        Self { held, withheld: &self.withheld | &earlier.withheld }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(permissions: &[&str]) -> Holding {
        Holding { permissions: permissions.iter().map(|text| text.parse().unwrap()).collect(), ..Holding::default() }
    }

    fn is_open(holdings: &[&Holding]) -> bool {
        Permissions::of(holdings.iter().copied()).covers(&Permission::HttpAnywhere)
    }

    #[test]
    fn an_open_exit_joins_a_private_source_only_in_the_confirmed_combination() {
        assert!(is_open(&[&holding(&["http:*", "search", "browser", "knowledge:write"])]));

        let mut both = holding(&["http:*", "http:api.example.com", "history"]);
        assert!(!is_open(&[&both]));
        assert!(Permissions::of([&both]).covers(&"http:api.example.com".parse().unwrap()));
        both.confirm(&Beyond::new());
        assert!(is_open(&[&both]));

        assert!(!is_open(&[&both, &holding(&["audit"])]), "a second holder's source counts too");
        both.permissions.insert(Permission::Audit);
        assert!(!is_open(&[&both]));
    }

    #[test]
    fn revoking_a_source_in_mid_run_opens_no_exit() {
        let at_first = Permissions::of([&holding(&["http:*", "history"])]);
        assert!(Permissions::of([&holding(&["http:*"])]).within(&at_first).held.is_empty());
    }
}
