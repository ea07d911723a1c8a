//! Who gets in: tokens, roles, names, origins and TLS.

use serde_json::{Value, json};

use crate::support::server::{self, answer};
use crate::support::{Home, Output, has, wait_until};

/// Written out, and not read from the server, so that a route which opens up by mistake fails the test.
const FOR_INVOKE: &str = "POST /mcp, GET /mcp, DELETE /mcp, GET /metrics, GET openapi.json, GET session, GET skills, \
    GET skills/x, POST skills/x/invoke, POST skills/x/scripts, GET resource, GET prompt, GET slash, POST slash, \
    POST history, GET skills/x/consents/x, POST skills/x/consents/x";
const FOR_AUTHOR: &str =
    "POST skills, GET skills/x/export, POST skills/x/enable, POST skills/x/disable, DELETE skills/x";

#[test]
fn every_route_refuses_no_token_a_revoked_one_and_too_low_a_role() {
    let home = Home::new();
    let server = home.serve(&[]);
    let [invoke, author, admin, revoked] = ["invoke", "author", "admin", "admin"].map(|role| home.token("a", role));
    let id = server.ok(&revoked, "GET session", &Value::Null)["id"].take();
    home.ok(&["token", "revoke", id.as_str().unwrap()]);
    let code = server.link.split_once("#code=").unwrap().1;

    let mut routes = Vec::from(["POST /mcp", "GET /mcp", "DELETE /mcp", "GET /metrics"].map(String::from));
    for (path, methods) in server.ok(&invoke, "GET openapi.json", &Value::Null)["paths"].as_object().unwrap() {
        let path = ["{name}", "{id}", "{agent}"]
            .iter()
            .fold(path.replace("/api/v1/", ""), |path, part| path.replace(part, "x"));
        routes.extend(methods.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())));
    }
    // It revokes the admin's token.
    routes.sort_by_key(|route| route == "DELETE session");
    let (for_invoke, for_author): (Vec<_>, Vec<_>) =
        (FOR_INVOKE.split(", ").collect(), FOR_AUTHOR.split(", ").collect());
    assert!(
        routes.len() > 55 && for_invoke.iter().chain(&for_author).all(|route| routes.iter().any(|one| one == route))
    );
    for route in &routes {
        let status = |token: &str| server.attempt(token, route, &Value::Null).0;
        for token in ["", "sbx_unknown", &revoked].into_iter().chain((route != "POST session").then_some(code)) {
            let (status, body) = server.attempt(token, route, &Value::Null);
            assert_eq!((status, &body["error"]["code"]), (401, &json!("unauthenticated")), "{route}");
        }
        let least = if for_invoke.contains(&route.as_str()) {
            0
        } else {
            2 - usize::from(for_author.contains(&route.as_str()))
        };
        for (rank, status) in [&invoke, &author, &admin].map(|token| status(token)).into_iter().enumerate() {
            assert!(
                (status == 403) == (rank < least) && status != 401 && status < 500,
                "{route}: {status} for role {rank}"
            );
        }
    }
    for open in ["GET /healthz", "GET /readyz", "GET /", "GET /console/app.js"] {
        assert_eq!(server.attempt("", open, &Value::Null).0, 200, "{open}");
    }
}

#[test]
fn a_token_is_stored_only_as_a_digest_and_can_expire() {
    let home = Home::new();
    let server = home.serve(&[]);
    let token = home.ok(&["token", "create", "--agent", "a", "--label", "laptop", "--expires", "5s"]);
    let seen = server.ok(&token, "GET session", &Value::Null);
    assert_eq!([&seen["agent"], &seen["role"], &seen["label"]], ["a", "invoke", "laptop"]);
    has(&home.ok(&["token", "list"]), "laptop");
    wait_until("it has expired", || server.attempt(&token, "GET session", &Value::Null).0 == 401);
    let found = |text: &str| Output::of(home.program("grep").args(["-rqF", text, "."])).status == 0;
    assert!(found("laptop") && !found(&token[4..]) && !found(server.link.split_once("sbx_").unwrap().1));
    home.run(&["token", "create", "--agent", "a", "--expires", "2020-01-01"]).failed(1, "invalid_input", "expired");
}

