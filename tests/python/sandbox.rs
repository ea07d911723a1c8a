//! The interpreter: what works in it, what fails, and what one call can pass to the next.

use serde_json::json;

use crate::support::python::skill;
use crate::support::{Home, Mcp, Output, guests};

#[test]
fn asyncio_gathers_sleeps_times_out_and_runs_tasks() {
    let said = Home::for_python().python_says(
        r#"
        import asyncio
        order = []
        async def note(name, delay):
            await asyncio.sleep(delay)
            order.append(name)
        await asyncio.gather(note("late", 0.2), note("early", 0))
        try:
            await asyncio.wait_for(asyncio.sleep(600), 0.01)
        except TimeoutError:
            order.append("timed out")
        queue = asyncio.Queue()
        async with asyncio.TaskGroup() as group:
            taken = group.create_task(queue.get())
            group.create_task(queue.put("queued"))
        asyncio.create_task(asyncio.sleep(600))
        return order + [taken.result(), await asyncio.to_thread(max, 1, 2)]
        "#,
        &[],
    );
    assert_eq!(said, "['early', 'late', 'timed out', 'queued', 2]");
}

#[test]
fn the_standard_library_is_there_with_its_time_zones() {
    let said = Home::for_python().python_says(
        r#"
        import decimal, email.parser, functools, gzip, hashlib, sqlite3, tomllib, xml.etree.ElementTree as xml, zoneinfo
        from datetime import datetime, UTC
        depth = functools.cache(lambda n: n and depth(n - 1) + 1)
        return (
            datetime(2027, 7, 1, 12, tzinfo=UTC).astimezone(zoneinfo.ZoneInfo("Asia/Kathmandu")).isoformat(),
            len(zoneinfo.available_timezones()) > 500,
            datetime.strptime("1 May 2027", "%d %b %Y").weekday(),
            sqlite3.connect(":memory:").execute("select 6 * 7").fetchone(),
            gzip.decompress(gzip.compress("é".encode("cp1252"))),
            "日".encode("shift_jis").hex(),
            hashlib.pbkdf2_hmac("sha1", b"password", b"salt", 2).hex(),
            xml.fromstring("<a b='c'/>").get("b"),
            depth(900),
        )
        "#,
        &[],
    );
    let expected = "('2027-07-01T17:45:00+05:45', True, 5, (42,), b'\\xe9', '93fa', \
        'ea6c014dc72d6f8ccd1ed92ace1d41f0d8de8957', 'c', 900)";
    assert_eq!(said, expected);
}

#[test]
fn prints_go_to_the_log_and_any_result_becomes_text() {
    let body =
        "import logging\nprint('é')\nlogging.warning('w')\ncontext.log('l')\nreturn {'lone': '\\ud83d'}, '\\ud83d'";
    let home = Home::for_python();
    let outcome = home.try_python(body, &[]);
    assert_eq!(outcome["output"], r"({'lone': '\ud83d'}, '\ud83d')");
    assert_eq!(outcome["log"], "é\nWARNING:root:w\nl\n");
    assert_eq!(home.python_says("return '\\ud83d'", &[]), r"\ud83d");
    assert!(home.python_says("return 'x' * 60000", &[]).ends_with("x\n... [truncated at 50000 chars]"));
}

#[test]
fn an_exception_is_a_failure_that_shows_the_skills_own_lines_and_no_others() {
    let body = "import json\ndef read(text):\n    return json.loads(text)\nreturn read('{oops')";
    let outcome = Home::for_python().try_python(body, &[]);
    let message = outcome["error"]["message"].as_str().unwrap();
    assert_eq!((&outcome["ok"], &outcome["error"]["code"]), (&json!(false), &json!("skill_failed")));
    assert!(message.starts_with("Skill error: json.decoder.JSONDecodeError"), "{message}");
    assert!(message.contains("line 7, in execute\n    return read('{oops')"), "{message}");
    assert!(message.contains("line 6, in read\n    return json.loads(text)"), "{message}");
    assert_eq!(message.matches("File \"").count(), 2, "{message}");
}

