//! Prints the URL and key of a new database, which lasts until stdin is closed.

use skillbox_test_postgres::{KEY, Postgres};

fn main() {
    let postgres = Postgres::start().expect("PostgreSQL is installed");
    println!("{} {KEY}", postgres.url());
    std::io::stdin().lines().for_each(drop);
}
