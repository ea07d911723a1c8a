//! Showing that something slow is under way.

use std::io::IsTerminal;
use std::pin::pin;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use skillbox_model::text::printable;

use crate::terminal;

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
    let done = work.await;
    spinner.finish_and_clear();
    done
}
