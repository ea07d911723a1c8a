//! Timing for the benchmarks that drive the real program.

use std::time::Instant;

/// Prints and returns the median, in milliseconds.
pub fn time(label: &str, times: usize, mut work: impl FnMut()) -> f64 {
    let one = |_| {
        let began = Instant::now();
        work();
        began.elapsed().as_secs_f64() * 1e3
    };
    let mut millis: Vec<f64> = (0..times).map(one).collect();
    millis.sort_by(f64::total_cmp);
    println!("{label:56}{:>10.2}{:>10.2}", millis[times / 2], millis[times - 1]);
    millis[times / 2]
}
