//! Servers and clients that misbehave, and children whose skillbox is killed.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::json;

use crate::support::python::skill;
use crate::support::{Home, Mcp, Output, PATIENCE, has, program, text_of, wait_until};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Manner {
    Hangs,
    DripsHead,
    DripsBody,
    Resets,
    FloodsHead,
    FloodsBody,
}
use Manner::{DripsBody, DripsHead, FloodsBody, FloodsHead, Hangs, Resets};

/// Its port, and word each time that a connection has come, and has gone.
fn misbehave(manner: Manner) -> (u16, Receiver<()>) {
    const HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nx-filler: ";
    let converse = move |mut stream: TcpStream| -> std::io::Result<()> {
        // Closing with the rest of the request unread resets the connection.
        stream.read_exact(&mut [0])?;
        match manner {
            Resets => return Ok(()),
            Hangs => return std::io::copy(&mut stream, &mut std::io::sink()).map(drop),
            DripsHead | FloodsHead => write!(stream, "{HEAD}")?,
            DripsBody | FloodsBody => write!(stream, "{HEAD}\r\n\r\n")?,
        }
        let drips = matches!(manner, DripsHead | DripsBody);
        loop {
            stream.write_all(&vec![b'a'; if drips { 1 } else { 1 << 16 }])?;
            std::thread::sleep(Duration::from_millis(if drips { 20 } else { 0 }));
        }
    };
    let (listener, (sender, events)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let sender = sender.clone();
            std::thread::spawn(move || drop((sender.send(()), converse(stream), sender.send(()))));
        }
    });
    (port, events)
}

