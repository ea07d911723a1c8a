//! Python skills, timed as users call them. It fails if one of three targets is missed.

#[path = "../tests/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod timing;

use std::time::Duration;

use serde_json::json;

use support::python::skill;
use support::web_server::{WebServer, response};
use support::{Home, Mcp, Output};
use timing::time;

const SOUP: &str = "bs4.BeautifulSoup('<p>a</p><p>b</p>', 'html.parser').get_text(',') + str(requests.codes.ok)";

fn creating(home: &Home) -> f64 {
    let mut count = 0;
    let mut create_and_call = |mcp: &mut Mcp, top: &str| {
        count += 1;
        let name = format!("s{count}");
        mcp.text(
            "create_skill",
            &json!({"name": name, "code": skill(&name, &json!({}), top, &format!("return {count}"))}),
        );
        assert_eq!(mcp.invoke(&name, &json!({})), count.to_string());
    };
    let mut started: Vec<_> = (0..15).map(|_| Mcp::start(home)).collect();
    let mut servers = started.iter_mut();
    let first =
        time("create_skill to first result, a server's first", 15, || create_and_call(servers.next().unwrap(), ""));
    drop(started);
    let mut mcp = Mcp::start(home);
    time("create_skill to first result, later ones", 50, || create_and_call(&mut mcp, ""));
    let long = (0..200).map(|n| {
        format!("def f{n}(a, b):\n    if a > {n}:\n        return [x * b for x in range(a)]\n    return {{'a': a}}\n")
    });
    let long = long.collect::<Vec<_>>().join("\n");
    time("the same with 1,000 lines of source", 15, || create_and_call(&mut mcp, &long));
    first
}

fn calling(home: &Home) {
    home.add_python("count", "return len(inp['text'].split())");
    home.add_python("compute", "return sum(n * n % 7 for n in range(1_000_000))");
    home.add_python("config", "for _ in range(1000): context.get_config('a')");
    let mut mcp = Mcp::start(home);
    for (label, words, times) in [("8 words", 8, 2000), ("100 kB", 20_000, 100), ("3 MB", 600_000, 10)] {
        let input = json!({"text": "word ".repeat(words)});
        time(&format!("counting {label}"), times, || assert_eq!(mcp.invoke("count", &input), words.to_string()));
    }
    time("1,000 calls of get_config", 20, || assert_eq!(mcp.invoke("config", &json!({})), "None"));
    time("a loop of a million steps", 10, || assert_eq!(mcp.invoke("compute", &json!({})), "1999998"));
    time("starting a server, to first result", 15, || {
        assert_eq!(Mcp::start(home).invoke("count", &json!({"text": "a"})), "1");
    });
    time("CLI: run", 15, || assert_eq!(home.ok(&["run", "count", "--input", r#"{"text": "a"}"#]), "1"));
}

fn overlapping(home: &Home) -> f64 {
    let server = WebServer::start(|_| {
        std::thread::sleep(Duration::from_millis(100));
        response("200 OK", "x")
    });
    home.add_python(
        "many",
        &format!(
            "import asyncio\nreturn ''.join(await asyncio.gather(*(context.http_get('{}') for _ in range(10))))",
            server.url("/")
        ),
    );
    home.ok(&["grant", "many", &server.permission()]);
    let mut mcp = Mcp::start(home);
    time("ten 100 ms requests under gather", 10, || assert_eq!(mcp.invoke("many", &json!({})), "x".repeat(10)))
}

/// How many times faster than starting the host's Python, which has the same packages installed and compiled.
fn with_packages(home: &Home) -> f64 {
    let source = skill(
        "soup",
        &json!({"dependencies": ["beautifulsoup4", "requests"]}),
        "import bs4, requests",
        &format!("return {SOUP}"),
    );
    home.ok(&["add", home.file("soup.py", source)]);
    let mut mcp = Mcp::start(home);
    let ours =
        time("a skill that imports bs4 and requests", 200, || assert_eq!(mcp.invoke("soup", &json!({})), "a,b200"));
    time("CLI: run it", 15, || assert_eq!(home.ok(&["run", "soup"]), "a,b200"));

    Output::of(home.program("python3").args(["-m", "venv", "native"])).succeeded();
    let mut pip = home.program(home.path("native/bin/pip"));
    Output::of(pip.env_remove("PIP_NO_INDEX").args(["install", "--quiet", "beautifulsoup4", "requests"])).succeeded();
    let mut native = home.program(home.path("native/bin/python"));
    native.args(["-c", &format!("import bs4, requests; print({SOUP})")]);
    time("starting native Python to do the same", 15, || assert_eq!(Output::of(&mut native).succeeded(), "a,b200"))
        / ours
}

fn main() {
    let home = Home::for_python();
    println!("{:56}{:>10}{:>10}", "milliseconds", "median", "slowest");
    let created = creating(&home);
    calling(&home);
    let (gathered, lead) = (overlapping(&home), with_packages(&home));
    println!("with packages, a call is {lead:.0}x as fast as native Python");
    assert!(created < 50.0 && gathered < 200.0 && lead >= 3.0, "a target is missed");
}
