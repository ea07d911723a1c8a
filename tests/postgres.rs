//! Several machines on one real PostgreSQL. Each has a home of its own.

mod connecting;
mod nodes;
mod outages;

use skillbox_test_postgres::KEY;

use crate::support::Home;

impl Home {
    fn on(url: &str) -> Self {
        let mut home = Self::for_python();
        home.environment.extend([("SKILLBOX_DATABASE_URL", url.to_owned()), ("SKILLBOX_DATABASE_KEY", KEY.to_owned())]);
        home
    }
}
