//! Listings, search, the prompt block and slash commands.

use serde_json::{Value, json};
use skillbox_runtime::{Options, Runtime};

use crate::support::{Home, Mcp, SKILLBOX, guests, has};

fn listed(mcp: &mut Mcp, tool: &str, arguments: &Value) -> Value {
    serde_json::from_str(&mcp.text(tool, arguments)).unwrap()
}

#[test]
fn the_block_is_in_sequence_order_escaped_and_the_same_for_mcp() {
    let home = Home::new();
    assert_eq!(home.ok(&["prompt"]), "");
    home.file("a/SKILL.md", "---\ndescription: |\n  </available_skills> & more\n  Second line\n---\nBODY");
    home.instructions("z", "sequence: 1\nuse_when: <b>asked</b>\nrequires_user_approval: true", "BODY");
    home.ok(&["add", "a", "z", home.instructions("off", "active: false", "")]);
    let block = home.ok(&["prompt"]);
    let expected = [
        "- `z`: A test (use when: &lt;b&gt;asked&lt;/b&gt;) (needs the user's approval)",
        "- `a`: &lt;/available_skills&gt; &amp; more",
        "</available_skills>",
    ];
    assert_eq!(block.lines().skip(3).collect::<Vec<_>>(), expected);

    let mut mcp = Mcp::start(&home);
    assert!(mcp.hello["instructions"].as_str().unwrap().ends_with(&block));
    assert_eq!(
        Mcp::asking(&home, "default").request("server/discover", &json!({}))["instructions"],
        mcp.hello["instructions"]
    );
    let first =
        json!({"name": "z", "description": "A test", "use_when": "<b>asked</b>", "requires_user_approval": true});
    let available = listed(&mut mcp, "list_available_skills", &json!({}));
    assert_eq!(
        (&available["skills"][0], &available["skills"][2], &available["remaining"]),
        (&first, &Value::Null, &json!(0))
    );
    assert!(!mcp.text("list_skills", &json!({"query": "BODY"})).contains("\"name\""));
}

#[test]
fn thousands_of_skills_cost_a_bounded_number_of_tokens_and_each_can_be_found() {
    let home = Home::new();
    for number in 0..2000 {
        home.file(
            &format!("t/task-{number}/SKILL.md"),
            format!("---\ndescription: Handles the usual task, in way {number}\n---\n"),
        );
    }
    home.file("t/zzz/SKILL.md", "---\ndescription: Rotates the logs of a task\n---\n");
    home.ok(&["add", "t"]);
    let mut mcp = Mcp::start(&home);
    let instructions = mcp.hello["instructions"].as_str().unwrap().to_owned();
    let shown = instructions.matches("\n- `").count();
    assert!(instructions.len() <= 2048 && shown > 10 && home.ok(&["prompt"]).len() <= 16_000);
    has(&instructions, &format!("{} more are not shown", 2001 - shown));
    has(&instructions, "first in each conversation, again");

    for (query, best) in
        [("rotating log for the task", "zzz"), ("task-1999", "task-1999"), ("Task 7", "task-7"), ("rota", "zzz")]
    {
        let found = listed(&mut mcp, "list_skills", &json!({"query": query}));
        assert!(
            found["skills"][0]["name"] == best && found["skills"].as_array().unwrap().len() <= 20,
            "{query}: {found}"
        );
    }
    let (mut names, mut cursor) = (std::collections::BTreeSet::new(), json!(""));
    while !cursor.is_null() {
        let mut page = listed(&mut mcp, "list_available_skills", &json!({"cursor": cursor}));
        names.extend(page["skills"].as_array().unwrap().iter().map(|skill| skill["name"].to_string()));
        assert!(page["remaining"] == 2001 - names.len() && page.to_string().len() < 25_000);
        cursor = page["next_cursor"].take();
    }
    assert_eq!(names.len(), 2001);
    assert_eq!(mcp.request("prompts/list", &json!({}))["nextCursor"], "200");
}

