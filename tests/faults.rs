//! What goes wrong around skillbox. `docs/reliability.md` has the promises, and the recipes for the long runs.

mod damage;
mod disk;
mod doctor;
mod fuzz;
mod kills;
mod limits;
mod peers;
mod soak;

/// How much of something to do: `usual`, unless the variable `SKILLBOX_TEST_NAME` says otherwise.
fn amount(name: &str, usual: usize) -> usize {
    std::env::var(format!("SKILLBOX_TEST_{name}")).map_or(usual, |text| text.parse().unwrap())
}

fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(amount("SEED", 1) as u64)
}
