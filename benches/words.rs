//! Text for the benchmarks.

use std::fmt::Write as _;

const VOCABULARY: f64 = 50_000.0;

/// Made-up words with Zipf's frequencies, as a real language has.
pub struct Words(pub u64);

impl Words {
    pub fn take(&mut self, count: usize) -> String {
        (0..count).fold(String::new(), |mut text, _| {
            self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let uniform = f64::from((self.0 >> 32) as u32) / f64::from(u32::MAX);
            let _ = write!(text, "word{:.0} ", VOCABULARY.powf(uniform));
            text
        })
    }
}
