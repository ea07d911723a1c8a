//! Odin's `context`: its signatures, and its strings for refusals.

use serde_json::json;

use crate::support::Home;
use crate::support::python::{output_of, skill};

#[test]
fn sync_methods_stay_sync_and_replies_arrive() {
    let home = Home::for_python();
    let body = r#"
        before = context.recall("seen")
        assert context.remember("seen", {"hosts": ["é", 1.5, None]}) is None
        await context.post_message("hello")
        await context.post_file(bytes(range(256)), "all.bin", caption="bytes")
        return before, context.get_config("tries", 9), context.get_config("absent", "x"), context.get_all_config(), context.get_hosts()
    "#;
    let settings =
        json!({"config_schema": {"type": "object", "properties": {"tries": {"type": "integer", "default": 3}}}});
    home.ok(&["add", home.file("s.py", skill("s", &settings, "", body))]);
    let outcome = home.invoke("s", &json!({}));
    assert_eq!(output_of(&outcome), "(None, 3, 'x', {'tries': 3}, [])");
    assert_eq!((&outcome["messages"], &outcome["files"][0]["size"]), (&json!(["hello"]), &json!(256)));
    home.ok(&["config", "s", "tries=5"]);
    assert_eq!(home.ok(&["run", "s"]), "({'hosts': ['é', 1.5, None]}, 5, 'x', {'tries': 5}, [])");
}

#[test]
fn commands_and_files_come_back_as_odins_text_under_both_spellings() {
    let home = Home::for_python();
    let dir = home.path("").canonicalize().unwrap();
    home.file("notes.txt", "one\ntwo\n");
    home.file(".env", "KEY=1\n");
    let body = format!(
        r#"
        long = await context.run_on_host("localhost", "yes | head -c 40000")
        return "|".join([
            await context.run_on_host("localhost", command="echo a"),
            await context.run_on_host(alias="localhost", cmd="echo b >&2; exit 3"),
            (await context.run_on_host("elsewhere", "true")).split(" (")[0],
            str(16000 < len(long) < 16100),
            await context.read_file("localhost", "{dir}/notes.txt", lines=1, start_line=2),
            (await context.read_file("localhost", "{dir}/.env"))[:14],
            (await context.read_file("localhost", "{dir}/notes.txt", lines="many"))[:6],
            (await context.execute_tool(name="parse_time", input={{"expression": "2027-05-01T10:00:00Z"}}))[:10],
            (await context.execute_tool(tool_name="list_skills", tool_input=None)),
        ])
        "#,
        dir = dir.display()
    );
    let said = home.python_says(&body, &["shell:localhost", &format!("files:localhost:{}", dir.display())]);
    let expected = "a\n|Command failed (exit 3):\nb\n|Unknown or disallowed host: elsewhere|True|2: two\n\n[returned 2-2]|\
        Access denied:|Error:|2027-05-01|[]";
    assert_eq!(said, expected);
}

#[test]
fn no_quota_raises_and_the_host_reports_each() {
    let body = r#"
        import asyncio
        barred = await context.execute_tool("run_command", {})
        tools = await asyncio.gather(*(context.execute_tool("parse_time", {"expression": "now"}) for _ in range(200)))
        await asyncio.gather(*(context.post_message(str(number)) for number in range(12)))
        await asyncio.gather(*(context.post_file(b"x", "x.txt") for _ in range(11)))
        return barred[:33], sum(text.startswith("Tool call limit (50)") for text in tools)
    "#;
    let outcome = Home::for_python().try_python(body, &[]);
    assert_eq!(output_of(&outcome), r#"("Tool 'run_command' is not allowed", 150)"#);
    let count = |key: &str| outcome[key].as_array().unwrap().len();
    assert_eq!((count("messages"), count("files"), count("denials")), (10, 10, 4), "{outcome:#}");
}

#[test]
fn knowledge_history_and_schedules_work_and_raise_without_their_permission() {
    let home = Home::for_python();
    let body = r#"
        chunks = await context.ingest_document("otters hold hands", source="facts")
        hits = await context.search_knowledge("otters", limit=1)
        made = await context.schedule_task("water", "reminder", "caller", cron="0 9 * * *")
        first = await context.update_schedule(id=made["id"], description="rain")
        second = await context.update_schedule(schedule_id="00000000", description="x")
        listed = [one["description"] for one in context.list_schedules()]
        try:
            await context.schedule_task("never", "reminder", "caller")
        except ValueError:
            listed.append("needs a time")
        return chunks, hits[0]["source"], await context.search_history("x"), second, listed, await context.delete_schedule(made["id"])
    "#;
    home.add_python("s", body);
    home.run(&["run", "s"]).failed(3, "denied", "skillbox grant s knowledge:write");
    home.ok(&["grant", "s", "knowledge:read", "knowledge:write", "history", "schedule"]);
    assert_eq!(home.ok(&["run", "s"]), "(1, 'facts', [], None, ['rain', 'needs a time'], True)");
}

#[test]
fn parallel_calls_lose_no_memory_while_their_tasks_have_effects() {
    let home = Home::for_python();
    let body = r#"
        import asyncio
        command = asyncio.create_task(context.run_on_host("localhost", "true"))
        await asyncio.sleep(0)
        context.remember("count", (context.recall("count") or 0) + 1)
        await command
        return context.recall("count")
    "#;
    home.add_python("s", body);
    home.ok(&["grant", "s", "shell:localhost"]);
    let mut mcp = crate::support::Mcp::start(&home);
    let calls: Vec<_> = (0..12).map(|_| mcp.begin("s", &json!({}))).collect();
    let mut counts: Vec<u32> =
        calls.into_iter().map(|id| crate::support::text_of(&mcp.result(id), 0).parse().unwrap()).collect();
    counts.sort_unstable();
    assert_eq!(counts, (1..=12).collect::<Vec<_>>());
}

#[test]
fn a_command_that_is_timed_out_is_stopped() {
    let home = Home::for_python();
    let pid = home.path("pid");
    let body = format!(
        r#"
        import asyncio
        command = asyncio.create_task(context.run_on_host("localhost", "echo $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 600"))
        await context.run_on_host("localhost", "until [ -e {pid} ]; do sleep 0.05; done")
        command.cancel()
        return await context.run_on_host("localhost", "while ps -o stat= -p $(cat {pid}) | grep -qv Z; do sleep 0.05; done; echo gone")
        "#,
        pid = pid.display()
    );
    assert_eq!(home.python_says(&body, &["shell:localhost"]), "gone\n");
}

#[test]
fn the_type_stubs_have_the_real_signatures() {
    let home = Home::for_python();
    home.ok(&["new", "greet", "--lang", "python"]);
    let body = r#"
        import inspect, skillbox
        stubs = {}
        exec(inp["stubs"], stubs)
        def shapes(kind):
            methods = {name: method for name, method in vars(kind).items() if not name.startswith("_")}
            return {name: (inspect.iscoroutinefunction(method), inspect.signature(method).parameters) for name, method in methods.items()}
        real, stated = shapes(skillbox.Context), shapes(stubs["Context"])
        return len(real), [name for name in real | stated if real.get(name) != stated.get(name)]
    "#;
    home.add_python("compare", body);
    let stubs = std::fs::read_to_string(home.path("greet/skillbox.pyi")).unwrap();
    assert_eq!(output_of(&home.invoke("compare", &json!({"stubs": stubs}))), "(23, [])");
}
