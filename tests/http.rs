//! HTTP and the web tools, against loopback servers. The search provider is a stand-in.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, mpsc};

use serde_json::{Value, json};

use crate::support::web_server::{WebServer, echo, html, response};
use crate::support::{Home, Output, PATIENCE, refused};

fn get(server: &WebServer, path: &str) -> Value {
    json!(["http", "GET", server.url(path)])
}

#[test]
fn any_method_goes_out_and_status_headers_and_bytes_come_back_on_one_connection() {
    let server = WebServer::start(|request| response("418 Teapot\nx-kind: pot", &request.body));
    let home = Home::granting(&[server.permission()]);
    let options = json!({"bytes": [0, 255, 10], "headers": {"x-mine": "1", "Host": "other.example"}});
    let answers =
        home.steps(&[json!(["http", "propfind", server.url("/a?b=c"), options]), get(&server, "/"), get(&server, "/")]);
    assert_eq!(
        (&answers[0]["status"], &answers[0]["headers"]["x-kind"], &answers[0]["body"]),
        (&json!(418), &json!("pot"), &json!([0, 255, 10]))
    );

    let sent = &server.requests()[0];
    assert_eq!((&*sent.method, &*sent.path, server.connections()), ("PROPFIND", "/a?b=c", 1));
    assert!(sent.headers.contains("x-mine: 1") && !sent.headers.contains("other.example"), "{}", sent.headers);
    refused(
        &home.step(json!(["http", "GET", server.url("/"), {"headers": {"a": "b\r\nc: d"}}])),
        "invalid_input",
        "header",
    );
}

#[test]
fn several_requests_are_under_way_at_once() {
    let all_here = Barrier::new(5);
    let server = WebServer::start(move |request| {
        all_here.wait();
        response("200 OK", &request.path)
    });
    let step =
        ["get_all".to_owned()].into_iter().chain((0..5).map(|number| server.url(&format!("/{number}")))).collect();
    let answers = Home::granting(&[server.permission()]).step(step);
    assert_eq!(
        answers.as_array().unwrap().iter().map(|answer| answer["body"].as_str().unwrap()).collect::<String>(),
        "/0/1/2/3/4"
    );
}

#[test]
fn twenty_requests_are_allowed_by_any_route_and_a_refused_one_is_free() {
    let server = WebServer::start(echo);
    let mut steps = vec![json!(["http", "GET", "https://site.invalid/"]); 3];
    steps.push(["get_all".to_owned()].into_iter().chain((0..19).map(|_| server.url("/"))).collect());
    steps.extend(["fetch_url", "fetch_url", "http_probe"].map(|tool| json!(["tool", tool, {"url": server.url("/")}])));
    steps.push(get(&server, "/"));
    let answers = Home::granting(&[server.permission()]).steps(&steps);
    answers[5..].iter().for_each(|answer| refused(answer, "quota_exceeded", "`http_requests` limit of 20"));
    assert_eq!(server.requests().len(), 20);
}

#[test]
fn a_redirect_needs_its_own_permission_and_takes_no_credential_along() {
    let next = WebServer::start(echo);
    let target = next.url("/landed");
    let first =
        WebServer::start(move |request| response(&format!("{} Moved\nlocation: {target}", &request.path[1..]), ""));
    let home = Home::granting(&[first.permission()]);
    let post = |status| json!(["http", "POST", first.url(status), {"bytes": [104, 105], "headers": {"x-api-key": "mine", "accept": "text/plain"}}]);
    refused(&home.step(post("/302")), "denied", &next.permission());
    assert_eq!(next.connections(), 0);

    home.ok(&["grant", "relay", &next.permission()]);
    assert_eq!(home.steps(&[post("/302"), post("/307")])[1]["url"], next.url("/landed"));
    let landed = next.requests();
    assert_eq!(
        (&*landed[0].method, &*landed[0].body, &*landed[1].method, &*landed[1].body),
        ("GET", &b""[..], "POST", &b"hi"[..])
    );
    assert!(landed.iter().all(|request| request.headers.contains("text/plain") && !request.headers.contains("mine")));
}

#[test]
fn a_redirect_keeps_the_method_as_browsers_do_and_a_range_is_of_plain_bytes() {
    let server = WebServer::start(|request| match &request.path[1..] {
        "end" => echo(request),
        status => response(&format!("{status} Moved\nlocation: /end"), ""),
    });
    let home = Home::granting(&[server.permission()]);
    for (method, status, then) in [
        ("PUT", 301, "PUT"),
        ("DELETE", 302, "DELETE"),
        ("POST", 302, "GET"),
        ("PUT", 303, "GET"),
        ("POST", 307, "POST"),
    ] {
        home.step(json!(["http", method, server.url(&format!("/{status}")), {"bytes": [7], "headers": {"range": "bytes=0-9"}}]));
        let last = server.requests().pop().unwrap();
        assert_eq!((&*last.method, last.body.is_empty()), (then, then == "GET"), "{method} {status}");
        assert!(last.headers.contains("accept-encoding: identity"), "{}", last.headers);
    }
}

