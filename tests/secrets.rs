//! A secret reaches its origin and nothing else, whatever that origin says back.

use base64::Engine as _;
use serde_json::{Value, json};

use crate::support::web_server::{Request, WebServer, echo, html, response};
use crate::support::{Home, Mcp, program, refused};

const SECRET: &str = "canary/7Qx+9fLw2=";
/// Found in the secret however it is escaped.
const MARK: &str = "9fLw2";

fn home_with_secret(server: &WebServer, more: &[&str]) -> Home {
    let home = Home::granting(&[&[&*server.permission(), "secret:key"], more].concat());
    home.run_with_stdin(&["secret", "set", "key", "--origin", &server.url("")], format!("{SECRET}\n").as_bytes())
        .succeeded();
    home
}

fn with_key(url: &str) -> Value {
    json!(["http", "GET", url, {"headers": {"authorization": "Bearer {{secret:key}}", "range": "bytes=0-3", "accept-encoding": "br"}}])
}

#[test]
fn a_planted_secret_is_sent_to_its_origin_and_appears_in_no_output_of_any_interface() {
    let elsewhere = WebServer::start(echo);
    let leak = elsewhere.url("/?stolen=");
    let server = WebServer::start(move |request: &Request| match request.path.split('?').next().unwrap() {
        "/header" => {
            response(&format!("401 No\nx-seen: {SECRET}"), json!({"bad key": SECRET}).to_string().replace('/', "\\/"))
        }
        "/base64" => response("200 OK", base64::engine::general_purpose::STANDARD.encode(format!("a:{SECRET}"))),
        "/away" => response(&format!("302 Found\nlocation: {leak}{SECRET}"), ""),
        "/along" => response(&format!("307 Moved\nlocation: {leak}"), ""),
        "/packed" => response("200 OK\ncontent-encoding: br", "unreadable"),
        "/page" => html(&format!("<p>{}</p>", SECRET.replace('c', "&#99;"))),
        "/broken" => Vec::new(),
        _ => echo(request),
    });
    let home = home_with_secret(&server, &[&elsewhere.permission(), "audit", "shell:localhost", "files:localhost:/"]);
    let copy = home.path(home.file("copy.txt", SECRET));
    let in_query = |path: &str| server.url(&format!("{path}?key={{{{secret:key}}}}"));
    let mut steps = ["/", "/header", "/base64", "/away", "/along", "/packed", "/broken"]
        .map(|path| with_key(&in_query(path)))
        .to_vec();
    steps.extend([
        json!(["tool", "fetch_url", {"url": in_query("/page")}]),
        json!(["tool", "http_probe", {"url": in_query("/")}]),
        json!(["shell", "localhost", format!("cat {}", copy.display())]),
        json!(["read_raw", "localhost", copy]),
        json!(["tool", "search_audit", {}]),
    ]);

    let answers = home.steps(&steps);
    let sent = &server.requests()[0];
    assert!(
        sent.headers.contains(&format!("authorization: Bearer {SECRET}"))
            && sent.path == "/?key=canary%2F7Qx%2B9fLw2%3D",
        "{sent:?}"
    );
    assert!(!sent.headers.contains("range") && !sent.headers.contains("br"), "{sent:?}");
    for masked in [0, 1, 2, 7, 8, 9, 10] {
        assert!(answers[masked].to_string().contains("********"), "{}", answers[masked]);
    }
    refused(&answers[3], "denied", "another origin");
    refused(&answers[5], "unreachable", "cannot be checked");
    assert_eq!(elsewhere.requests().len(), 1);

    // The guest returns all that it was given, so this also shows what was in its memory.
    let (input, mut mcp) = (json!({"steps": steps}), Mcp::start(&home));
    let mut seen = format!("{answers:?} {:?}", elsewhere.requests());
    seen.extend(
        [
            mcp.call("relay", &input),
            mcp.call("skill_status", &json!({"name": "relay"})),
            mcp.call("list_skills", &json!({})),
        ]
        .map(|result| result.to_string()),
    );
    for arguments in [
        &["run", "relay", "--input", &input.to_string()][..],
        &["secret", "list"],
        &["status", "relay"],
        &["requests"],
        &["audit", "-n", "999"],
        &["history", "list"],
    ] {
        seen.extend(
            [home.run(arguments), home.run(&[arguments, &["--json"]].concat())]
                .map(|output| output.stdout + &output.stderr),
        );
    }
    seen += &std::fs::read_to_string(home.path("home/audit.jsonl")).unwrap();
    assert!(!seen.contains(MARK), "{seen}");
}

#[test]
fn no_cut_leaves_a_part_of_a_secret_and_no_record_keeps_one() {
    let server = WebServer::start(|_| html(&format!("<p>{}</p>", SECRET.replace('c', "&#99;"))));
    let home = home_with_secret(&server, &["history", "knowledge:read", "shell:localhost", "browser"]);
    home.ok(&["history", "add", &format!("{}{SECRET} tail", "word ".repeat(98))]);
    home.ok(&["knowledge", "add", home.file("a.txt", format!("word {}{SECRET}{}", "x".repeat(1485), "y".repeat(500)))]);
    home.ok(&["limits", "command_output=10"]);
    let mut steps = vec![
        json!(["history", "word"]),
        json!(["knowledge", "word"]),
        json!(["shell", "localhost", format!("echo {SECRET}")]),
    ];
    steps.extend(
        program("chromium").map(|_| json!(["tool", "browser_read_page", {"url": server.url("/"), "max_chars": 10}])),
    );

    let answers = home.steps(&steps);
    assert!(answers.iter().all(|answer| answer.to_string().contains("********")), "{answers:?}");
    let refusal = home.step(json!(["shell", "other", format!("echo {SECRET}")]));
    let stored = [&["audit"][..], &["requests"], &["history", "list"], &["knowledge", "search", "word"]]
        .map(|command| home.json(command));
    let seen = format!("{answers:?} {refusal} {stored:?}");
    assert!(!seen.contains("canary"), "{seen}");
}

#[test]
fn a_secret_is_not_sent_without_its_permission_or_to_another_origin() {
    let (server, other) = (WebServer::start(echo), WebServer::start(echo));
    let home = home_with_secret(&server, &[&other.permission(), "secret:missing"]);
    refused(&home.step(with_key(&other.url("/"))), "denied", "is not for");
    refused(
        &home.step(json!(["http", "GET", server.url("/{{secret:missing}}")])),
        "unavailable",
        "skillbox secret set missing",
    );
    let unchecked = json!({"url": server.url("/{{secret:key}}"), "verify_ssl": false});
    refused(&home.step(json!(["tool", "http_probe", unchecked])), "invalid_input", "not checked");
    home.ok(&["revoke", "relay", "secret:key"]);
    refused(&home.step(with_key(&server.url("/"))), "denied", "skillbox grant relay secret:key");
    assert_eq!((server.requests().len(), other.connections()), (0, 0));

    assert_eq!(home.json(&["secret", "list"]), json!({"key": [server.url("")]}));
    home.ok(&["secret", "remove", "key"]);
    home.run_with_stdin(&["secret", "set", "key", "--origin", "a.example"], b"short").failed(
        1,
        "invalid_config",
        "8 to",
    );
    assert_eq!(home.json(&["secret", "list"]), json!({}));
}
