//! HTTP from Python: the context's methods, the usual libraries, and the examples that use them.

use std::io::Write;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::python::{output_of, skill};
use crate::support::web_server::{Request, WebServer, echo, html, response};
use crate::support::{Home, guests};

fn site(request: &Request) -> Vec<u8> {
    match request.path.as_str() {
        "/json" => response("404 Not Found\ncontent-type: application/problem+json", r#"{"a": [1]}"#),
        "/untyped" => response("200 OK", "[1, 2]"),
        "/version" => response("200 OK\ncontent-type: text/plain", "1.10"),
        "/latin" => response("200 OK\ncontent-type: text/plain; charset=ISO-8859-1", b"caf\xe9"),
        "/image" => response("200 OK\ncontent-type: image/png", "PNG"),
        "/zip" => response("200 OK\ncontent-type: application/zip", b"PK\xff\x00"),
        "/login" => response("302 Found\nlocation: /home\nset-cookie: id=7", ""),
        "/away" => response("302 Found\nlocation: https://elsewhere.example/", ""),
        "/drop" => Vec::new(),
        "/packed" => {
            let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            packed.write_all(b"unpacked").unwrap();
            response("200 OK\ncontent-encoding: gzip", packed.finish().unwrap())
        }
        _ => echo(request),
    }
}

fn trust(home: &Home, authority: &str) {
    home.ok(&["list"]);
    home.file("home/ours.pem", authority);
    home.file("home/skillbox.toml", "[http]\nca_certificates = [\"ours.pem\"]");
}

#[test]
fn http_get_and_post_return_json_text_or_undamaged_bytes() {
    let server = WebServer::start(site);
    let body = format!(
        r#"
        base = "{}"
        got = [await context.http_get(base + path) for path in ("/json", "/untyped", "/version", "/latin", "/image", "/zip")]
        got += [await context.http_post(base + path, json={{}}) for path in ("/version", "/zip")]
        await context.http_get(base + "/?a=1", {{"b": "x y"}}, headers={{"X-Key": "k"}})
        await context.http_post(base, {{"é": 1}}, {{"X-Key": "k"}})
        await context.http_post(base, data={{"f": "a&b"}})
        await context.http_post(base, data="@/etc/passwd")
        try:
            await context.http_get(base + "/drop")
        except ConnectionError:
            return got
        "#,
        server.url("")
    );
    let said = Home::for_python().python_says(&body, &[&server.permission()]);
    assert_eq!(said, r"[{'a': [1]}, [1, 2], '1.10', 'café', b'PNG', b'PK\xff\x00', '1.10', b'PK\xff\x00']");
    let sent = &server.requests()[8..12];
    assert!(sent[0].path == "/?a=1&b=x+y" && sent[0].headers.contains("accept: application/json"), "{sent:?}");
    assert!(sent[..2].iter().all(|request| request.headers.contains("x-key: k")), "{sent:?}");
    let bodies: Vec<_> = sent[1..].iter().map(|request| str::from_utf8(&request.body).unwrap()).collect();
    assert_eq!(bodies, [r#"{"\u00e9": 1}"#, "f=a%26b", "@/etc/passwd"]);
}

#[test]
fn a_refused_or_surplus_request_is_a_string_and_a_redirect_is_checked_too() {
    let server = WebServer::start(site);
    let body = format!(
        r#"
        said = [await context.http_get(url) for url in ("https://example.com/", "file:///etc/passwd", "{0}/away")]
        said += [await context.http_get("{0}/version") for _ in range(20)][-2:]
        return [text[:23] for text in said]
        "#,
        server.url("")
    );
    let outcome = Home::for_python().try_python(&body, &[&server.permission()]);
    let expected = "['Access denied: `trial` ', 'Access denied: the URL ', 'Access denied: `trial` ', '1.10', 'HTTP request limit (20)']";
    assert_eq!(output_of(&outcome), expected);
    assert_eq!(outcome["denials"][1]["permission"], "http:elsewhere.example");
}

#[test]
fn requests_under_gather_are_all_under_way_at_once() {
    let (home, all_here) = (Home::for_python(), Barrier::new(10));
    let server = WebServer::start(move |_| {
        all_here.wait();
        response("200 OK", "x")
    });
    let body = format!(
        r#"
        async with httpx.AsyncClient(timeout=60) as client:
            responses = await asyncio.gather(*(client.get("{0}") for _ in range(10)))
        return "".join(await asyncio.gather(*(context.http_get("{0}", timeout=60) for _ in range(10)))) + responses[9].text
        "#,
        server.url("/")
    );
    home.file("s.py", skill("s", &json!({"dependencies": ["httpx"]}), "import asyncio, httpx", &body));
    assert_eq!(home.ok(&["run", "s.py", "--grant", &server.permission()]), "x".repeat(11));
}

#[test]
fn urllib_requests_and_httpx_work_over_https_and_only_through_the_gate() {
    let (home, (server, authority)) = (Home::for_python(), WebServer::start_tls(2999, site));
    let (stranger, _) = WebServer::start_self_signed("127.0.0.1", 2999);
    trust(&home, &authority);
    let body = r#"
        base, stranger = inp["base"], inp["stranger"]
        said = [urllib.request.urlopen(base + "/packed").read(), urllib.request.urlopen(base, b"sent").read()[-4:]]
        try:
            urllib.request.urlopen(base + "/json")
        except urllib.error.HTTPError as error:
            said.append(error.code)
        for library, client in (requests, requests.Session()), (httpx, httpx.Client(follow_redirects=True)):
            home = client.get(base + "/login")
            said += [home.history[0].status_code, "cookie: id=7" in home.text, client.get(base + "/packed").text]
            said.append(client.get(base + "/json").json())
            said.append(library.get(stranger, verify=False).status_code)
            for url in stranger, base + "/away":
                try:
                    client.get(url)
                except (requests.ConnectionError, httpx.ConnectError) as error:
                    said.append("does not hold" in str(error))
        return said + [requests.post(base, data=iter([b"in ", b"chunks"])).text[-9:]]
    "#;
    let top = "import urllib.request, urllib.error, requests, httpx";
    home.ok(&["add", home.file("s.py", skill("s", &json!({"dependencies": ["requests", "httpx"]}), top, body))]);
    let input = json!({"base": server.url(""), "stranger": stranger.url("/")});
    home.run(&["run", "s", "--input", &input.to_string()]).failed(3, "denied", &server.permission());
    assert_eq!(server.connections(), 0);

    home.ok(&["grant", "s", &server.permission(), &stranger.permission()]);
    let each = "302, True, 'unpacked', {'a': [1]}, 200, False, True";
    assert_eq!(
        output_of(&home.invoke("s", &input)),
        format!("[b'unpacked', b'sent', 404, {each}, {each}, 'in chunks']")
    );
}

#[test]
fn a_skill_that_probes_a_domain_reports_its_certificate() {
    let (home, (server, authority)) = (Home::for_python(), WebServer::start_tls(2999, echo));
    trust(&home, &authority);
    let body =
        format!(r#"return await context.execute_tool("http_probe", {{"url": "{}", "timeout": 10}})"#, server.url(""));
    let said = home.python_says(&body, &[&server.permission()]);
    assert!(said.contains("status_code: 200") && said.contains("2999-01-01"), "{said}");
}

#[test]
fn the_examples_do_what_they_say() {
    let (home, is_up) = (Home::for_python(), AtomicBool::new(true));
    let server = WebServer::start(move |request| match request.path.as_str() {
        "/flaky" if !is_up.swap(false, Ordering::SeqCst) => response("503 Busy", "status_code: 200\n"),
        _ => html("<table><tr><th>Item</th><th>Change</th></tr><tr><td>=1+1</td><td>-2.5%</td></tr></table>"),
    });
    for name in ["site_status", "meeting_times", "tables_to_csv"] {
        let path = guests::in_repository(&format!("skills-examples/python/{name}.py"));
        home.ok(&["check", path.to_str().unwrap()]);
        home.ok(&["add", path.to_str().unwrap()]);
        home.ok(&["grant", name, &server.permission()]);
    }
    let url = server.url("/flaky");
    let looks = [(); 2].map(|()| output_of(&home.invoke("site_status", &json!({"urls": [url]}))));
    assert_eq!(looks, [format!("{url}: up (200)"), format!("{url}: down (503), was up")]);

    let times =
        home.invoke("meeting_times", &json!({"zones": ["Europe/Vienna", "America/New_York"], "date": "2027-01-15"}));
    assert_eq!(
        output_of(&times),
        "Fri 15:00 Europe/Vienna, Fri 09:00 America/New_York\nFri 16:00 Europe/Vienna, Fri 10:00 America/New_York"
    );

    home.ok(&["run", "tables_to_csv", "--input", &json!({"url": server.url("/")}).to_string(), "--save-files", "out"]);
    assert_eq!(std::fs::read_to_string(home.path("out/table-1.csv")).unwrap(), "Item,Change\r\n'=1+1,-2.5%\r\n");
}