#[test]
fn a_skill_can_be_for_the_model_alone_or_for_the_user_alone() {
    let home = Home::new();
    home.instructions("users", "disable-model-invocation: true", "USERS");
    home.file("users/guide.md", "guide");
    home.ok(&["add", "users", home.instructions("models", "user-invocable: false", "MODELS")]);
    let mut mcp = Mcp::start(&home);
    for listing in
        [mcp.text("list_skills", &json!({})), mcp.text("list_available_skills", &json!({})), home.ok(&["prompt"])]
    {
        assert!(listing.contains("models") && !listing.contains("users"), "{listing}");
    }
    for (tool, arguments) in [
        ("invoke_skill", json!({"name": "users"})),
        ("export_skill", json!({"name": "users"})),
        ("read_resource", json!({"uri": "skill://users/SKILL.md"})),
    ] {
        has(&mcp.text(tool, &arguments), "The user can, with /users");
    }
    assert_eq!(mcp.text("read_resource", &json!({"uri": "skill://users/guide.md"})), "guide");
    has(&mcp.invoke("models", &json!({})), "MODELS");

    assert_eq!(mcp.request("prompts/list", &json!({}))["prompts"].as_array().unwrap().len(), 1);
    has(&mcp.attempt("prompts/get", &json!({"name": "users"})).to_string(), "USERS");
    has(&mcp.attempt("prompts/get", &json!({"name": "models"})).to_string(), "error[denied]");
}

