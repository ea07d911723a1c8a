//! One guest instance, with its limits. It serves one call and is then dropped.

use std::sync::Arc;
use std::time::Instant;

use skillbox_model::{Limit, Limits, Result};
use wasmtime::component::ResourceTable;
use wasmtime::{
    AsContext, AsContextMut, Engine, ResourceLimiter, Store, StoreContext, StoreContextMut, UpdateDeadline,
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::budget::Share;
use crate::console::{Console, LastWords};
use crate::engine::{MAX_CORE_INSTANCES, MAX_TABLE_ELEMENTS};
use crate::program::Guest;
use crate::python::{CallsUnderWay, Folders};
use crate::{Failure, Host, Job, Program, failure};

/// A guest yields its thread after this many epoch ticks. With one, a quick call that happened to
/// start just before a tick would yield too.
const TICKS_PER_TURN: u64 = 2;
/// A loop keeps its fuel count in a register, so without a stop now and then, a run that is
/// interrupted would seem to have used none.
const FUEL_BETWEEN_READINGS: u64 = 50_000_000;
const MAX_HANDLES: usize = 4096;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

pub(crate) struct InstanceState {
    /// There is none while the definition is read.
    pub(crate) host: Option<Arc<dyn Host>>,
    pub(crate) calls: CallsUnderWay,
    /// Only Python has any.
    pub(crate) folders: Option<Box<Folders>>,
    pub(crate) wasi: WasiCtx,
    /// Where its monotonic clock starts.
    pub(crate) began: Instant,
    table: ResourceTable,
    memory: MemoryCap,
}

impl InstanceState {
    pub(crate) fn limits(&self) -> &Limits {
        &self.memory.limits
    }
}

impl WasiView for InstanceState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

pub(crate) struct Instance<'a> {
    store: Store<InstanceState>,
    limits: &'a Limits,
    last_words: Arc<LastWords>,
}

impl<'a> Instance<'a> {
    pub(crate) fn new(
        engine: &Engine,
        job: Option<&Job>,
        folders: Option<Box<Folders>>,
        limits: &'a Limits,
        deadline: Instant,
    ) -> Self {
        let (host, fuel_spent) = (job.map(|job| job.host.clone()), job.map_or(0, |job| job.fuel_spent));
        let last_words = Arc::<LastWords>::default();
        // The builder starts with no files, environment, arguments or network.
        let mut builder = WasiCtx::builder();
        builder
            .stdout(Console { host: host.clone(), last_words: None })
            .stderr(Console { host: host.clone(), last_words: Some(last_words.clone()) })
            .max_random_size(MAX_RANDOM_BYTES);
        job.and_then(|job| job.senses).inspect(|senses| senses.attach(&mut builder));
        let (wasi, began) = (builder.build(), Instant::now());
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);