#[test]
fn what_the_sandbox_forbids_fails_cleanly_and_the_server_goes_on() {
    let home = Home::for_python();
    let cases = [
        ("while True: pass", "error[out_of_fuel]"),
        ("import time; time.sleep(600)", "error[timeout]"),
        ("hog = []\nwhile True: hog.append(bytes(1 << 20) + b'x')", "error[out_of_memory]"),
        ("import os; os.system('touch owned')", "cannot start processes"),
        ("import subprocess; subprocess.run(['touch', 'owned'])", "cannot start processes"),
        ("return open('/etc/passwd').read()", "FileNotFoundError"),
        ("open('owned', 'w')", "FileNotFoundError"),
        ("open('/tmp/big', 'wb').write(bytes(65 << 20))", "`scratch` limit of 64MiB"),
        ("import os; os.pwrite(os.open('/tmp/far', os.O_CREAT | os.O_WRONLY), b'x', 1 << 40)", "`scratch` limit"),
        ("open('/tmp/long', 'w').truncate(1 << 40)", "`scratch` limit"),
        ("for number in range(2000): open(f'/tmp/{number}', 'w').close()", "more than 1000 files"),
        ("import os; os.symlink('a', '/tmp/link')", "PermissionError"),
        ("context.post_message('lost'); return 'done'", "`context.post_message` was called without `await`"),
        ("return context.http_get('https://example.com')", "returned `http_get(...)` unawaited"),
        ("import socket; socket.socket()", "cannot open sockets"),
        ("import _socket; _socket.socket()", "PermissionError"),
        ("import threading; threading.Thread().start()", "cannot start threads"),
        ("import ctypes", "cannot work in the sandbox"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("import os; os._exit(0)", "exited instead of returning"),
        ("def again(): again()\nagain()", "RecursionError"),
        ("import asyncio; await asyncio.Event().wait()", "nothing can wake one"),
    ];
    let mut mcp = Mcp::start(&home);
    for (number, (body, words)) in cases.into_iter().enumerate() {
        let name = format!("s{number}");
        home.add_python(&name, body);
        home.ok(&[
            "limits",
            &name,
            "fuel=2_000_000_000",
            if words == "error[timeout]" { "timeout=300ms" } else { "timeout=60s" },
        ]);
        let said = mcp.invoke(&name, &json!({}));
        assert!(said.starts_with("error[") && said.contains(words), "{body}: {said}");
    }
    home.add_python("fine", "import os; return dict(os.environ)");
    assert_eq!(mcp.invoke("fine", &json!({})), "{}");
    assert!(!home.path("owned").exists());
}

#[test]
fn two_calls_share_no_globals_and_no_random_sequence() {
    let home = Home::for_python();
    let body = "seen.append(1)\njson.seen = getattr(json, 'seen', 0) + 1\nreturn f'{seen} {json.seen} {first} {random.random()} {uuid.uuid4()}'";
    let top = "import json, random, uuid; seen = []; first = random.random()";
    home.ok(&["add", home.file("fresh.py", skill("fresh", &json!({}), top, body))]);
    let mut mcp = Mcp::start(&home);
    let said = [mcp.invoke("fresh", &json!({})), mcp.invoke("fresh", &json!({})), home.ok(&["run", "fresh"])];
    let drawn: std::collections::HashSet<_> =
        said.iter().flat_map(|text| text.strip_prefix("[1] 1 ").unwrap().split(' ')).collect();
    assert_eq!(drawn.len(), 9, "{said:?}");
}

#[test]
fn each_call_has_a_scratch_folder_of_its_own() {
    let home = Home::for_python();
    let body = "import os, tempfile, time\nbefore = os.listdir('/tmp')\nwith tempfile.NamedTemporaryFile(delete=False) as file: file.write(b'x')\nreturn before, open(file.name).read(), 0 <= time.process_time() < 60";
    home.add_python("s", body);
    let mut mcp = Mcp::start(&home);
    assert_eq!([(); 2].map(|()| mcp.invoke("s", &json!({}))), ["([], 'x', True)"; 2]);
}

#[test]
fn the_guests_own_door_gives_no_call_that_is_only_a_tool_and_holds_only_so_many() {
    let home = Home::for_python();
    let tool = "from wit_world.imports import calls\nreturn calls.start(1, '{\"fetch_url\": {\"url\": \"x\"}}', b'')";
    assert!(home.python_says(tool, &[]).contains("unknown variant `fetch_url`"));
    let flood =
        "from wit_world.imports import calls\nfor id in range(100): calls.start(id, '{\"list_schedules\": null}', b'')";
    assert!(home.try_python(flood, &["schedule"])["error"]["message"].as_str().unwrap().contains("more than 64 calls"));
}

#[test]
fn the_guest_is_built_on_first_need_with_progress_and_holds_up_nothing_else() {
    let home = Home::with_own_cache().offline();
    home.ok(&["add", &guests::path("word_count")]);
    let mut mcp = Mcp::start(&home);
    assert!(mcp.tool_names().contains(&"create_skill".to_owned()) && !home.cache.join("python").exists());

    let arguments = json!({"name": "first", "code": skill("first", &json!({}), "", "return 1")});
    let id =
        mcp.send("tools/call", &json!({"name": "create_skill", "arguments": arguments, "_meta": {"progressToken": 7}}));
    let progress = mcp.receive(|message| message["method"] == "notifications/progress").unwrap();
    assert!(progress["params"]["message"].as_str().unwrap().starts_with("Setting up Python"), "{progress}");
    assert_eq!(mcp.invoke("word_count", &json!({"text": "a b"})), "2");
    assert!(mcp.unclaimed.iter().all(|message| message["id"] != id));
    assert_eq!(mcp.result(id)["isError"], false);
    assert_eq!(mcp.invoke("first", &json!({})), "1");

    let mut without_python = home.command(&["run", "first"]);
    assert_eq!(Output::of(without_python.env("PATH", "")).succeeded(), "1");
}

#[test]
fn without_a_python_on_the_host_the_error_says_what_to_install() {
    let home = Home::with_own_cache();
    Output::of(home.command(&["setup", "python"]).env("PATH", "/nowhere")).failed(
        1,
        "unavailable",
        "Python 3.10 or later with pip",
    );
}
