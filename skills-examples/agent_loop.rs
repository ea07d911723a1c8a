//! Embeds the runtime in an agent loop. From the repository's root:
//!
//! ```sh
//! skillbox add skills-examples/instructions
//! cargo run --example agent_loop
//! ```
//!
//! Type `/incident-review the database was down`, or just `we had an outage`. It prints the items of the conversation.
//! In place of a model, which would need a key, it takes the best search result.

use serde_json::json;
use skillbox_model::{Outcome, Result};
use skillbox_runtime::{Invoker, Options, PROMPT_CHARS, Request, Runtime, Session};

const BUILT_IN: [&str; 1] = ["help"];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let runtime = Runtime::open(Options::from_env()?)?;
    let session = runtime.session("default".parse()?);
    println!("{}", json!({"role": "system", "content": session.prompt_block(PROMPT_CHARS).await?}));

    while let Some(typed) = read_line() {
        match session.slash(&typed, &BUILT_IN).await {
            // No model was needed. Its next turn sees the skill as if it had called `invoke_skill` itself.
            Ok(Some(slash)) => {
                slash.events.iter().for_each(|event| eprintln!("event: {event}"));
                slash.conversation.iter().for_each(|item| println!("{item}"));
            }
            Ok(None) if typed == "/help" => println!("{}", json!(session.slash_commands("", &BUILT_IN).await?)),
            Ok(None) => models_turn(&session, &typed).await?,
            Err(error) => eprintln!("{error}"),
        }
    }
    runtime.drain().await;
    Ok(())
}

async fn models_turn(session: &Session, typed: &str) -> Result<()> {
    println!("{}", json!({"role": "user", "content": typed}));
    if let Some(skill) = session.available(typed, Invoker::Model).await?.read(0, 1).await?.first() {
        let output = invoke(session, &skill.name).await?.result.unwrap_or_else(|error| error.to_string());
        println!("{}", json!({"type": "function_call_output", "output": output}));
    }
    Ok(())
}

/// Consent comes from the user, and never from the model.
async fn invoke(session: &Session, name: &str) -> Result<Outcome> {
    let request = Request::new(json!({}));
    let outcome = session.invoke(name, request.clone()).await;
    let Some(id) = outcome.result.as_ref().err().and_then(|error| error.consent.as_deref()) else { return Ok(outcome) };
    eprintln!("{} [y/N]", session.consent_question(name, id).await?);
    let is_given = read_line().is_some_and(|answer| answer == "y");
    session.answer_consent(name, id, is_given).await?;
    Ok(if is_given { session.invoke(name, request).await } else { outcome })
}

fn read_line() -> Option<String> {
    std::io::stdin().lines().next()?.ok()
}
