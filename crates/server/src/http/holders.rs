//! What a server keeps for each token in use. One token's MCP sessions are out of another's reach, and end with it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::Full;
use http_body_util::combinators::BoxBody;
use hyper::{HeaderMap, Request, Response};
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{SessionManager, StreamableHttpServerConfig, StreamableHttpService};
use skillbox_runtime::{CancellationToken, Token};

use super::Shared;
use crate::McpServer;

/// New requests are checked as they come. This is for those under way.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);
const IDLE_SESSION: Duration = Duration::from_hours(1);
/// Many clients never close theirs, so beyond this the one that has been unused longest goes.
const MAX_SESSIONS: usize = 256;

#[derive(Default)]
pub(super) struct Holders(Mutex<HashMap<String, Arc<Holder>>>);

pub(super) struct Holder {
    token: Arc<Token>,
    /// Its token is no longer valid, or the server has stopped.
    pub(super) ended: CancellationToken,
    mcp: StreamableHttpService<McpServer, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    last_uses: Mutex<HashMap<Arc<str>, Instant>>,
}

impl Holders {
    pub(super) fn of(&self, token: &Arc<Token>, shared: &Shared) -> Arc<Holder> {
        self.0.lock().entry(token.id.clone()).or_insert_with(|| Arc::new(Holder::new(token.clone(), shared))).clone()
    }
}

impl Holder {
    fn new(token: Arc<Token>, shared: &Shared) -> Self {
        let (runtime, ended) = (shared.runtime.clone(), shared.stopping.cancel.child_token());
        let session = runtime.session(token.agent.clone()).with_role(token.role);
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(IDLE_SESSION);
        // The sender and the size have been checked by then, as for every route.
        let config =
            StreamableHttpServerConfig::default().disable_allowed_hosts().with_max_request_body_bytes(usize::MAX);
        let config = config.with_json_response(true).with_cancellation_token(ended.clone());
        let (sessions, server) =
            (Arc::new(sessions), move || Ok(McpServer::shared(session.clone(), runtime.settings())));
        let mcp = StreamableHttpService::new(server, sessions.clone(), config);
        Self { token, ended, mcp, sessions, last_uses: Mutex::default() }
    }

    pub(super) async fn serve_mcp(&self, request: Request<Full<Bytes>>) -> Response<BoxBody<Bytes, Infallible>> {
        if let Some(id) = session_in(request.headers()) {
            self.last_uses.lock().entry(id).and_modify(|last| *last = Instant::now());
        }
        let response = self.mcp.handle(request).await;
        if let Some(new) = session_in(response.headers()) {
            self.make_room_for(new).await;
        }
        response
    }

    async fn make_room_for(&self, new: Arc<str>) {
        let stalest = {
            let open = self.sessions.sessions.read().await;
            let mut uses = self.last_uses.lock();
            uses.retain(|id, _| open.contains_key(id));
            uses.insert(new, Instant::now());
            let stalest = uses.iter().min_by_key(|(_, last)| **last).map(|(id, _)| id.clone());
            stalest.filter(|id| uses.len() > MAX_SESSIONS && uses.remove(id).is_some())
        };
        if let Some(id) = stalest {
            let _ = self.sessions.close_session(&id).await;
        }
    }
}

fn session_in(headers: &HeaderMap) -> Option<Arc<str>> {
    Some(headers.get("mcp-session-id")?.to_str().ok()?.into())
}

pub(super) async fn end_revoked(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        // These are taken first, so that none has a token which is newer than `access`.
        let holders: Vec<_> = shared.holders.0.lock().values().cloned().collect();
        let Ok(access) = shared.runtime.access().await else { continue };
        for holder in holders.iter().filter(|holder| !access.has(&holder.token)) {
            shared.holders.0.lock().remove(&holder.token.id);
            holder.ended.cancel();
        }
    }
}
