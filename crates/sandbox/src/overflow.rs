//! Room for components when the pool is full, as it is when many wait on a slow server. An instance here is allocated
//! on demand, which takes a few times as long, and so needs an engine of its own.

use std::sync::OnceLock;

use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::Engine;
use wasmtime::component::Linker;

use crate::cache::NativeCode;
use crate::instance::InstanceState;
use crate::program::{Guest, Program};
use crate::ticker::Ticker;
use crate::{engine, glue};

const SLOTS: usize = 1024;

#[derive(Default)]
pub(crate) struct Overflow(OnceLock<Option<Room>>);

pub(crate) struct Room {
    pub(crate) engine: Engine,
    pub(crate) ticker: Ticker,
    linker: Linker<InstanceState>,
    slots: Semaphore,
}

impl Overflow {
    /// A place for an instance at once, and the program as it runs there.
    pub(crate) fn admit<'a>(&'a self, program: &'a Program) -> Option<(&'a Room, &'a Program, SemaphorePermit<'a>)> {
        let Guest::Component(linked) = &program.guest else { return None };
        let room = self.0.get_or_init(Room::new).as_ref()?;
        let place = room.slots.try_acquire_many(program.slots).ok()?;
        let copy = || {
            let component = NativeCode(linked.instance_pre().component().serialize().ok()?).load(&room.engine).ok()?;
            Program::link(&room.linker, &component).ok().map(Box::new)
        };
        Some((room, program.in_overflow.get_or_init(copy).as_deref()?, place))
    }
}

impl Room {
    fn new() -> Option<Self> {
        let engine = engine::without_pool().ok()?;
        Some(Self {
            ticker: Ticker::start(&engine).ok()?,
            linker: glue::linker(&engine).ok()?,
            slots: Semaphore::new(SLOTS),
            engine,
        })
    }
}
