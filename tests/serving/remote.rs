//! The command line with `--server`.

use serde_json::{Value, json};

use crate::support::python::skill;
use crate::support::{Home, Output, guests, has};

#[test]
fn an_author_ships_each_kind_of_skill_and_others_get_it_only_after_review() {
    let (home, laptop) = (Home::for_python(), Home::new());
    let server = home.serve(&[]);
    let [author, user, admin] = ["author", "invoke", "admin"].map(|role| home.token(&format!("the-{role}"), role));
    let run = |token: &str, arguments: &[&str]| laptop.remote(&server, token, arguments);
    let python = |word: &str| {
        let more = json!({"requires_skills": ["word_count"], "permissions": ["history"]});
        laptop.file(
            "a.py",
            skill(
                "twice",
                &more,
                "",
                &format!("return '{word}' + await context.invoke_skill('word_count', {{'text': 'a b'}})"),
            ),
        )
    };
    laptop.file("guide/scripts/hi.py", "import sys; print('hi', *sys.argv[1:])");
    let sources = ["add", python("one "), &guests::path("word_count"), laptop.instructions("guide", "", "Body")];
    run(&user, &sources).failed(3, "denied", "needs the role `author`");
    let shipped = run(&author, &sources);
    assert_eq!((shipped.status, shipped.stderr.matches("waits for review").count()), (3, 3), "{}", shipped.stderr);
    assert_eq!(run(&author, &["run", "twice"]).succeeded(), "one 2");
    run(&user, &["run", "twice"]).failed(1, "not_found", "twice");
    run(&author, &["add", "a.py", "--grant"]).failed(3, "denied", "needs the role `admin`");

    let approve = |name: &str| {
        let review: Value = serde_json::from_str(&run(&admin, &["review", name, "--json"]).succeeded()).unwrap();
        run(&admin, &["approve", review["digest"].as_str().unwrap()]).succeeded();
    };
    has(&run(&admin, &["requests"]).succeeded(), "publishing");
    ["the-author/word_count", "the-author/twice", "the-author/guide"].into_iter().for_each(approve);
    assert_eq!(run(&user, &["run", "twice"]).succeeded(), "one 2");
    assert_eq!(run(&user, &["script", "guide", "scripts/hi.py", "--", "there"]).succeeded(), "hi there");
    has(&run(&admin, &["grant", "twice"]).succeeded(), "history");
    has(&run(&author, &["add", "a.py"]).stderr, "is already at");

    let edited = run(&author, &["add", python("two ")]);
    assert!(edited.status == 3 && edited.stderr.contains("is still active"), "{}", edited.stderr);
    assert_eq!(run(&user, &["run", "twice"]).succeeded(), "one 2");
    assert!(!run(&admin, &["review", "twice"]).succeeded().contains("Comes from"));
    approve("twice");
    assert_eq!(run(&user, &["run", "twice"]).succeeded(), "two 2");
    assert!(laptop.names().is_empty());
}

#[test]
fn an_admins_everyday_commands_print_the_same_as_on_the_server() {
    let (home, laptop) = (Home::with(&["notebook"]), Home::new());
    let (server, admin) = (home.serve(&[]), home.token("default", "admin"));
    for body in ["One", "Two"] {
        laptop.remote(&server, &admin, &["add", laptop.instructions("guide", "", body)]).succeeded();
    }
    let changes = "config notebook title=Shopping; set notebook sequence=2; scope guide default; grant notebook history audit; \
        revoke notebook audit; allow --agent a history audit; revoke --agent a audit; disable notebook; enable notebook; \
        rollback guide; remove guide; remove guide --undo; run notebook; schedule add Hello --at 1d; token create --agent a";
    for command in changes.split("; ") {
        laptop.remote(&server, &admin, &command.split(' ').collect::<Vec<_>>()).succeeded();
    }
    let readings = "list; list --agent a --json; status notebook; status guide --json; prompt; versions guide; diff guide 1 2; \
        export guide -o out.zip; config notebook; scope guide; grant notebook; allow --agent a; requests; review guide; audit; \
        schedule; token list; run guide; run guide@2; status nothing; run notebook -i [];";
    for command in readings.trim_end_matches(';').split("; ") {
        let arguments: Vec<_> = command.split(' ').collect();
        let [here, there] = [home.run(&arguments), laptop.remote(&server, &admin, &arguments)];
        assert_eq!((here.status, here.stdout, here.stderr), (there.status, there.stdout, there.stderr), "{command}");
    }
    has(&home.ok(&["run", "notebook"]), "Shopping");
    has(&home.ok(&["run", "guide"]), "One");
}

#[test]
fn nothing_falls_back_to_this_machines_home() {
    let (home, laptop) = (Home::new(), Home::with(&["word_count"]));
    let (server, admin) = (home.serve(&[]), home.token("a", "admin"));
    for command in [&["gc"][..], &["limits", "files=1"], &["remove", "--from", "."], &["mcp"], &["restore", "a.zip"]] {
        laptop.remote(&server, &admin, command).failed(1, "invalid_input", "does not work through a server");
    }
    laptop.remote(&server, &admin, &["remove", ".."]).failed(1, "not_found", "`..`");
    laptop.remote(&server, "", &["remove", "word_count"]).failed(3, "unauthenticated", "SKILLBOX_TOKEN");
    laptop.remote(&server, "sbx_wrong", &["list"]).failed(3, "unauthenticated", "unknown");
    laptop.remote(&server, &admin, &["check", &guests::path("word_count")]).succeeded();
    let variables = [("SKILLBOX_SERVER", format!("{}/mcp", server.url)), ("SKILLBOX_TOKEN", admin)];
    assert_eq!(Output::of(laptop.command(&["list", "--json"]).envs(variables.clone())).succeeded(), "[]");
    drop(server);
    Output::of(laptop.command(&["list"]).envs(variables)).failed(1, "unreachable", "cannot reach");
    assert_eq!(laptop.names(), ["word_count"]);
}