        let share = job.and_then(|job| job.budget).cloned().map(Share::new);
        let memory = MemoryCap { used: 0, limits: *limits, share, has_image: folders.is_some() };
        let mut store = Store::new(
            engine,
            InstanceState { host, calls: CallsUnderWay::default(), folders, wasi, began, table, memory },
        );
        store.limiter(|state| &mut state.memory);
        store.set_max_component_handles(MAX_HANDLES);
        // One call may hand the host as much as the guest can hold, but no multiple of it.
        store.set_hostcall_fuel(limits.size(Limit::Memory));
        store.set_fuel(limits.get(Limit::Fuel).saturating_sub(fuel_spent)).expect("the engine meters fuel");
        store.fuel_async_yield_interval(Some(FUEL_BETWEEN_READINGS)).expect("the engine meters fuel");
        store.epoch_deadline_callback(move |store| {
            if Instant::now() >= deadline {
                return Ok(UpdateDeadline::Interrupt);
            }
            settle(store)?;
            // Tokio's own yield goes to the back of the queue. Wasmtime's may be polled again at once.
            Ok(UpdateDeadline::YieldCustom(TICKS_PER_TURN, Box::pin(tokio::task::yield_now())))
        });
        Self { store, limits, last_words }
    }

    /// Runs guest code in the store, and says why if it is stopped.
    pub(crate) async fn enter<T>(
        &mut self,
        call: impl AsyncFnOnce(&mut Store<InstanceState>) -> wasmtime::Result<T>,
    ) -> Result<T> {
        self.store.set_epoch_deadline(TICKS_PER_TURN);
        call(&mut self.store).await.map_err(|cause| failure::explain(&cause, self.limits, &self.last_words))
    }

    pub(crate) async fn execute(&mut self, program: &Program, input: &str) -> Result<Result<String, Failure>> {
        self.enter(async |store| {
            let returned = match &program.guest {
                Guest::Component(linked) => {
                    let skill = linked.instantiate_async(&mut *store).await?;
                    let returned = skill.skillbox_skill_guest().call_execute(store, input).await?;
                    returned.map_err(|error| (error.code, error.message, error.hint))
                }
                // Boxed, so that a component's call does not carry room for it.
                Guest::Python { interpreter, bytecode } => {
                    Box::pin(interpreter.execute(store, bytecode, input)).await?
                }
            };
            Ok(returned.map_err(|(code, message, hint)| Failure::Returned { code, message, hint }))
        })
        .await
    }

    pub(crate) fn fuel_used(&self) -> u64 {
        fuel_used(&self.store.as_context())
    }

    /// Fails if the instance's call tree has used up its fuel.
    pub(crate) fn settle(&mut self) -> Result<()> {
        settle(self.store.as_context_mut())
    }

    /// Drops all that it holds of the world outside, and leaves only its memory to be wiped.
    pub(crate) fn cut_off(mut self) -> Store<InstanceState> {
        let state = self.store.data_mut();
        *state = InstanceState {
            host: None,
            calls: CallsUnderWay::default(),
            folders: None,
            wasi: WasiCtx::builder().build(),
            began: state.began,
            table: ResourceTable::new(),
            memory: MemoryCap { share: None, ..state.memory },
        };
        self.store
    }

    pub(crate) fn memory_bytes(&self) -> u64 {
        self.store.data().memory.used as u64
    }
}

fn fuel_used(store: &StoreContext<InstanceState>) -> u64 {
    store.get_fuel().map_or(0, |left| store.data().limits().get(Limit::Fuel).saturating_sub(left))
}

fn settle(mut store: StoreContextMut<InstanceState>) -> Result<()> {
    let used = fuel_used(&store.as_context());
    store.data_mut().memory.share.as_mut().map_or(Ok(()), |share| share.settle_fuel(used))
}

/// One cap over all of an instance's memories and tables. Wasmtime's own limits apply to each.
struct MemoryCap {
    used: usize,
    limits: Limits,
    share: Option<Share>,
    /// Python's instances start from memory that they have in common, so a call tree pays only for their growth.
    has_image: bool,
}

impl MemoryCap {
    /// Going past the cap ends the run. A growth that fails anyway, on the guest's own declared
    /// maximum, is not charged.
    fn grow(&mut self, bytes: usize, is_possible: bool, is_own: bool) -> wasmtime::Result<bool> {
        let used = self.used.saturating_add(bytes);
        if used > self.limits.size(Limit::Memory) {
            return Err(self.limits.exceeded(Limit::Memory, "the skill needed more than").into());
        }
        if is_possible {
            self.used = used;
            self.share.as_mut().filter(|_| is_own).map_or(Ok(()), |share| share.take_memory(bytes))?;
        }
        Ok(is_possible)
    }
}

impl ResourceLimiter for MemoryCap {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        let is_own = current > 0 || !self.has_image;
        self.grow(desired.saturating_sub(current), maximum.is_none_or(|maximum| desired <= maximum), is_own)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        let bytes = desired.saturating_sub(current).saturating_mul(size_of::<usize>());
        self.grow(bytes, desired <= maximum.unwrap_or(usize::MAX).min(MAX_TABLE_ELEMENTS), true)
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }
}
