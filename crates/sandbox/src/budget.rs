//! The fuel and memory that the instances of one call tree share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use skillbox_model::{Limit, Limits, Result};

pub struct Budget {
    /// Those of the tree's root.
    limits: Limits,
    fuel: AtomicU64,
    memory: AtomicUsize,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        Self { limits, fuel: 0.into(), memory: 0.into() }
    }

    pub fn fuel_used(&self) -> u64 {
        self.fuel.load(Ordering::Relaxed)
    }
}

/// What one instance has taken. Its memory goes back when this is dropped.
pub(crate) struct Share {
    budget: Arc<Budget>,
    fuel: u64,
    memory: usize,
}

impl Share {
    pub(crate) fn new(budget: Arc<Budget>) -> Self {
        Self { budget, fuel: 0, memory: 0 }
    }

    /// Takes all the fuel that the instance has used so far. Each store counts its own, so this is done at every turn.
    pub(crate) fn settle_fuel(&mut self, used: u64) -> Result<()> {
        let (Budget { limits, fuel, .. }, more) = (&*self.budget, used.saturating_sub(self.fuel));
        self.fuel += more;
        if fuel.fetch_add(more, Ordering::Relaxed).saturating_add(more) > limits.get(Limit::Fuel) {
            return Err(limits.exceeded(Limit::Fuel, "the skills of this call together computed past"));
        }
        Ok(())
    }

    pub(crate) fn take_memory(&mut self, bytes: usize) -> Result<()> {
        let Budget { limits, memory, .. } = &*self.budget;
        self.memory += bytes;
        if memory.fetch_add(bytes, Ordering::Relaxed) + bytes > limits.size(Limit::Memory) {
            return Err(limits.exceeded(Limit::Memory, "the skills of this call together needed more than"));
        }
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.memory.fetch_sub(self.memory, Ordering::Relaxed);
    }
}
