//! Telling a client that a slow step is under way, so that its user sees why and its timeout starts again.

use std::pin::Pin;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use skillbox_runtime::Session;

const INTERVAL: Duration = Duration::from_secs(1);

/// Awaits `work`. Work that finishes without waiting never sets the timer.
pub(super) async fn reporting<T>(
    session: &Session,
    context: &RequestContext<RoleServer>,
    work: Pin<&mut impl Future<Output = T>>,
) -> T {
    tokio::select! {
        biased;
        done = work => done,
        never = async { Box::pin(report(session, context)).await } => match never {},
    }
}

async fn report(session: &Session, context: &RequestContext<RoleServer>) -> std::convert::Infallible {
    let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
    let mut seconds = 0.0;
    loop {
        tokio::time::sleep(INTERVAL).await;
        seconds += INTERVAL.as_secs_f64();
        let step = *session.steps().borrow();
        if let Some(step) = step {
            let _ = context
                .peer
                .notify_progress(ProgressNotificationParam::new(token.clone(), seconds).with_message(step))
                .await;
        }
    }
}
