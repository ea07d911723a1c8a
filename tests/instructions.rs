//! Instruction skills, and what every kind shares with them: scope, consent and history.

mod adding;
mod consent;
mod discovery;
mod history;
mod reading;
mod scope;
mod scripts;