#[test]
fn whatever_a_server_does_each_way_out_ends_with_an_error_and_lets_go_of_it() {
    let check = |manner| {
        let (port, events) = misbehave(manner);
        let url = format!("http://127.0.0.1:{port}/");
        let home = Home::granting(&[&format!("intranet:127.0.0.1:{port}"), "channel:ops"]);
        home.ok(&["grant", "relay", "search", "--confirm-combination"]);
        home.ok(&["channel", "add", "ops", "--discord", &format!("{url}api/webhooks/1/a")]);
        home.file("home/skillbox.toml", format!("[search]\nsearxng = '{url}'"));
        let waits = matches!(manner, Hangs | DripsHead | DripsBody);
        home.ok(&["limits", "relay", if waits { "timeout=2s" } else { "timeout=60s" }]);
        let expected = if waits {
            "timeout"
        } else if manner == FloodsBody {
            "quota_exceeded"
        } else {
            "unreachable"
        };
        let mut mcp = Mcp::start(&home);
        let tools = [("fetch_url", json!({"url": url})), ("web_search", json!({"query": "a"}))]
            .map(|(name, input)| json!(["tool", name, input]));
        for step in [json!(["http", "POST", url]), json!(["post", "ops", "Hello"])].into_iter().chain(tools) {
            let answer = mcp.invoke("relay", &json!({"steps": [step]}));
            assert!(
                answer.contains(&format!("error[{expected}]")) || answer.contains(&format!(r#""error":"{expected}""#)),
                "{manner:?} {step}: {answer}"
            );
            (0..2).for_each(|_| events.recv_timeout(PATIENCE).unwrap());
        }
        waits.then(|| home.ok(&["limits", "download_timeout=2s"]));
        for source in [format!("{url}a.py"), format!("oci://127.0.0.1:{port}/a")] {
            let refused = home.run(&["add", &source]);
            assert_eq!(refused.status, 1, "{manner:?} {source}");
            assert_eq!(refused.stderr.contains("`download_timeout` limit of 2s"), waits, "{}", refused.stderr);
        }
    };
    std::thread::scope(|scope| {
        for manner in [Hangs, DripsHead, DripsBody, Resets, FloodsHead, FloodsBody] {
            scope.spawn(move || check(manner));
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn git_is_stopped_at_the_deadline_and_lets_go_of_the_server() {
    let (Some(_), Some(_)) = (program("git"), program("ssh")) else { return };
    let check = |scheme, manner| {
        let (home, (port, events)) = (Home::new(), misbehave(manner));
        home.ok(&["limits", "download_timeout=3s"]);
        let refused = home.run(&["add", &format!("{scheme}://127.0.0.1:{port}/a.git")]);
        has(&refused.stderr, "git took longer than the `download_timeout` limit of 3s");
        (0..2).for_each(|_| events.recv_timeout(PATIENCE).unwrap());
    };
    std::thread::scope(|scope| {
        for (scheme, manner) in [("http", DripsBody), ("git", Hangs), ("ssh", Hangs)] {
            scope.spawn(move || check(scheme, manner));
        }
    });
}

#[test]
fn a_line_without_end_is_refused_and_is_not_kept() {
    let home = Home::with(&["word_count"]);
    let mut process = home.command(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdin, stdout) = (process.stdin.take().unwrap(), process.stdout.take().unwrap());
    write!(stdin, r#"{{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {{"text": ""#).unwrap();
    (0..600).for_each(|_| stdin.write_all(&vec![b'a'; 1 << 20]).unwrap());
    has(&BufReader::new(stdout).lines().next().unwrap().unwrap(), "64 MiB");
    let resident = Output::of(home.program("ps").args(["-o", "rss=", "-p", &process.id().to_string()])).succeeded();
    assert!(resident.trim().parse::<u32>().unwrap() < 300 << 10, "{resident} KiB");
    drop(stdin);
    process.wait().unwrap();
}

#[test]
fn a_client_that_leaves_in_mid_call_ends_the_runs_request() {
    let (port, events) = misbehave(Hangs);
    let home = Home::granting(&[format!("intranet:127.0.0.1:{port}")]);
    let mut mcp = Mcp::start(&home);
    let id = mcp.begin("relay", &json!({"steps": [["http", "GET", format!("http://127.0.0.1:{port}/")]]}));
    events.recv_timeout(PATIENCE).unwrap();
    mcp.close_stdin();
    events.recv_timeout(PATIENCE).unwrap();
    assert!(mcp.try_result(id).is_none_or(|result| text_of(&result, 0).starts_with("error[cancelled]")));
    wait_until("the run is recorded", || home.ok(&["audit"]).contains("cancelled"));
}

#[cfg(target_os = "linux")]
#[test]
fn pip_git_and_the_browser_end_when_skillbox_is_killed() {
    let (Some(_), Some(_)) = (program("git"), program("chromium")) else { return };
    let (port, events) = misbehave(Hangs);
    let (mut home, url) = (Home::for_python(), format!("http://127.0.0.1:{port}/"));
    home.environment = vec![("PIP_INDEX_URL", url.clone()), ("PIP_DEFAULT_TIMEOUT", "1000".to_owned())];
    home.file("s.py", skill("s", &json!({"dependencies": ["anything"]}), "", "return 1"));
    home.ok(&["add", &crate::support::guests::path("relay")]);
    home.ok(&["grant", "relay", "browser", &format!("intranet:127.0.0.1:{port}")]);
    let browse = json!({"steps": [["tool", "browser_read_page", {"url": url}]]}).to_string();
    let git = format!("git+{url}a.git");
    for arguments in [&["add", "s.py"][..], &["run", "relay", "-i", &browse], &["add", &git]] {
        let mut process = home.command(arguments).stderr(Stdio::null()).spawn().unwrap();
        events.recv_timeout(PATIENCE).unwrap();
        let parents =
            Output::of(home.program("ps").args(["-o", "pid=", "--ppid", &process.id().to_string()])).succeeded();
        assert!(!parents.trim().is_empty());
        process.kill().and_then(|()| process.wait()).unwrap();
        for child in parents.split_whitespace() {
            wait_until("the child has ended", || !crate::support::is_running(&home.path(home.file("pid", child))));
        }
        // Git's own helper has the connection, and gives a silent server a minute.
        (arguments[1] != git).then(|| events.recv_timeout(PATIENCE).unwrap());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_compiler_ends_when_skillbox_is_killed() {
    let home = Home::with_own_cache();
    let mut process =
        home.command(&["add", &crate::support::guests::path("relay")]).stderr(Stdio::null()).spawn().unwrap();
    let children =
        || Output::of(home.program("ps").args(["-o", "pid=,args=", "--ppid", &process.id().to_string()])).stdout;
    wait_until("it is compiling", || children().contains("__compile"));
    let compiler = children().split_whitespace().next().unwrap().to_owned();
    // Suspended, it cannot end by finishing.
    Output::of(home.program("kill").args(["-STOP", &compiler])).succeeded();
    process.kill().and_then(|()| process.wait()).unwrap();
    wait_until("it has ended", || !crate::support::is_running(&home.path(home.file("pid", &compiler))));
}