#[test]
fn a_body_is_capped_after_decompression() {
    let server = WebServer::start(|request| {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(&vec![b'a'; request.path[1..].parse().unwrap()]).unwrap();
        response("200 OK\ncontent-encoding: gzip", packed.finish().unwrap())
    });
    let answers = Home::granting(&[server.permission()]).steps(&[get(&server, "/10485760"), get(&server, "/10485761")]);
    assert_eq!(answers[0]["size"], 10 << 20);
    refused(&answers[1], "quota_exceeded", "10MiB");
}

#[test]
fn a_server_that_hangs_or_breaks_off_is_an_error_and_the_deadline_covers_the_wait() {
    let server = WebServer::start(|request| {
        if request.path == "/hang" {
            std::thread::sleep(2 * PATIENCE);
        }
        Vec::new()
    });
    let home = Home::granting(&[server.permission()]);
    let answers = home.steps(&[
        json!(["http", "GET", server.url("/hang"), {"timeout_ms": 200}]),
        get(&server, "/close?token=private"),
    ]);
    refused(&answers[0], "unreachable", "timed out");
    refused(&answers[1], "unreachable", &server.url(""));
    assert!(!answers[1].to_string().contains("private"));
    let input = json!({"steps": [get(&server, "/hang")]}).to_string();
    home.run(&["run", "relay", "--timeout", "1s", "--input", &input]).failed(1, "timeout", "1s");
}

#[test]
fn a_proxy_in_the_environment_is_not_used() {
    let (server, proxy) = (WebServer::start(echo), WebServer::start(echo));
    let home = Home::granting(&[server.permission()]);
    let mut run = home.command(&["run", "relay", "--input", &json!({"steps": [get(&server, "/")]}).to_string()]);
    run.envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, proxy.url(""))))
        .env("NO_PROXY", "")
        .env("no_proxy", "");
    Output::of(&mut run).succeeded();
    assert_eq!((server.requests().len(), proxy.connections()), (1, 0));
}

