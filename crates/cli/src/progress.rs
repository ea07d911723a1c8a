//! Showing that something slow is under way.

use std::io::IsTerminal;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use skillbox_model::text::printable;
use skillbox_runtime::Steps;

use crate::terminal;

/// The spinner on the screen, which a line must not be written across.
static SPINNER: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Gives each of the runtime's slow steps a line.
pub async fn follow(mut steps: Steps) {
    while steps.changed().await.is_ok() {
        let Some(step) = *steps.borrow_and_update() else { continue };
        let spinner = SPINNER.lock().ok().and_then(|spinner| spinner.clone());
        spinner.unwrap_or_else(ProgressBar::hidden).suspend(|| terminal::note(format!("{step}...")));
    }
}

/// Awaits `work`. If it takes a while, a terminal shows a spinner and a log gets one line.
pub async fn showing<T>(activity: &str, work: impl Future<Output = T>) -> T {
    let is_terminal = std::io::stderr().is_terminal();
    let mut work = pin!(work);
    if let Ok(done) = tokio::time::timeout(Duration::from_millis(if is_terminal { 200 } else { 2000 }), &mut work).await
    {
        return done;
    }
    if !is_terminal {
        terminal::note(format!("{activity}..."));
        return work.await;
    }
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})").expect("the template is valid");
    let spinner = ProgressBar::new_spinner().with_style(style).with_message(printable(activity));
    spinner.enable_steady_tick(Duration::from_millis(100));
    let _ = SPINNER.lock().map(|mut shown| *shown = Some(spinner.clone()));
    let done = work.await;
    spinner.finish_and_clear();
    done
}
