//! Saying why a guest stopped.

use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, Limit, Limits};
use wasmtime::Trap;
use wasmtime_wasi::I32Exit;

use crate::console::LastWords;

const AUTHORS_FAULT: &str = "This is a fault in the skill, for its author to fix. Other input may work.";

pub(crate) fn timed_out(limits: &Limits) -> Error {
    limits.exceeded(Limit::Timeout, "the skill timed out: it ran past")
}

pub(crate) fn explain(cause: &wasmtime::Error, limits: &Limits, last_words: &LastWords) -> Error {
    if let Some(ours) = cause.downcast_ref::<Error>() {
        return ours.clone();
    }
    let problem = match (cause.downcast_ref::<Trap>(), cause.downcast_ref::<I32Exit>()) {
        (Some(Trap::Interrupt), _) => return timed_out(limits),
        (Some(Trap::OutOfFuel), _) => return limits.exceeded(Limit::Fuel, "the skill computed past"),
        (Some(Trap::StackOverflow), _) => "overflowed its stack by recursing too deeply".to_owned(),
        // Rust keeps a second stack at the bottom of linear memory, and overflows it like this.
        (Some(Trap::MemoryOutOfBounds), _) => "overflowed its stack, or reached outside its memory".to_owned(),
        (_, Some(_)) => "exited instead of returning".to_owned(),
        _ => last_words
            .panic_message()
            .unwrap_or_else(|| format!("crashed: {}", excerpt(&cause.root_cause().to_string(), 300))),
    };
    Error::new(Code::SkillFailed, format!("the skill {problem}"), AUTHORS_FAULT)
}
