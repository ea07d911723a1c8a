//! What a capability needs from the gate while it works.

use std::sync::Arc;

use async_trait::async_trait;
use skillbox_model::{Error, Limit, Limits, Permission, Permissions, Result};

/// Why a capability did not answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    /// The gate words this refusal, and files a request for the permission.
    Needs(Permission),
    Failed(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// How far an action reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Looks,
    /// It cannot be taken back, so its record must be on disk first.
    Changes,
}

#[async_trait]
pub trait Guard: Sync {
    fn limits(&self) -> &Limits;

    /// What the run holds at this moment. Ask again before each step, such as a redirect.
    async fn permissions(&self) -> Result<Arc<Permissions>>;

    /// Audits what is about to be done. If this fails, it must not be done.
    async fn before(&self, reach: Reach, what: String) -> Result<()>;

    /// Counts one more use, for a call that makes several.
    fn spend(&self, quota: Limit) -> Result<()>;
}

#[cfg(test)]
pub(crate) mod tests {
    use parking_lot::Mutex;

    use super::*;

    /// A gate that holds fixed permissions and remembers what was audited.
    #[derive(Default)]
    pub(crate) struct Holds {
        pub(crate) limits: Limits,
        pub(crate) permissions: Arc<Permissions>,
        pub(crate) audited: Mutex<Vec<(Reach, String)>>,
    }

    pub(crate) fn holds(permissions: &[&str]) -> Holds {
        let held = permissions.iter().map(|text| text.parse().unwrap()).collect();
        Holds { permissions: Arc::new(Permissions { held, ..Permissions::default() }), ..Holds::default() }
    }

    /// The permission that was missing, or else the error's code.
    pub(crate) fn refusal<T>(result: Result<T, Fault>) -> String {
        match result.err().expect("a refusal") {
            Fault::Needs(permission) => permission.to_string(),
            Fault::Failed(error) => error.code.to_string(),
        }
    }

    #[async_trait]
    impl Guard for Holds {
        fn limits(&self) -> &Limits {
            &self.limits
        }

        async fn permissions(&self) -> Result<Arc<Permissions>> {
            Ok(self.permissions.clone())
        }

        async fn before(&self, reach: Reach, what: String) -> Result<()> {
            self.audited.lock().push((reach, what));
            Ok(())
        }

        fn spend(&self, _: Limit) -> Result<()> {
            Ok(())
        }
    }
}
