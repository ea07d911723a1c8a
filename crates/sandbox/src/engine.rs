//! How wasmtime is set up.

use wasmtime::{Config, Enabled, Engine, OperatorCost, PoolingAllocationConfig};

/// The pool's size. A slot is one memory and a few tables, which is what an ordinary skill needs. Each takes three
/// microseconds of every start, so there is an [overflow](crate::overflow) in place of more.
pub(crate) const SLOTS: u32 = 256;
pub(crate) const TABLES_PER_SLOT: u32 = 4;
pub(crate) const MAX_TABLE_ELEMENTS: usize = 1 << 20;
pub(crate) const MAX_CORE_INSTANCES: u32 = 256;

/// Python needs this to recurse through C as deeply as it does natively. The host's functions get as much again.
const GUEST_STACK_BYTES: usize = 2 << 20;

/// Up to this much of a slot is wiped in place between runs, which saves the next one its page faults.
const KEEP_RESIDENT_BYTES: usize = 8 << 20;
/// Where the kernel cannot say which pages are dirty, all that is kept has to be wiped.
const KEEP_RESIDENT_BYTES_UNSCANNED: usize = 64 << 10;

/// Where instances' memory comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Allocation {
    Pooled,
    /// The pool's terabyte of address space could not be reserved. Runs start more slowly.
    OnDemand,
}

pub(crate) fn for_running() -> wasmtime::Result<(Engine, Allocation)> {
    match Engine::new(config().parallel_compilation(false).allocation_strategy(pool())) {
        Ok(engine) => Ok((engine, Allocation::Pooled)),
        Err(_) => Ok((without_pool()?, Allocation::OnDemand)),
    }
}

/// These engines only load code. Compiling untrusted input is left to a child process.
pub(crate) fn without_pool() -> wasmtime::Result<Engine> {
    Engine::new(config().parallel_compilation(false))
}

pub(crate) fn for_compiling() -> wasmtime::Result<Engine> {
    Engine::new(&config())
}

/// Threads, garbage collection and component async are not compiled in at all.
fn config() -> Config {
    // An empty loop is one jump, which takes as long as a dozen other instructions. At their price
    // it would outlast the deadline, where other code runs out of fuel in half a minute.
    let prices = OperatorCost { Br: 12, ..OperatorCost::new() };
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .operator_cost(prices)
        .epoch_interruption(true)
        .max_wasm_stack(GUEST_STACK_BYTES)
        .async_stack_size(2 * GUEST_STACK_BYTES)
        .wasm_memory64(false)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);
    config
}

fn pool() -> PoolingAllocationConfig {
    let can_scan = PoolingAllocationConfig::is_pagemap_scan_available();
    let keep_resident = if can_scan { KEEP_RESIDENT_BYTES } else { KEEP_RESIDENT_BYTES_UNSCANNED };
    let (mut pool, slots) =
        (PoolingAllocationConfig::new(), SLOTS + crate::wiper::MAX_SPENT * crate::program::MAX_SLOTS);
    pool.total_component_instances(slots)
        .total_stacks(slots)
        .total_memories(slots)
        .total_tables(slots * TABLES_PER_SLOT)
        .total_core_instances(slots * MAX_CORE_INSTANCES)
        .max_core_instances_per_component(MAX_CORE_INSTANCES)
        .max_memories_per_module(crate::program::MAX_SLOTS)
        .max_tables_per_module(crate::program::MAX_SLOTS * TABLES_PER_SLOT)
        .max_core_instance_size(16 << 20)
        .max_component_instance_size(16 << 20)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_unused_warm_slots(32)
        .linear_memory_keep_resident(keep_resident)
        .table_keep_resident(keep_resident)
        .pagemap_scan(Enabled::Auto);
    pool
}
