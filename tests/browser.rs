//! The browser tools, in real Chromium.

use std::net::UdpSocket;

use base64::Engine as _;
use serde_json::json;

use crate::support::web_server::{WebServer, echo, html, response};
use crate::support::{Home, program, refused};

fn home_for(server: &WebServer) -> Option<Home> {
    program("chromium")?;
    Some(Home::granting(&["browser", &server.permission()]))
}

#[test]
fn a_page_is_read_after_its_scripts_have_run() {
    let site = WebServer::start(|request| {
        match &*request.path {
        "/" => response("302 Found\nlocation: /app\nset-cookie: visit=1", ""),
        "/app" => html(
            "<h1>Café</h1><script>alert('stop'); setTimeout(async () => { const answer = await fetch('/data', {method: 'POST', body: 'sent'});
             document.body.insertAdjacentHTML('beforeend', `<p id=late>${await answer.text()}</p>`) }, 300)</script>",
        ),
        "/data" if request.headers.contains("cookie: visit=1") => response("200 OK", &request.body),
        "/partial" => html("<p>Half</p><script src=/broken></script>"),
        "/broken" => Vec::new(),
        _ => response("404 Not Found", "nothing"),
    }
    });
    let Some(home) = home_for(&site) else { return };
    let read = |path, mut input: serde_json::Value| {
        input["url"] = site.url(path).into();
        json!(["tool", "browser_read_page", input])
    };
    let answers = home.steps(&[
        read("/", json!({"selector": "#late"})),
        read("/app", json!({"max_chars": 3})),
        read("/app", json!({"selector": "\"); document.title = ('"})),
        read("/missing", json!({})),
        read("/partial", json!({})),
    ]);
    crate::support::has(answers[4].as_str().unwrap(), "Half\n\n[Parts of the page failed to load");
    assert_eq!(answers[..2], ["sent", "Caf\n... [truncated at 3 chars]"]);
    refused(&answers[2], "invalid_input", "valid CSS");
    refused(&answers[3], "unreachable", "404");
}

#[test]
fn a_table_comes_as_markdown_and_a_screenshot_as_a_file() {
    let site = WebServer::start(|_| {
        html(
            "<table></table><table><tr><th>Name<th>a|b<tr><td rowspan=2>x<td>1<tr><td>2</table><div style='height: 2000px'></div>",
        )
    });
    let Some(home) = home_for(&site) else { return };
    assert_eq!(
        home.tool("browser_read_table", &json!({"url": site.url("/"), "table_index": 1})),
        "| Name | a\\|b |\n| --- | --- |\n| x | 1 |\n| x | 2 |"
    );

    home.ok(&["limits", "http_requests=1"]);
    let shoot = json!(["tool", "browser_screenshot", {"url": site.url("/"), "full_page": true}]);
    let outcome = home.invoke("relay", &json!({"steps": [shoot, shoot]}));
    let png =
        base64::engine::general_purpose::STANDARD.decode(outcome["files"][0]["base64"].as_str().unwrap()).unwrap();
    assert!(png.starts_with(b"\x89PNG") && u32::from_be_bytes(png[20..24].try_into().unwrap()) > 2000);
    assert_eq!(outcome["denials"][0]["code"], "quota_exceeded");
}

#[test]
fn nothing_that_a_page_does_reaches_an_origin_that_the_run_does_not_hold() {
    let (other, stun) = (WebServer::start(echo), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (away, port, udp) = (other.url(""), other.port, stun.local_addr().unwrap());
    let site = WebServer::start(move |request| {
        match &*request.path {
        "/redirect" => response(&format!("302 Found\nlocation: {away}/redirected"), ""),
        _ => html(&format!(
            "<link rel=preconnect href={away}><link rel=stylesheet href={away}/style><p>visible</p><img src={away}/image><img src=/redirect>
             <iframe src={away}/frame></iframe><iframe src=file:///etc/hostname></iframe><script>
             fetch('{away}/fetch'); navigator.sendBeacon('{away}/beacon'); new WebSocket('ws://127.0.0.1:{port}/'); new EventSource('{away}/events');
             new Worker(URL.createObjectURL(new Blob([`fetch('{away}/worker')`]))); window.open('{away}/popup');
             const peer = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{udp}'}}, {{urls: 'turn:127.0.0.1:{port}?transport=tcp', username: 'a', credential: 'b'}}]}});
             peer.createDataChannel('a'); peer.createOffer().then(offer => peer.setLocalDescription(offer));
             </script>"
        )),
    }
    });
    let Some(home) = home_for(&site) else { return };
    let read = |url: String| json!(["tool", "browser_read_page", {"url": url, "wait_seconds": 2}]);
    let answers = home.steps(&[
        read(site.url("/")),
        read(site.url("/redirect")),
        read(other.url("/")),
        read("file:///etc/hostname".to_owned()),
    ]);
    let page = answers[0].as_str().unwrap_or_else(|| panic!("{}", answers[0]));
    assert!(page.starts_with("visible") && page.contains(&other.permission()), "{page}");
    answers[1..3].iter().for_each(|answer| refused(answer, "denied", &other.permission()));
    refused(&answers[3], "invalid_input", "scheme");
    stun.set_nonblocking(true).unwrap();
    assert_eq!((other.connections(), stun.recv(&mut [0; 99]).is_ok()), (0, false));

    // The same page does get through where it may, so the silence above is the guard's doing.
    home.ok(&["grant", "relay", &other.permission()]);
    home.step(read(site.url("/")));
    let reached: Vec<String> = other.requests().into_iter().map(|request| request.path).collect();
    for path in ["/style", "/image", "/redirected", "/frame", "/fetch", "/beacon", "/worker"] {
        assert!(reached.contains(&path.to_owned()), "{path} is not in {reached:?}");
    }
}

#[test]
fn a_page_that_never_ends_takes_its_browser_with_it_at_the_deadline() {
    let site = WebServer::start(|_| html("<script>for (;;);</script>"));
    let (Some(home), Some(chromium)) = (home_for(&site), program("chromium")) else { return };
    // A folder that Chromium's user can use, whoever that is.
    let dir = tempfile::tempdir_in("/tmp").unwrap();
    let (wrapper, pid_file) = (dir.path().join("browser"), dir.path().join("pid"));
    std::fs::write(
        &wrapper,
        format!("#!/bin/sh\necho $$ > {}\nexec {} \"$@\"", pid_file.display(), chromium.display()),
    )
    .unwrap();
    for path in [dir.path(), &wrapper] {
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    }
    home.file("home/skillbox.toml", format!("[browser]\nprogram = \"{}\"", wrapper.display()));
    let input = json!({"steps": [["tool", "browser_read_page", {"url": site.url("/")}]]}).to_string();
    home.run(&["run", "relay", "--timeout", "8s", "--input", &input]).failed(1, "timeout", "8s");
    crate::support::wait_until("the browser has ended", || !crate::support::is_running(&pid_file));

    home.file("home/skillbox.toml", "[browser]\nprogram = \"/nowhere\"");
    refused(
        &home.step(json!(["tool", "browser_read_page", {"url": site.url("/")}])),
        "unavailable",
        "install Chromium",
    );
}