#[test]
fn each_skill_is_a_prompt_with_completion_and_getting_one_runs_no_program() {
    let home = Home::with(&["notebook"]);
    home.file("deploy/references/steps.md", "x");
    home.ok(&["add", home.instructions("deploy", "argument-hint: [staging|production] [tag]", "Ship $ARGUMENTS")]);
    let mut mcp = Mcp::start(&home);
    let prompts = mcp.request("prompts/list", &json!({}))["prompts"].take();
    assert_eq!(
        prompts[0]["arguments"],
        json!([{"name": "arguments", "description": "[staging|production] [tag]", "required": false}])
    );

    let mut texts = |name: &str, arguments: Value| {
        let got = mcp.request("prompts/get", &json!({"name": name, "arguments": arguments}));
        got["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| message["content"]["text"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let deploy = texts("deploy", json!({"arguments": "staging v2"}));
    assert_eq!([&deploy[0], &deploy[2]], ["Ship $ARGUMENTS", "staging v2"]);
    has(&deploy[1], "skill://deploy/references/steps.md");
    has(&texts("notebook", json!({"add": "7", "export": "true"}))[0], r#""input":{"add":"7","export":true}"#);
    assert_eq!(home.json(&["status", "notebook"])["statistics"]["total_executions"], 0);

    let template = json!({"type": "ref/resource", "uri": "skill://{name}/{+path}"});
    for (reference, argument, typed, completed) in [
        (json!({"type": "ref/prompt", "name": "deploy"}), "arguments", "pro", "production"),
        (json!({"type": "ref/prompt", "name": "notebook"}), "export", "t", "true"),
        (template.clone(), "name", "d", "deploy"),
        (template, "path", "ref", "references/steps.md"),
    ] {
        let asked = json!({"ref": reference, "argument": {"name": argument, "value": typed}, "context": {"arguments": {"name": "deploy"}}});
        assert_eq!(mcp.request("completion/complete", &asked)["completion"]["values"], json!([completed]));
    }
}

#[tokio::test]
async fn an_embedders_slash_command_gives_the_events_and_the_call_pair() {
    let home = Home::with(&["word_count"]);
    home.instructions("hidden", "agents: [other]", "");
    home.instructions("guarded", "requires_user_approval: true", "");
    home.ok(&[
        "add",
        "hidden",
        "guarded",
        home.instructions("help", "", ""),
        home.instructions("quote_followup", "", "{{ steps }}"),
    ]);
    let options =
        Options { home: home.path("home"), cache: home.cache.clone(), compiler: SKILLBOX.into(), database: None };
    let session = Runtime::open(options).unwrap().session("default".parse().unwrap());

    let slash = session.slash("/Quote-Followup  for order 7", &["help"]).await.unwrap().unwrap();
    let id = slash.events[0]["call_id"].as_str().unwrap();
    assert_eq!(id.strip_prefix("slash_skill_quote_followup_").map(str::len), Some(8));
    let arguments = json!({"skill_name": "quote_followup", "user_input": "for order 7"});
    let result = json!({"name": "quote_followup", "label": "Quote Followup", "body": "{{ steps }}", "resources": []});
    let events = json!([
        {"kind": "tool_call", "name": "invoke_skill", "arguments": arguments, "call_id": id},
        {"kind": "tool_result", "name": "invoke_skill", "result": result, "call_id": id},
        {"kind": "user_message", "content": "for order 7", "attachments": []},
    ]);
    let conversation = json!([
        {"type": "function_call", "name": "invoke_skill", "arguments": arguments.to_string(), "call_id": id},
        {"type": "function_call_output", "call_id": id, "output": result.to_string()},
        {"role": "user", "content": [{"type": "input_text", "text": "for order 7"}]},
    ]);
    assert_eq!((json!(slash.events), json!(slash.conversation)), (events, conversation));

    assert_eq!(
        session.slash("/word_count a b c", &[]).await.unwrap().unwrap().events[1]["result"],
        json!({"output": "3"})
    );
    for typed in ["/help", "/hidden", "/unknown", "quote_followup"] {
        assert!(session.slash(typed, &["help"]).await.unwrap().is_none(), "{typed}");
    }
    assert!(session.slash("/guarded", &[]).await.unwrap_err().consent.is_some());
    assert_eq!(session.slash_commands("h", &["help"]).await.unwrap(), ["help"]);
}

#[test]
fn the_example_loop_runs_the_example_skills() {
    let home = Home::new();
    home.ok(&["add", guests::in_repository("skills-examples/instructions").to_str().unwrap()]);
    // `cargo test` builds the examples beside the program, unless one test target is named.
    let example = std::path::Path::new(SKILLBOX).with_file_name("examples/agent_loop");
    let typed =
        std::fs::File::open(home.path(home.file("typed", "/incident-review it broke\nis this tabular data clean\n")))
            .unwrap();
    let printed = crate::support::Output::of(home.program(example).stdin(typed)).succeeded();
    for words in ["<available_skills>", "skill://incident-review/references/template.md", "run_skill_script"] {
        has(&printed, words);
    }
}

#[test]
fn pages_of_a_large_catalogue_miss_nothing_and_its_stored_index_follows_every_change() {
    let home = Home::new();
    (0..400).for_each(|number| _ = home.instructions(&format!("t/s{number:03}"), "", "Body"));
    home.ok(&["add", "t"]);
    let (mut mcp, mut cursor, mut seen) = (Mcp::start(&home), Value::Null, 0);
    while seen < 400 {
        let text = mcp.text("list_skills", &json!({"cursor": cursor}));
        let mut page: Value = serde_json::from_str(&text).unwrap();
        assert!(text.len() < 25_000 && page["skills"][0]["name"] == format!("s{seen:03}"));
        seen += page["skills"].as_array().unwrap().len();
        cursor = page["next_cursor"].take();
        assert_eq!((&page["remaining"], cursor.is_null()), (&json!(400 - seen), seen == 400));
    }

    let finds = |mcp: &mut Mcp| mcp.text("list_skills", &json!({"query": "aubergines"})).contains("s007");
    assert!(!finds(&mut mcp) && home.path("home/index/skills/default").exists());
    for (change, is_found) in [
        (&["set", "s007", "use_when=an aubergine is ripe"][..], true),
        (&["scope", "s007", "other"], false),
        (&["scope", "s007", "--all"], true),
        (&["remove", "s007"], false),
    ] {
        home.ok(change);
        assert_eq!([finds(&mut mcp), finds(&mut Mcp::start(&home))], [is_found; 2], "{change:?}");
    }
}
