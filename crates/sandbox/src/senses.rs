//! Clocks and random numbers that can be recorded, and given to another run as they were.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use rand::rngs::ChaCha20Rng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

/// A guest can read a clock in a loop.
const MAX_READINGS: usize = 10_000;

/// What a run's clocks and random numbers were.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Impressions {
    /// Of `ChaCha20`, whose output no later release can change.
    seed: [u8; 32],
    /// Nanoseconds at the start, and then at each reading.
    wall: Vec<u64>,
    monotonic: Vec<u64>,
}

impl Impressions {
    /// Those of a run that starts now.
    pub fn fresh() -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { seed: rand::random(), wall: vec![nanoseconds(now)], monotonic: vec![0] }
    }
}

/// Gives one instance the readings that it was made with. After those, its clocks run on, and further ones are kept.
#[derive(Clone)]
pub struct Senses {
    seed: [u8; 32],
    wall: Clock,
    monotonic: Clock,
}

impl Senses {
    pub fn new(Impressions { seed, wall, monotonic }: Impressions) -> Self {
        Self { seed, wall: Clock::new(wall), monotonic: Clock::new(monotonic) }
    }

    pub fn impressions(&self) -> Impressions {
        let readings = |clock: &Clock| clock.0.lock().readings.clone();
        Impressions { seed: self.seed, wall: readings(&self.wall), monotonic: readings(&self.monotonic) }
    }

    pub(crate) fn attach(&self, wasi: &mut WasiCtxBuilder) {
        // A stream each, so that drawing more from one does not move the others.
        let stream = |number| {
            let mut random = ChaCha20Rng::from_seed(self.seed);
            random.set_stream(number);
            random
        };
        wasi.secure_random(stream(0)).insecure_random(stream(1)).insecure_random_seed(stream(2).random());
        wasi.wall_clock(self.wall.clone()).monotonic_clock(self.monotonic.clone());
    }
}

#[derive(Clone)]
struct Clock(Arc<Mutex<Dial>>);

struct Dial {
    readings: Vec<u64>,
    /// The last of them that was given, and when.
    place: usize,
    given_at: Instant,
}

impl Clock {
    fn new(readings: Vec<u64>) -> Self {
        Self(Arc::new(Mutex::new(Dial { readings, place: 0, given_at: Instant::now() })))
    }

    fn read(&self) -> u64 {
        let (Dial { readings, place, given_at }, now) = (&mut *self.0.lock(), Instant::now());
        if *place + 1 >= readings.len() {
            let reading = readings.last().unwrap_or(&0) + nanoseconds(now - *given_at);
            if readings.len() >= MAX_READINGS {
                return reading;
            }
            readings.push(reading);
        }
        (*place, *given_at) = ((*place + 1).min(readings.len() - 1), now);
        readings[*place]
    }
}

impl HostWallClock for Clock {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.read())
    }
}

impl HostMonotonicClock for Clock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.read()
    }
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
