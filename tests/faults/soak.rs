//! Many mixed calls, a tenth of which misbehave, while skills are replaced.

use std::collections::VecDeque;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::python::skill;
use crate::support::web_server::{WebServer, response};
use crate::support::{Home, Mcp, Output, SKILLBOX, has, text_of};

const IN_FLIGHT: usize = 16;

/// The skill, its input, and how the answer must start.
fn call(random: &mut fastrand::Rng, number: usize, server: &WebServer) -> (&'static str, Value, String) {
    let own = format!("call-{number}.");
    let unruly =
        |act: &str, n: u32, code: &str| ("unruly", json!({"act": act, "n": n, "text": own}), format!("error[{code}]"));
    match random.u32(..1000) {
        0..20 => unruly("panic", 3, "skill_failed"),
        20..40 => unruly("exit", 0, "skill_failed"),
        40..45 => unruly("allocate", 9, "out_of_memory"),
        45..50 => unruly("spin_only", 0, "out_of_fuel"),
        50..55 => unruly("recurse", 0, "skill_failed"),
        55..57 => ("sleeper", json!({"act": "sleep", "n": 100_000}), "error[timeout]".to_owned()),
        57..70 => ("word_count", json!({"text": number}), "error[invalid_input]".to_owned()),
        70..80 => ("nothing", json!({}), "error[not_found]".to_owned()),
        80..90 => ("relay", json!({"strict": true, "steps": [["history", "a"]]}), "error[denied]".to_owned()),
        90..100 => ("python", json!({}), "error[skill_failed]".to_owned()),
        100..105 => {
            ("unruly", json!({"act": "remember", "text": "key", "n": random.usize(..100)}), "remembered".to_owned())
        }
        105..125 => ("relay", json!({"steps": [["http", "GET", server.url(&format!("/{own}"))]]}), format!("/{own}")),
        125..225 => ("python", json!({"text": own}), own),
        225..275 => ("guide", json!({}), r#"{"name":"guide""#.to_owned()),
        275..325 => (
            "caller",
            json!({"calls": [["word_count", {"text": "a ".repeat(number % 97)}]]}),
            format!(r#"["{}"]"#, number % 97),
        ),
        325..600 => ("unruly", json!({"act": "echo", "text": own}), own),
        _ => ("word_count", json!({"text": "a ".repeat(number % 997)}), (number % 997).to_string()),
    }
}

/// Anonymous memory, descriptors, threads, and the home without its audit log and that log's index. Sizes are in KiB.
fn usage(home: &Home, mcp: &Mcp) -> [usize; 4] {
    let process = format!("/proc/{}", mcp.process.id());
    let status = std::fs::read_to_string(format!("{process}/status")).unwrap();
    let number = |text: &str| text.split_whitespace().next().unwrap().parse().unwrap();
    let field = |name| number(status.split_once(name).unwrap().1);
    let disk =
        Output::of(home.program("du").args(["-sk", "--exclude=audit*", "--exclude=.skillbox-work-*", "home"])).stdout;
    [field("RssAnon:"), std::fs::read_dir(format!("{process}/fd")).unwrap().count(), field("Threads:"), number(&disk)]
}

#[test]
fn no_answer_is_wrong_or_crossed_and_nothing_grows() {
    let (home, server) = (Home::for_python(), WebServer::start(|request| response("200 OK", &request.path)));
    for name in ["word_count", "unruly", "relay", "caller"] {
        home.ok(&["add", &crate::support::guests::path(name)]);
    }
    home.ok(&["add", &crate::support::guests::path("unruly"), "--as", "sleeper"]);
    home.ok(&["limits", "unruly", "memory=8MiB", "fuel=10_000_000"]);
    home.ok(&["limits", "sleeper", "timeout=20ms"]);
    home.ok(&["grant", "relay", &server.permission()]);
    let reload = |round: usize| {
        let python = skill("python", &json!({}), "", &format!("return inp['text'] or 'version {}'", round % 5));
        home.ok(&[
            "add",
            home.file("python.py", python),
            home.instructions("guide", "", &format!("version {}", round % 5)),
        ]);
        home.ok(&[
            "add",
            "--update",
            "--as",
            "component",
            &crate::support::guests::path(["word_count", "unruly"][round % 2]),
        ]);
    };
    reload(0);

    let program = std::env::var("SKILLBOX_TEST_PROGRAM").unwrap_or_else(|_| SKILLBOX.to_owned());
    let mut mcp = Mcp::over_pipes(home.program(program).arg("mcp").stderr(Stdio::null()));
    let (calls, mut random, mut seen) = (super::amount("CALLS", 5000), super::random(), Vec::new());
    let reloads = std::thread::scope(|scope| {
        let (mut pending, mut reloading, mut round) = (VecDeque::new(), scope.spawn(|| reload(0)), 0);
        for number in 0..calls + IN_FLIGHT {
            // Each reload goes on beside the calls, and must hold once it is over.
            if number % 1000 == 999 {
                reloading.join().unwrap();
                assert_eq!(mcp.invoke("python", &json!({"text": ""})), format!("version {}", round % 5));
                has(&mcp.invoke("guide", &json!({})), &format!("version {}", round % 5));
                assert_eq!(mcp.invoke("component", &json!({"act": "echo", "text": "a b"})), ["2", "a b"][round % 2]);
                round += 1;
                reloading = scope.spawn(move || reload(round));
            }
            if number < calls {
                let (skill, input, expected) = call(&mut random, number, &server);
                pending.push_back((mcp.begin(skill, &input), skill, expected));
            }
            if let Some((id, skill, expected)) = (number >= IN_FLIGHT).then(|| pending.pop_front()).flatten() {
                let result = mcp.result(id);
                let answer = text_of(&result, 0);
                let is_whole = answer == expected || expected.starts_with(['e', '{', '/']);
                assert!(is_whole && answer.contains(&expected), "{skill} answered {answer}, not {expected}");
                mcp.unclaimed.retain(|message| message["method"].is_null());
            }
            seen.extend(((number + 1) % (calls / 10) == 0).then(|| usage(&home, &mcp)));
        }
        round
    });
    println!(
        "{calls} calls and {reloads} reloads. [KiB of memory, descriptors, threads, KiB on disk] at each tenth: {seen:?}"
    );
    for (kind, slack) in [32 << 10, 2 * IN_FLIGHT, 2 * IN_FLIGHT, 4 << 10].into_iter().enumerate() {
        let early = seen[..5].iter().map(|usage| usage[kind]).max().unwrap();
        assert!(reloads > 0 && seen[9][kind] <= early + slack, "figure {kind} grows: {seen:?}");
    }
}
