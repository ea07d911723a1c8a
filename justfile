# Shortcuts for working on skillbox. Nothing needs `just`: each recipe is a plain command.

_default:
    @just --list

# Build an example skill and run it
demo:
    scripts/demo

# Run every test
test:
    scripts/test

# Check formatting and lints
lint:
    scripts/lint

# Format all Rust code
fmt:
    for workspace in . skills-examples tests/guests; do cargo fmt --manifest-path $workspace/Cargo.toml --all; done

# What CI runs
ci:
    .ci/run

# Time skillbox against its peers and bare wasmtime, as it grows, and feature by feature. Use a quiet machine
bench:
    benches/peers/setup
    cargo build --locked --release --package skillbox
    -python3 benches/race.py
    -python3 benches/growth.py
    -python3 benches/postgres.py
    python3 benches/interfaces.py
    cargo bench --locked --package skillbox --bench capabilities --bench python --bench instructions --bench pipeline

# Kill servers and commands in mid-write, 1,000 times in all
kills:
    SKILLBOX_TEST_KILLS=250 cargo test --locked --workspace --test end_to_end when_killed -- --nocapture

# Fail every write, sync and rename in turn
storage-errors:
    SKILLBOX_TEST_STRIDE=1 cargo test --locked --workspace --test end_to_end faults::disk

# A million mixed calls, while skills are replaced
soak:
    cargo build --locked --release --package skillbox
    SKILLBOX_TEST_CALLS=1000000 SKILLBOX_TEST_PROGRAM=$PWD/target/release/skillbox cargo test --locked --workspace --test end_to_end faults::soak -- --nocapture

# Fuzz the parsers
fuzz SEED="1" ROUNDS="200000":
    SKILLBOX_TEST_SEED={{SEED}} SKILLBOX_TEST_ROUNDS={{ROUNDS}} cargo test --locked --workspace --test end_to_end faults::fuzz

# Install from `git` or from `packages`, and use that with the source deleted
check-install WAY="git":
    scripts/check-install {{WAY}}

# Install the `skillbox` program
install:
    cargo install --locked --path crates/cli
