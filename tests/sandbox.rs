//! Guests that misbehave end as the limits say, and leave the server as it was.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::wat_skill::WatSkill;
use crate::support::{Home, Mcp, SKILLBOX, text_of};

/// Checks how a call ends under `limits`, and that the same server then answers the next one.
#[track_caller]
fn ends_with(limits: &[&str], input: &Value, code: &str, words: &str) {
    let home = Home::with(&["unruly"]);
    home.ok(&[&["limits", "unruly"], limits].concat());
    let mut mcp = Mcp::start(&home);
    let error = mcp.invoke("unruly", input);
    assert!(error.starts_with(&format!("error[{code}]: ")) && error.contains(words), "{error}");
    home.ok(&["limits", "unruly", "timeout=default"]);
    assert_eq!(mcp.invoke("unruly", &json!({"act": "echo", "text": "alive"})), "alive");
}

#[test]
fn an_endless_loop_ends_at_the_deadline() {
    ends_with(&["timeout=300ms"], &json!({"act": "spin"}), "timeout", "300ms");
}

#[test]
fn an_endless_loop_runs_out_of_fuel() {
    ends_with(&["fuel=50_000_000"], &json!({"act": "spin"}), "out_of_fuel", "50000000");
}

#[test]
fn a_sleep_ends_at_the_deadline() {
    ends_with(&["timeout=300ms"], &json!({"act": "sleep", "n": 3_600_000}), "timeout", "300ms");
}

#[test]
fn endless_printing_ends_at_the_deadline() {
    ends_with(&["timeout=300ms"], &json!({"act": "print", "n": 4_000_000_000_u32, "text": "x"}), "timeout", "300ms");
}

#[test]
fn a_memory_hog_is_stopped_at_the_default_cap() {
    ends_with(&[], &json!({"act": "allocate", "n": 300}), "out_of_memory", "256MiB");
    assert_eq!(Home::with(&["unruly"]).invoke("unruly", &json!({"act": "allocate", "n": 200}))["output"], "200");
}

#[test]
fn deep_recursion_fails_on_either_of_a_guests_stacks() {
    for act in ["recurse", "recurse_with_large_frames"] {
        ends_with(&[], &json!({"act": act}), "skill_failed", "overflowed its stack");
    }
}

#[test]
fn a_panic_gives_its_message_even_after_the_log_is_full() {
    ends_with(&[], &json!({"act": "panic", "n": 10_000, "text": "the reason"}), "skill_failed", "the reason");
    ends_with(
        &[],
        &json!({"act": "panic", "text": format!("the reason{}", " and more".repeat(9000))}),
        "skill_failed",
        "the reason",
    );
}

#[test]
fn an_exit_ends_the_guest_and_not_the_server() {
    ends_with(&[], &json!({"act": "exit"}), "skill_failed", "exited");
}

#[test]
fn the_memory_cap_is_over_all_memories_and_tables_together() {
    let home = Home::new();
    home.ok(&["limits", "memory=10MiB"]);
    let code = |in_execute| {
        let skill =
            WatSkill { fields: "(memory $a 0) (memory $b 0) (table $t 0 funcref)", in_execute, ..WatSkill::default() };
        home.invoke(home.file("grow.wasm", skill.wasm()), &json!({}))["error"]["code"].clone()
    };
    // Each growth is 6 MiB.
    assert_eq!(code("(drop (memory.grow $a (i32.const 96)))"), Value::Null);
    assert_eq!(code("(drop (table.grow $t (ref.null func) (i32.const 786432)))"), Value::Null);
    assert_eq!(code("(drop (memory.grow $a (i32.const 96))) (drop (memory.grow $b (i32.const 96)))"), "out_of_memory");
    assert_eq!(
        code("(drop (memory.grow $a (i32.const 96))) (drop (table.grow $t (ref.null func) (i32.const 786432)))"),
        "out_of_memory"
    );
}

#[test]
fn a_flood_of_output_is_cut_at_50000_characters() {
    let home = Home::with(&["unruly"]);
    let whole = home.invoke("unruly", &json!({"act": "echo", "text": "é", "n": 50_000}));
    assert_eq!((&whole["output"], &whole["usage"]["truncated"]), (&json!("é".repeat(50_000)), &json!(false)));

    let cut = home.invoke("unruly", &json!({"act": "echo", "text": "é", "n": 20_000_000}));
    assert_eq!(cut["output"], "é".repeat(50_000) + "\n... [truncated at 50000 chars]");
    assert_eq!((&cut["usage"]["output_chars"], &cut["usage"]["truncated"]), (&json!(20_000_000), &json!(true)));
}

#[test]
fn a_flood_on_stdout_is_capped_and_the_skill_still_finishes() {
    let outcome =
        Home::with(&["unruly"]).invoke("unruly", &json!({"act": "print", "n": 5000, "text": "x".repeat(999)}));
    let log = outcome["log"].as_str().unwrap();
    assert_eq!(outcome["output"], "printed");
    assert_eq!(&log[65_536..], "\n... [log truncated at 65536 bytes]\n");
}

