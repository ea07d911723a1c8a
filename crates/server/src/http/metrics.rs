//! Figures for Prometheus. No label names a skill or an agent, since any token may read them.

use std::time::Duration;

use hyper::StatusCode;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use skillbox_model::{AuditRecord, Error, Event, Result};

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Answered {
    route: &'static str,
    status: u16,
}

type Label<T> = [(&'static str, T); 1];

pub(super) struct Metrics {
    registry: Registry,
    requests: Family<Answered, Counter>,
    request_times: Family<Label<&'static str>, Histogram>,
    runs: Family<Label<String>, Counter>,
    firings: Family<Label<String>, Counter>,
    run_times: Histogram,
    under_way: Gauge,
    dropped_lines: Gauge,
}

/// From 0.1 ms to 105 s.
fn times() -> Histogram {
    Histogram::new(exponential_buckets(0.0001, 4.0, 11))
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut all = Self {
            registry: Registry::with_prefix("skillbox"),
            requests: Family::default(),
            request_times: Family::new_with_constructor(times),
            runs: Family::default(),
            firings: Family::default(),
            run_times: times(),
            under_way: Gauge::default(),
            dropped_lines: Gauge::default(),
        };
        let registry = &mut all.registry;
        registry.register("requests", "HTTP requests that were answered", all.requests.clone());
        registry.register("request_seconds", "Time until a response began", all.request_times.clone());
        registry.register("requests_under_way", "Requests that count towards `server_requests`", all.under_way.clone());
        registry.register("runs", "Calls of skills, by `ok` or error code", all.runs.clone());
        registry.register("run_seconds", "Time that calls of skills took", all.run_times.clone());
        registry.register("firings", "Schedules that fired, by `ok` or error code", all.firings.clone());
        registry.register("dropped_log_lines", "Lines that stderr did not take in time", all.dropped_lines.clone());
        all
    }

    pub(super) fn count_request(&self, route: &'static str, status: StatusCode, took: Duration) {
        self.requests.get_or_create(&Answered { route, status: status.as_u16() }).inc();
        self.request_times.get_or_create(&[("route", route)]).observe(took.as_secs_f64());
    }

    pub(super) fn count_run(&self, record: &AuditRecord) {
        let result = [("result", record.error.map_or_else(|| "ok".to_owned(), |code| code.to_string()))];
        if record.event == Event::Firing {
            self.firings.get_or_create(&result).inc();
        } else {
            self.runs.get_or_create(&result).inc();
            self.run_times.observe(record.usage.unwrap_or_default().wall_time_ms / 1e3);
        }
    }

    pub(super) fn text(&self, under_way: usize, dropped_lines: u64) -> Result<String> {
        self.under_way.set(under_way.try_into().unwrap_or(i64::MAX));
        self.dropped_lines.set(dropped_lines.cast_signed());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map_err(Error::internal).map(|()| text)
    }
}