#[test]
fn a_link_works_once_and_a_sign_in_ends_with_the_token_that_made_it() {
    let home = Home::new();
    let (server, admin) = (home.serve(&[]), home.token("root", "admin"));
    let sign_in = |with: &str| server.attempt(with, "POST session", &Value::Null);
    let code = server.link.split_once("#code=").unwrap().1;
    assert_eq!([sign_in(code).0, sign_in(code).0], [200, 401]);

    assert!(home.ok(&["token", "link"]).starts_with(&format!("{}/#code=", server.url)));
    let link = home.remote(&server, &admin, &["token", "link"]).succeeded();
    let sessions = [sign_in(&admin).1, sign_in(link.split_once("#code=").unwrap().1).1];
    let statuses =
        || sessions.each_ref().map(|one| server.attempt(one["token"].as_str().unwrap(), "GET tokens", &Value::Null).0);
    assert_eq!(statuses(), [200, 200]);
    home.ok(&["token", "revoke", &admin]);
    assert_eq!(statuses(), [401, 401]);
}

#[test]
fn another_name_or_another_sites_page_is_refused_even_with_a_token() {
    let home = Home::new();
    let (server, admin) = (home.serve(&[]), home.token("a", "admin"));
    for route in ["GET /", "POST /mcp", "POST links", "GET /metrics"] {
        for (header, value, words) in [
            ("host", "evil.example", "is not `evil"),
            ("origin", "http://evil.example", "another site"),
            ("origin", "http://127.0.0.1:1", "another site"),
        ] {
            let (status, body) = answer(server.request(&admin, route).header(header, value));
            assert!(status == 403 && body.to_string().contains(words), "{route} {value}: {body}");
        }
    }
    assert_eq!(answer(server.request(&admin, "POST links").header("origin", &server.url)).0, 200);
    assert_eq!(answer(server.request("", "POST links").header("cookie", format!("token={admin}"))).0, 401);
    assert_eq!(answer(server.request("", "GET /readyz").header("host", "probe")).0, 200);
}

#[test]
fn off_loopback_it_needs_tls_or_a_proxy_and_a_client_sends_no_token_in_the_clear() {
    let mut home = Home::new();
    home.run(&["serve", "--listen", "0.0.0.0:0"]).failed(1, "invalid_config", "--behind-proxy");
    home.run(&["serve", "--tls-cert", "none.pem", "--tls-key", "none.pem"]).failed(1, "invalid_config", "none.pem");
    let token = home.token("a", "invoke");
    Output::of(home.command(&["--server", "http://skills.invalid", "list"]).env("SKILLBOX_TOKEN", &token)).failed(
        1,
        "invalid_config",
        "unencrypted",
    );

    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (chain, key) =
        (home.file("cert.pem", identity.cert.pem()), home.file("key.pem", identity.signing_key.serialize_pem()));
    let mut server = home.serve(&["--tls-cert", chain, "--tls-key", key]);
    let authority = reqwest::Certificate::from_der(identity.cert.der()).unwrap();
    server.client = server::client().tls_certs_only([authority]).build().unwrap();
    assert!(server.url.starts_with("https://") && server.ok(&token, "GET session", &Value::Null)["agent"] == "a");
    home.remote(&server, &token, &["list"]).failed(1, "unreachable", "certificate");
    home.environment.push(("SSL_CERT_FILE", chain.to_owned()));
    assert_eq!(home.remote(&server, &token, &["list", "--json"]).succeeded(), "[]");
    home.run(&["serve", "--listen", &server.url["https://".len()..]]).failed(1, "unavailable", "cannot listen");
}

#[test]
fn a_client_that_sends_all_before_it_reads_learns_why_it_was_refused() {
    use std::io::{Read, Write};

    let home = Home::new();
    let (token, server) = (home.token("a", "invoke"), home.serve(&[]));
    let (host, body) = (server.url.trim_start_matches("http://"), vec![b' '; 32 << 20]);
    for (token, path, status) in [("wrong", "/mcp", "401"), (&token, "/mcp", "413"), (&token, "/nothing", "404")] {
        let (mut stream, mut answer) = (std::net::TcpStream::connect(host).unwrap(), [0; 12]);
        let headers = format!("host: {host}\r\nauthorization: Bearer {token}\r\ncontent-length: {}", body.len());
        write!(stream, "POST {path} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        stream.write_all(&body).and_then(|()| stream.read_exact(&mut answer)).unwrap();
        assert_eq!(String::from_utf8_lossy(&answer), format!("HTTP/1.1 {status}"));
    }
}
