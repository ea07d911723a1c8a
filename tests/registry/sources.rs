//! Skills from URLs and git repositories, added by an admin or installed by an agent.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use skillbox_model::Digest;

use crate::support::web_server::{WebServer, html, response};
use crate::support::{Home, Mcp, has};

/// Serves the files of the home's `www` folder, as they are at each request.
pub(super) fn serving(home: &Home) -> WebServer {
    let root = home.path("www");
    WebServer::start(move |request| match request.path.split('?').next().unwrap() {
        "/page" => html("<p>Sign in"),
        path => std::fs::read(root.join(&path[1..]))
            .map_or_else(|_| response("404 Not Found", ""), |bytes| response("200 OK", bytes)),
    })
}

fn python(name: &str, body: &str) -> String {
    format!(
        "SKILL_DEFINITION = {{'name': '{name}', 'description': 'd', 'input_schema': {{'type': 'object'}}}}\n\
         async def execute(inp, context):\n    {body}\n"
    )
}

#[test]
fn each_kind_of_file_comes_by_url_as_the_version_that_it_is_on_disk() {
    let (maker, home) = (Home::with(&["word_count"]), Home::for_python());
    maker.file("guide/notes.md", "notes");
    maker.ok(&["add", maker.instructions("guide", "", "Body")]);
    home.file("www/hello", python("hello", "return 'hi'"));
    home.instructions("www/alone", "", "Body");
    for (name, file) in [("word_count", "www/w.wasm"), ("guide", "www/g.zip")] {
        maker.ok(&["export", name, "-o", home.path(file).to_str().unwrap()]);
    }
    let server = serving(&home);
    let urls = ["/w.wasm", "/g.zip?token=CANARY", "/hello", "/alone/SKILL.md"].map(|path| server.url(path));
    home.ok(&["add", &urls[0], &urls[1], &urls[2], &urls[3]]);
    assert_eq!(home.names(), ["alone", "guide", "hello", "word_count"]);
    for name in ["word_count", "guide"] {
        assert_eq!(home.json(&["status", name])["digest"], maker.json(&["status", name])["digest"]);
    }
    assert_eq!(
        (home.ok(&["run", "hello"]), home.json(&["status", "hello"])["origin"].as_str()),
        ("hi".to_owned(), Some(&*urls[2]))
    );
    assert!(!(home.ok(&["audit"]) + &home.ok(&["status", "guide"])).contains("CANARY"));

    assert_eq!(home.outdated(), [] as [Value; 0]);
    home.instructions("www/alone", "version: 2.0.0", "New");
    std::fs::remove_file(home.path("www/hello")).unwrap();
    assert_eq!(home.outdated(), [json!(["alone", "2.0.0", null]), json!(["hello", null, "not_found"])]);
    has(&home.run(&["add", &urls[3]]).stderr, "Updated `alone` to 2.0.0");
}

#[test]
fn a_bad_download_is_refused_with_its_cause_and_adds_nothing() {
    let home = Home::new();
    let (server, text) = (serving(&home), "---\ndescription: d\n---\n");
    home.file("www/s.md", text);
    home.file("www/broken.zip", "PK\x03\x04 and no more");
    let target = server.url("/s.md");
    let redirecting = WebServer::start(move |_| response(&format!("302 Found\nlocation: {target}"), ""));
    for (url, status, code, words) in [
        (server.url("/absent"), 1, "not_found", "404"),
        (server.url("/page"), 1, "invalid_skill", "web page"),
        (server.url("/broken.zip"), 1, "invalid_skill", "damaged"),
        (redirecting.url("/"), 3, "denied", "redirects to a private address"),
    ] {
        home.run(&["add", &url]).failed(status, code, words);
    }
    let digest = Digest::of(text.as_bytes()).hex();
    for source in [server.url("/s.md"), "www/s.md".to_owned()] {
        home.run(&["add", &source, "--sha256", &"0".repeat(64)]).failed(1, "invalid_skill", &digest);
    }
    home.run(&["add", "www", "--sha256", &digest]).failed(1, "invalid_input", "pins one file");
    assert_eq!(home.names(), [] as [String; 0]);
    home.ok(&["add", &server.url("/s.md"), "--sha256", &digest.to_uppercase()]);
}

#[test]
fn a_download_that_is_cut_short_adds_nothing() {
    let (home, listener) = (Home::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/s.md", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        use std::io::{Read, Write};
        let mut stream = listener.accept().unwrap().0;
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 999\r\n\r\n---\ndescription: d\n---\nHalf").unwrap();
    });
    home.run(&["add", &url]).failed(1, "unreachable", "end of file");
    assert_eq!(home.names(), [] as [String; 0]);
}

