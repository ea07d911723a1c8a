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

# Time the pipeline against bare wasmtime, the capabilities, Python and instruction skills, then the CLI and MCP. Use a quiet machine
bench:
    cargo bench --locked --package skillbox --bench pipeline --bench capabilities --bench python --bench instructions
    cargo build --locked --release --package skillbox
    python3 benches/interfaces.py target/release/skillbox

# Kill servers and commands in mid-write, KILLS times each
kills KILLS="300":
    SKILLBOX_TEST_KILLS={{KILLS}} cargo test --locked --workspace --test end_to_end when_killed -- --nocapture

# Install the `skillbox` program
install:
    cargo install --locked --path crates/cli