#[test]
fn a_guest_has_no_environment_files_or_sockets() {
    let home = Home::with(&["unruly"]);
    let seen = home.run_with_stdin(&["run", "unruly", "--input", r#"{"act": "look_around"}"#], b"a line\n");
    assert_eq!(seen.succeeded(), "variables=0 arguments=0 stdin=0 files=false sockets=false");
}

fn leaves_nothing_behind(mcp: &mut Mcp) {
    for mark in [0xa5, 0x5c, 0xd3] {
        let planted = mcp.invoke("unruly", &json!({"act": "plant", "n": mark}));
        let found: usize =
            planted.strip_prefix("1 planted, ").unwrap().strip_suffix(" found").unwrap().parse().unwrap();
        assert!(found > 100_000, "the search must see what its own call planted");
        assert_eq!(mcp.invoke("unruly", &json!({"act": "search", "n": mark})), "0 planted, 0 found");
    }
}

#[test]
fn nothing_in_one_calls_memory_is_visible_to_the_next() {
    let home = Home::with(&["unruly"]);
    leaves_nothing_behind(&mut Mcp::start(&home));
}

#[test]
#[cfg(target_os = "linux")]
fn without_address_space_for_the_pool_instances_are_made_on_demand() {
    let home = Home::with(&["unruly"]);
    let stderr = std::fs::File::create(home.path("stderr")).unwrap();
    let mut limited = home.program("sh");
    limited.args(["-c", r#"ulimit -v 33554432 && exec "$0" mcp"#, SKILLBOX]).stderr(stderr);
    let mut mcp = Mcp::over_pipes(&mut limited);
    leaves_nothing_behind(&mut mcp);
    assert!(mcp.invoke("unruly", &json!({"act": "allocate", "n": 300})).starts_with("error[out_of_memory]"));
    assert!(std::fs::read_to_string(home.path("stderr")).unwrap().contains("too limited for the instance pool"));
}

#[test]
fn quick_calls_are_answered_while_guests_spin() {
    let home = Home::with(&["unruly", "notebook", "word_count"]);
    let mut mcp = Mcp::start(&home);
    for _ in 0..8 {
        mcp.begin("unruly", &json!({"act": "spin_only"}));
    }
    for number in 1..=10 {
        assert_eq!(mcp.invoke("unruly", &json!({"act": "echo", "text": "quick"})), "quick");
        assert_eq!(mcp.invoke("word_count", &json!({"text": "a b"})), "2");
        assert!(mcp.invoke("notebook", &json!({"add": "note"})).ends_with(&format!("{number}. note")));
    }
    assert_eq!(mcp.unclaimed, [] as [Value; 0], "the spinning guests must still be running");
}

#[test]
fn one_skill_cannot_take_the_whole_pool() {
    let home = Home::with(&["unruly", "word_count"]);
    let mut mcp = Mcp::start(&home);
    mcp.invoke("unruly", &json!({"act": "echo"}));
    for _ in 0..1400 {
        mcp.begin("unruly", &json!({"act": "sleep", "n": 3_600_000}));
    }
    assert_eq!(mcp.invoke("word_count", &json!({"text": "a b"})), "2");
    assert_eq!(mcp.unclaimed, [] as [Value; 0]);
}

#[test]
fn calls_beyond_the_pool_start_at_once_under_the_same_limits() {
    let home = Home::with(&["unruly"]);
    let mut mcp = Mcp::start(&home);
    mcp.invoke("unruly", &json!({"act": "echo"}));
    for _ in 0..300 {
        mcp.begin("unruly", &json!({"act": "sleep", "n": 3_600_000}));
    }
    leaves_nothing_behind(&mut mcp);
    assert!(mcp.invoke("unruly", &json!({"act": "allocate", "n": 300})).starts_with("error[out_of_memory]"));
    home.ok(&["limits", "unruly", "timeout=200ms"]);
    assert!(mcp.invoke("unruly", &json!({"act": "spin_only"})).starts_with("error[timeout]"));
    assert!(mcp.unclaimed.iter().all(|message| message["id"].is_null()));
}

#[test]
fn callers_that_wait_do_not_hold_up_another() {
    let home = Home::with(&["word_count", "unruly", "relay", "caller"]);
    let (mut mcp, quick) = (Mcp::start(&home), json!({"calls": [["word_count", {"text": "a b"}]]}));
    mcp.invoke("caller", &quick);
    for _ in 0..100 {
        mcp.begin("caller", &json!({"calls": [["relay", {"steps": [["sleep", 3_600_000]]}]]}));
    }
    assert_eq!(mcp.invoke("caller", &quick), r#"["2"]"#);
    assert_eq!(mcp.unclaimed, [] as [Value; 0]);
}

#[test]
fn more_calls_than_the_pool_holds_wait_their_turn() {
    let home = Home::with(&["unruly"]);
    let unruly = crate::support::guests::path("unruly");
    let names = ["unruly", "second", "third"];
    for name in &names[1..] {
        home.ok(&["add", &unruly, "--as", name]);
    }
    let mut mcp = Mcp::over_pipes(home.command(&["mcp"]).stderr(Stdio::inherit()));
    let calls: Vec<_> = (0..2000).map(|call| mcp.begin(names[call % 3], &json!({"act": "sleep", "n": 3000}))).collect();
    for id in calls {
        assert_eq!(text_of(&mcp.result(id), 0), "awake");
    }
}
