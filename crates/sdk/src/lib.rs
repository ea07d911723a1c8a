//! Write a skillbox skill as one Rust function.
//!
//! ```
//! use schemars::JsonSchema;
//! use serde::Deserialize;
//! use skillbox_sdk::{Context, Result, skill};
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Input {
//!     /// Who to greet.
//!     name: String,
//! }
//!
//! /// Greets someone, and says how often that has happened.
//! #[skill]
//! fn greet(input: Input, context: &Context) -> Result<String> {
//!     let visits = context.recall::<u32>(&input.name)?.unwrap_or(0) + 1;
//!     context.remember(&input.name, &visits)?;
//!     Ok(format!("Hello, {}! Visit {visits}.", input.name))
//! }
//!
//! // Natively, as in a unit test, the context is a stand-in that keeps everything in memory.
//! let context = Context::new();
//! greet(Input { name: "world".into() }, &context)?;
//! assert_eq!(context.recall::<u32>("world")?, Some(1));
//! # Ok::<(), skillbox_sdk::Error>(())
//! ```

mod context;
mod error;
#[doc(hidden)]
pub mod export;
#[cfg(not(target_family = "wasm"))]
mod native;
mod outside;
#[cfg(target_family = "wasm")]
mod wasm;

#[doc(hidden)]
#[allow(unsafe_code, missing_docs, reason = "generated from the WIT")]
pub mod bindings {
    wit_bindgen::generate!({
        world: "skill",
        pub_export_macro: true,
        default_bindings_module: "skillbox_sdk::bindings",
    });
}

pub use context::Context;
pub use error::{Error, Result};
#[cfg(not(target_family = "wasm"))]
pub use native::PostedFile;
pub use outside::{CommandOutput, HttpRequest, HttpResponse, secret};
pub use skillbox_sdk_macros::skill;
