//! What skillbox needs of the operating system, in forms that a killed process leaves in order.

pub mod child;
pub mod disk;
mod work_dir;

pub use work_dir::{WorkDir, sweep};
