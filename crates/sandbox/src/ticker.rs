//! The thread that advances the epoch, which makes running guests yield and check their deadline.
//! It is outside any async runtime, so guests cannot hold it up, and it sleeps while none runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::{Engine, EngineWeak};

const TICK: Duration = Duration::from_millis(1);
/// Waking the thread costs a system call, so it keeps going through short gaps between runs.
const TICKS_BEFORE_SLEEP: u32 = 50;

#[derive(Default)]
struct Activity {
    running: AtomicUsize,
    started_one: AtomicBool,
    stopped: AtomicBool,
}

pub(crate) struct Ticker {
    activity: Arc<Activity>,
    thread: Thread,
}

/// Keeps the epoch advancing while it exists.
pub(crate) struct Running<'a>(&'a Activity);

impl Ticker {
    pub(crate) fn start(engine: &Engine) -> std::io::Result<Self> {
        let activity = Arc::new(Activity::default());
        let (engine, watched) = (engine.weak(), activity.clone());
        let thread = thread::Builder::new().name("skillbox-epoch".to_owned()).spawn(move || tick(&engine, &watched))?;
        Ok(Self { activity, thread: thread.thread().clone() })
    }

    pub(crate) fn running(&self) -> Running<'_> {
        self.activity.running.fetch_add(1, SeqCst);
        self.activity.started_one.store(true, SeqCst);
        // If the thread is about to park, this makes that return at once.
        self.thread.unpark();
        Running(&self.activity)
    }
}

fn tick(engine: &EngineWeak, activity: &Activity) {
    let mut idle_ticks = 0;
    while !activity.stopped.load(SeqCst) {
        thread::sleep(TICK);
        if let Some(engine) = engine.upgrade() {
            engine.increment_epoch();
        }
        let is_busy = activity.started_one.swap(false, SeqCst) || activity.running.load(SeqCst) > 0;
        idle_ticks = if is_busy { 0 } else { idle_ticks + 1 };
        if idle_ticks >= TICKS_BEFORE_SLEEP {
            thread::park();
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.activity.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}
