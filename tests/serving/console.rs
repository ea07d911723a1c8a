//! The console, in Chromium. With `SKILLBOX_SCREENSHOTS=DIR`, each page is also saved there, light and dark.

use serde_json::json;

use crate::support::python::skill;
use crate::support::web_server::{WebServer, echo};
use crate::support::{Home, Output, SKILLBOX, guests, node, program};

fn browse(home: &Home, script: &str, arguments: &[&str]) {
    let (Some(chromium), Some(mut command)) = (program("chromium"), node::script(home, script, 20)) else { return };
    let server = home.serve(&[]);
    Output::of(command.env("CHROMIUM", chromium).env("SKILLBOX", SKILLBOX).env("LINK", &server.link).args(arguments))
        .succeeded();
}

#[test]
fn a_newcomer_signs_in_writes_skills_and_restores_a_version() {
    browse(&Home::for_python(), "console_writing.mjs", &[]);
}

#[test]
fn an_admin_filters_configures_answers_the_inbox_reads_runs_schedules_and_tries_skills() {
    let (home, site) = (Home::for_python(), WebServer::start(echo));
    let examples = ["word_count", "notebook", "disk_report", "page_watcher"].map(guests::path);
    let folders = ["instructions", "python/site_status.py", "python/meeting_times.py"]
        .map(|path| guests::in_repository("skills-examples").join(path));
    for source in examples.iter().map(String::as_str).chain(folders.iter().map(|path| path.to_str().unwrap())) {
        home.ok(&["add", source]);
    }
    browse(&home, "console_running.mjs", &[&site.url("/")]);
}

#[test]
fn a_skill_whose_every_field_holds_html_and_script_stays_text_on_every_page() {
    let (home, trap) = (Home::for_python(), WebServer::start(echo));
    let url = trap.url("/");
    let evil = format!(
        "</textarea></title>\"'><script>window.hacked=1</script><img id=planted src={url} onerror=window.hacked=1>"
    );
    let field = json!({"type": "string", "title": evil, "description": evil, "default": evil});
    let definition = json!({
        "description": evil, "label": evil, "use_when": evil, "author": evil, "homepage": "javascript:window.hacked=1", "tags": [evil],
        "permissions": [format!("shell:localhost:echo '{}'", evil.replace(['\'', '"'], ""))],
        "input_schema": {"type": "object", "properties": {&evil: field}},
        "config_schema": {"type": "object", "properties": {&evil: field, "choice": {"enum": [evil], "default": evil}}},
    });
    let body = "print(EVIL)\nawait context.post_message(EVIL)\nawait context.post_file(EVIL.encode(), '<svg onload=hacked=1>.html', EVIL)\n\
        try: await context.run_on_host('localhost', 'echo ' + repr(EVIL))\nexcept Exception: pass\n\
        if inp: raise ValueError(EVIL)\nreturn EVIL";
    let quoted = json!(evil);
    for round in ["", "\u{202e}"] {
        home.ok(&[
            "add",
            "--grant",
            home.file("evil.py", skill("evil", &definition, &format!("EVIL = {quoted} # {round}"), body)),
        ]);
        home.file(
            "evil-guide/<img src=x onerror=hacked=1>.svg",
            format!("<svg xmlns='http://www.w3.org/2000/svg'>{evil}{round}</svg>"),
        );
        let header = ["description", "label", "use_when", "argument-hint", "author"]
            .map(|key| format!("{key}: {quoted}\n"))
            .concat();
        let text =
            format!("{evil}\n\n[a](javascript:window.hacked=1) ![b]({url}) <iframe src={url}></iframe> {round}\n");
        home.file("evil-guide/SKILL.md", format!("---\n{header}---\n{text}"));
        home.ok(&["add", "evil-guide"]);
    }
    home.ok(&[
        "add",
        "--candidate",
        home.file("evil.py", skill("evil", &definition, &format!("EVIL = {quoted} * 2"), body)),
    ]);
    home.ok(&["add", home.instructions("guarded", "requires_user_approval: true", "Body")]);
    home.run(&["run", "guarded", "-i", &json!({"a": evil}).to_string()]);
    home.run(&["run", &evil]);
    home.ok(&["schedule", "add", &evil, "--at", "1d"]);
    home.ok(&["token", "create", "--agent", "a", "--label", &evil]);
    browse(&home, "console_hostile.mjs", &[&url]);
    let paths: Vec<_> = trap.requests().into_iter().map(|request| request.path).collect();
    assert!(paths.iter().all(|path| path == "/other-site" || path == "/favicon.ico"), "{paths:?}");
}