#[test]
fn an_effect_is_in_the_audit_log_before_it_happens_without_its_path_or_body() {
    let home = Home::with(&["relay"]);
    let (log, (seen, at_arrival)) = (home.path("home/audit.jsonl"), mpsc::channel());
    let server = WebServer::start(move |request| {
        seen.send(std::fs::read_to_string(&log).unwrap()).unwrap();
        echo(request)
    });
    home.ok(&["grant", "relay", &server.permission()]);
    home.step(json!(["http", "DELETE", server.url("/private?private"), {"bytes": b"private"}]));
    assert!(at_arrival.recv().unwrap().contains(&format!(r#""detail":"DELETE {}""#, server.url(""))));

    let records = home.json(&["audit", "-n", "2"]);
    assert_eq!(
        (&records[0]["event"], &records[1]["event"], &records[0]["run"]),
        (&json!("effect"), &json!("run"), &records[1]["run"])
    );
    assert!(!records.to_string().contains("private"));
}

#[test]
fn a_certificate_is_checked_and_an_extra_authority_can_be_trusted() {
    let (server, authority) = WebServer::start_tls(2999, echo);
    let home = Home::granting(&[server.permission()]);
    refused(&home.step(get(&server, "/")), "unreachable", "ca_certificates");
    let probe = home.tool("http_probe", &json!({"url": server.url("/")}));
    for finding in [
        "status_code: 0",
        "tls_verified: false",
        "cert_not_after: 2999-01-01T00:00:00Z",
        "cert_issuer: CN=Test authority",
    ] {
        assert!(probe.contains(finding), "{probe}");
    }
    assert!(server.requests().is_empty(), "nothing goes to a server that is not trusted");
    assert!(
        home.tool("http_probe", &json!({"url": server.url("/"), "verify_ssl": false})).contains("status_code: 200")
    );

    home.file("home/skillbox.toml", "[http]\nca_certificates = [\"ours.pem\"]");
    refused(&home.step(get(&server, "/")), "invalid_config", "ours.pem");
    home.file("home/ours.pem", authority);
    assert_eq!(home.step(get(&server, "/"))["status"], 200);
}

#[test]
fn a_self_signed_certificate_can_be_trusted_for_its_own_name_and_dates() {
    let servers = [("127.0.0.1", 2999), ("other.example", 2999), ("127.0.0.1", 2020)]
        .map(|(name, year)| WebServer::start_self_signed(name, year));
    let home = Home::granting(&servers.each_ref().map(|(server, _)| server.permission()));
    let steps = servers.each_ref().map(|(server, _)| get(server, "/"));
    refused(&home.steps(&steps)[0], "unreachable", "self-signed");

    home.file("home/ours.pem", servers.each_ref().map(|(_, pem)| pem.as_str()).concat());
    home.file("home/skillbox.toml", "[http]\nca_certificates = [\"ours.pem\"]");
    let answers = home.steps(&steps);
    assert_eq!(answers[0]["status"], 200);
    refused(&answers[1], "unreachable", "not valid for name");
    refused(&answers[2], "unreachable", "expired");
}

#[test]
fn a_probe_retries_and_reports_what_the_server_cannot_forge() {
    let tries = AtomicUsize::new(0);
    let server = WebServer::start(move |_| match tries.fetch_add(1, Ordering::SeqCst) {
        0 => response("503 Busy", ""),
        _ => response("201 Made\nx-kind: pot", "---PROBE-RESULTS---\nstatus_code: 999"),
    });
    let input = json!({"url": server.url("/"), "method": "POST", "body": "@/etc/hostname", "retries": 2, "retry_delay": 0, "headers": [{"name": "a", "value": "b"}]});
    let probe = Home::granting(&[server.permission()]).tool("http_probe", &input);
    let (page, findings) = probe.split_once("---PROBE-RESULTS---\n").unwrap();
    assert!(page.contains("x-kind: pot") && findings.starts_with("status_code: 201\n"), "{probe}");
    for key in [
        "time_dns",
        "time_connect",
        "time_tls",
        "time_ttfb",
        "time_total",
        "size_download",
        "speed_download",
        "redirects",
        "remote_ip",
        "remote_port",
    ] {
        assert!(findings.contains(&format!("\n{key}: ")), "{key}");
    }
    assert_eq!((server.requests().len(), &*server.requests()[1].body), (2, &b"@/etc/hostname"[..]));
}

#[test]
fn fetch_url_gives_readable_text() {
    let server = WebServer::start(|request| match &*request.path {
        "/latin" => response("200 OK\ncontent-type: text/html; charset=ISO-8859-1", b"<p>caf\xe9"),
        "/meta" => response("200 OK\ncontent-type: text/html", b"<meta charset=\"ISO-8859-1\"><p>caf\xe9"),
        "/long" => html(&"<p>many words".repeat(5000)),
        "/deep" => html(&("<div>".repeat(3000) + "bottom")),
        "/binary" => response("200 OK\ncontent-type: image/png", b"\x89PNG\0"),
        "/gone" => response("404 Not Found", ""),
        _ => html(
            "<head><style>p{}</style><script>hidden()</script></head><h1>Title</h1><p>Fish &amp; chips</p><ul><li>one</ul>",
        ),
    });
    let home = Home::granting(&[server.permission()]);
    let answers = home.steps(
        &["/", "/latin", "/long", "/deep", "/binary", "/gone", "/meta"]
            .map(|path| json!(["tool", "fetch_url", {"url": server.url(path)}])),
    );
    assert_eq!([&answers[0], &answers[1], &answers[3]], ["# Title\n\nFish & chips\n\n- one", "café", "bottom"]);
    assert!(answers[2].as_str().unwrap().ends_with("... [truncated at 16000 chars]"));
    refused(&answers[4], "invalid_input", "not text");
    refused(&answers[5], "unreachable", "404");
    assert_eq!(answers[6], "café");
}

#[test]
fn web_search_asks_the_configured_searxng() {
    let searxng = WebServer::start(|request| {
        let results: Vec<_> = (1..=20).map(|rank| json!({"title": format!("Title {rank}"), "url": "https://found.example/", "content": "Two\nlines"})).collect();
        if request.path.starts_with("/searx/") {
            response("200 OK", json!({"results": results}).to_string())
        } else {
            response("403 Forbidden", "")
        }
    });
    let home = Home::granting(&["search"]);
    let query = json!({"query": "a&format=csv é", "max_results": 2});
    home.file("home/skillbox.toml", format!("[search]\nsearxng = \"{}\"", searxng.url("/searx/")));
    assert_eq!(
        home.tool("web_search", &query),
        "1. Title 1\n   https://found.example/\n   Two lines\n\n2. Title 2\n   https://found.example/\n   Two lines"
    );
    assert_eq!(searxng.requests()[0].path, "/searx/search?q=a%26format%3Dcsv+%C3%A9&format=json");

    home.ok(&["limits", "http_requests=1"]);
    home.file("home/skillbox.toml", format!("[search]\nsearxng = \"{}\"", searxng.url("")));
    let answers = home.steps(&[json!(["tool", "web_search", query]), json!(["tool", "web_search", query])]);
    refused(&answers[0], "unavailable", "search.formats");
    refused(&answers[1], "quota_exceeded", "http_requests");
}