#[test]
fn a_repository_is_added_at_a_reference_and_its_links_reach_nothing_local() {
    let home = Home::new();
    home.instructions("repo/skills/a", "version: 1.0.0", "one");
    home.instructions("repo/other/b", "", "");
    home.instructions("private", "", "CANARY");
    symlink(home.path("private"), home.path("repo/skills/linked")).unwrap();
    symlink(home.path("private/SKILL.md"), home.path("repo/skills/a/taken.md")).unwrap();
    let first = home.commit();
    home.git(&["tag", "v1"]);
    home.instructions("repo/skills/a", "version: 1.1.0", "two");
    home.commit();

    let url = |fragment: &str| format!("file://{}{fragment}", home.path("repo").display());
    let added = home.run(&["add", &url("#v1:skills")]);
    has(&added.stderr, "repo/skills/linked: it is a link to nothing");
    has(&added.stderr, "left out `taken.md`");
    assert_eq!(
        (home.names(), &home.opened("a")["body"], home.outdated()),
        (vec!["a".to_owned()], &json!("one"), vec![])
    );
    has(&home.ok(&["status", "a"]), &format!("#{first}:skills"));
    has(&home.run(&["add", &url("#main:skills/a")]).stderr, "Updated `a` to 1.1.0");
    home.instructions("repo/skills/a", "version: 2.0.0", "three");
    home.commit();
    assert_eq!(home.outdated(), [json!(["a", "2.0.0", null])]);
    has(&home.run(&["add", &url(&format!("#{first}"))]).stderr, "Updated `a` to 1.0.0");
    assert_eq!(home.names(), ["a", "b"]);

    has(&home.run(&["add", &url("#v1:skills/a")]).stderr, "already at 1.0.0");

    home.run(&["add", &url("#nowhere")]).failed(1, "unreachable", "nowhere");
    home.run(&["add", &url("#main:absent")]).failed(1, "not_found", "has no `absent`");
    home.ok(&["remove", "--from", &url("#:other")]);
    assert_eq!(home.names(), ["a"]);
}

#[test]
fn outdated_sees_a_later_release_of_the_same_series() {
    let home = Home::new();
    for (tag, version) in
        [("a-v1.0.0", "1.0.0"), ("a-v1.2.0", "1.2.0"), ("b-v3.0.0", "3.0.0"), ("a-v2.0.0-rc.1", "2.0.0")]
    {
        home.instructions("repo/a", &format!("version: {version}"), "");
        home.commit();
        home.git(&["tag", "--annotate", "--message=release", tag]);
    }
    home.ok(&["add", &format!("file://{}#a-v1.0.0", home.path("repo").display())]);
    assert_eq!(home.outdated(), [json!(["a", "1.2.0", null])]);
    home.ok(&["add", home.json(&["outdated"])[0]["source"].as_str().unwrap()]);
    assert_eq!(home.outdated(), [] as [Value; 0]);
}

#[test]
fn a_download_that_says_it_is_past_the_limit_is_not_read() {
    let home = Home::new();
    let server = WebServer::start(|_| b"HTTP/1.1 200 OK\r\ncontent-length: 999999999\r\n\r\n".into());
    home.run(&["add", &server.url("/s.zip")]).failed(1, "invalid_skill", "larger than the 256MiB");
    assert_eq!(home.names(), [] as [String; 0]);
}

#[test]
fn an_agent_installs_from_where_it_is_allowed_and_its_allowance_does_not_cover_the_code() {
    let home = Home::for_python();
    let server = serving(&home);
    let fetch = format!(
        "import json; compile = json.loads('1'); print(compile); return await context.http_get('{}')",
        server.url("/data")
    );
    home.file("www/s.py", python("s", &fetch));
    home.file("www/data", "fetched");
    let mut mcp = Mcp::as_agent(&home, "ann");
    let install = json!({"url": server.url("/s.py")});
    has(&mcp.text("install_skill", &install), "skillbox allow --agent ann intranet:");
    assert_eq!(server.connections(), 0);

    home.ok(&["allow", "--agent", "ann", &server.permission()]);
    has(&mcp.text("install_skill", &install), "Installed `s`");
    has(&mcp.call("invoke_skill", &json!({"name": "s"})).to_string(), "skillbox grant ann/s intranet:");
    has(&home.ok(&["review", "ann/s"]), &server.url("/s.py"));
    home.ok(&["grant", "ann/s", &server.permission()]);
    home.file("www/s.py", python("s", "return 'replaced'"));
    has(&mcp.text("install_skill", &install), "already exists");
    assert_eq!(mcp.invoke("s", &json!({})), "fetched");
    has(&Mcp::as_agent(&home, "bob").text("invoke_skill", &json!({"name": "s"})), "no skill named");
    has(&mcp.text("install_skill", &json!({"url": home.path("www/s.py")})), "not the URL of a file");
}

#[test]
fn downloaded_python_is_checked_before_any_of_it_runs() {
    let home = Home::for_python();
    let server = serving(&home);
    home.ok(&["allow", "--agent", "ann", &server.permission()]);
    let mut mcp = Mcp::as_agent(&home, "ann");
    let mut install = |source: String| {
        home.file("www/s.py", source);
        mcp.text("install_skill", &json!({"url": server.url("/s.py")}))
    };
    for (body, named) in [
        ("return eval(inp['x'])", "line 3: `eval`"),
        ("return \u{ff45}xec('1')", "line 3: `exec`"),
        ("return list(map(eval, []))", "line 3: `eval`"),
        ("return getattr(execute, '__globals__')", "`__globals__`"),
        ("import pickle", "line 3: `pickle`"),
        ("return object.__subclasses__()", "`__subclasses__`"),
        ("import os; os.system('id')", "`os.system`"),
    ] {
        has(&install(python("s", body) + "raise ValueError('it ran')"), named);
    }
    has(&install(python("s", "pass").replace("'s'", "str('s')")), "not a literal");
    has(
        &install(python("s", "import json, os.path, re; from re import compile; re.compile('eval'); compile('a')")),
        "Installed",
    );
}
