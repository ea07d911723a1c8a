//! The parsers that we wrote, on mangled samples. None may panic, and what one accepts must have its property.

use std::panic::{RefUnwindSafe, catch_unwind};
use std::path::{Component, Path};

use skillbox_bundle::{Location, check_paths, skill_md};
use skillbox_capabilities::Vault;
use skillbox_capabilities::time_words::parse_time;
use skillbox_model::{Definition, Denylist, Kind, Permission, Services, ShellTemplate, normal_path};

use crate::support::python::zipped;
use crate::support::{Home, Output};

const PIECES: &str = "/|\\|..|.|:|@|#|*|{|}|{x}|[|]|'|\"|`|$|$(|&|;|<|>|-|--|=|,| |\t|\n|\r|---\n|: |- |&a |*a|!!|?|%2e|\0|\u{1b}|é|İ|\u{301}|\u{202e}|\u{85}|\u{2028}|😀|0|-1|99999999999999999999|1e999|null|true";

/// `check` says whether its text was accepted.
fn fuzz(samples: &[&str], check: impl Fn(&str) -> bool + RefUnwindSafe) {
    let (mut random, pieces, rounds) =
        (super::random(), PIECES.split('|').chain(["|"]).collect::<Vec<_>>(), super::amount("ROUNDS", 5000));
    let (mut kept, mut accepted): (Vec<Vec<char>>, _) =
        (samples.iter().map(|text| text.chars().collect()).collect(), 0);
    for _ in 0..rounds {
        let mut text = kept[random.usize(..kept.len())].clone();
        for _ in 0..random.usize(1..4) {
            let (start, other) = (random.usize(..=text.len()), &kept[random.usize(..kept.len())]);
            let end = text.len().min(start + random.usize(..3) * random.usize(..5));
            let new: Vec<_> = match random.u8(..8) {
                0 => Vec::new(),
                1 | 2 => other.iter().copied().skip(random.usize(..=other.len())).take(random.usize(..20)).collect(),
                3 => pieces[random.usize(..pieces.len())].repeat(random.usize(..200)).chars().collect(),
                _ => pieces[random.usize(..pieces.len())].chars().collect(),
            };
            text.splice(start..end, new);
        }
        let written = String::from_iter(&text);
        if catch_unwind(|| check(&written)).unwrap_or_else(|_| panic!("on {written:?}")) {
            // What was accepted leads further.
            accepted += 1;
            kept.truncate(samples.len() + random.usize(..500));
            kept.extend((text.len() < 400).then_some(text));
        }
    }
    assert!(accepted > rounds / 100 && accepted < rounds, "{accepted} of {rounds} were accepted");
}

#[test]
fn a_skill_header_that_is_accepted_reads_the_same_once_it_is_served() {
    let samples = [
        "---\nname: a\ndescription: Use when: x\nargument-hint: [a] [b]\n---\nBody",
        "---\ndescription: |\n  two\n  lines\nmetadata: {version: 1.0.0, list: [a, 'b']}\nagents: [x]\n---\n",
        "---\ndescription: \"d\"\nbase: &a {n: 1.5}\ncopy: *a\nrequires_user_approval: true\nsequence: 3\n---\n",
    ];
    fuzz(&samples, |text| {
        let Ok(parsed) = skill_md::parse(text, "folder") else { return false };
        let served = skill_md::render(&parsed.definition.header, parsed.body);
        let again = skill_md::parse(&served, "folder").unwrap();
        assert_eq!((again.definition, again.body), (parsed.definition, parsed.body));
        true
    });
}

#[test]
fn a_definition_that_is_accepted_can_check_input() {
    let schema = r##"{"type": "object", "properties": {"a": {"$ref": "#/$defs/b"}}, "$defs": {"b": {"pattern": "^a+$", "items": {"minimum": 1}}}}"##;
    fuzz(
        &[&format!(r#"{{"name": "a", "description": "d", "requires_skills": ["b@^1"], "input_schema": {schema}}}"#)],
        |text| {
            let checker = Definition::parse(text, Kind::Python).map(|definition| definition.input_checker().unwrap());
            checker.map(|checker| checker.problems(&serde_json::json!({"a": [0, "a"]}))).is_ok()
        },
    );
}

#[test]
fn a_permission_reads_back_from_its_text_and_covers_itself() {
    let samples = [
        "http:*.example.com",
        "intranet:[::1]:8080",
        "files:web:/var/log",
        "shell:web:journalctl -u {unit} 'a b'",
        "secret:key",
        "skill:a-b",
    ];
    fuzz(&samples, |text| {
        let Ok(permission) = text.parse::<Permission>() else { return false };
        assert_eq!(permission.to_string().parse(), Ok(permission.clone()));
        assert!(permission.covers(&permission) && !permission.covers(&Permission::Audit));
        true
    });
}

#[test]
fn whatever_fills_a_template_reaches_a_real_shell_as_plain_words() {
    let (template, lines) =
        ("show -u {unit} --lines={n}".parse::<ShellTemplate>().unwrap(), std::sync::Mutex::new(Vec::new()));
    fuzz(&["show -u a --lines=1", "show -u 'a b' \"--lines=$x\""], |command| {
        template.fill(command).map(|line| lines.lock().unwrap().push(line)).is_some()
    });
    let (home, lines) = (Home::new(), lines.into_inner().unwrap());
    let show = r#"show() { case "$#|$1|$2" in "3|-u|"[!-+@]*) case "$3" in --lines=?*) echo ok;; esac;; esac; }"#;
    let ran = Output::of(home.program("sh").arg(home.file("script", format!("{show}\n{}\n", lines.join("\n")))));
    assert_eq!((ran.stderr.as_str(), ran.stdout == "ok\n".repeat(lines.len())), ("", true));
}

#[test]
fn a_path_that_is_accepted_stays_beneath_its_folder() {
    fuzz(&["references/guide.md", "/var/log/../a"], |text| {
        if let Some(normal) = normal_path(text) {
            assert!(normal.starts_with('/') && !normal.split('/').any(|part| part == ".." || part == "."));
            assert_eq!(normal_path(&normal).as_ref(), Some(&normal));
        }
        let is_accepted = check_paths([text]).is_ok();
        assert!(!is_accepted || Path::new(text).components().all(|part| matches!(part, Component::Normal(_))));
        is_accepted
    });
}

#[test]
fn a_source_reads_back_from_its_text() {
    fuzz(
        &[
            "https://example.com/a.git#v1:skills/a",
            "oci://example.com:5000/a/b:1.0",
            "https://example.com/a.py?x=1",
            "git@example.com:a/b.git",
        ],
        |text| {
            let Ok(location) = Location::parse(text.as_ref()) else { return false };
            let written = location.written();
            assert_eq!(Location::parse(written.as_ref()).unwrap().written(), written);
            true
        },
    );
}

#[test]
fn a_time_that_is_accepted_is_a_timestamp() {
    fuzz(
        &["in 2 hours", "3 days ago", "tomorrow at 9am", "next friday 17:30", "2027-01-31 09:00", "in 1 month"],
        |text| {
            parse_time(text, Some("Australia/Lord_Howe")).map(|time| time.parse::<jiff::Timestamp>().unwrap()).is_ok()
        },
    );
}

#[test]
fn a_mangled_archive_is_refused_or_read_as_it_was_packed() {
    let (home, mut random) = (Home::new(), super::random());
    let packed = zipped(&[("s/SKILL.md", "---\ndescription: d\n---\nBody"), ("s/notes.md", &"Notes ".repeat(50))]);
    let (rounds, mut accepted) = (super::amount("ROUNDS", 5000) / 20, 0);
    for _ in 0..rounds {
        let mut bytes = packed.clone();
        for _ in 0..random.usize(1..4) {
            bytes[random.usize(..packed.len())] = [0, 0xff, b'/', b'.', random.u8(..)][random.usize(..5)];
        }
        let found = skillbox_bundle::find(&home.path(home.file("s.zip", bytes)));
        for bundle in found.into_iter().flatten().filter_map(|source| source.read().ok()) {
            accepted += 1;
            assert!(
                bundle.code.ends_with(b"Body")
                    && bundle.files.iter().all(|(_, bytes)| *bytes == "Notes ".repeat(50).as_bytes())
            );
        }
    }
    assert!(accepted > 0 && accepted < rounds, "{accepted} of {rounds} were accepted");
}

#[test]
fn a_wildcard_covers_only_the_hosts_beneath_its_domain_and_a_folder_only_what_is_in_it() {
    let [domain, folder] = ["http:*.example.com", "files:web:/var/log"].map(|text| text.parse::<Permission>().unwrap());
    fuzz(&["http:a.example.com", "http:*.b.example.com", "files:web:/var/log/app"], |text| {
        let Ok(asked) = text.parse::<Permission>() else { return false };
        let (is_beneath, is_inside) = match &asked {
            Permission::Http(host) => {
                (host.rsplit('.').take(2).eq(["com", "example"]) && host.split('.').count() > 2, false)
            }
            Permission::HttpSubdomains(host) => (host.rsplit('.').take(2).eq(["com", "example"]), false),
            Permission::Files { host, dir } => (false, host == "web" && Path::new(dir).starts_with("/var/log")),
            _ => (false, false),
        };
        assert_eq!((domain.covers(&asked), folder.covers(&asked)), (is_beneath, is_inside));
        is_beneath || is_inside
    });
}

#[test]
fn a_credential_file_is_denied_in_any_folder_and_a_secret_is_masked_in_any_text() {
    let (denylist, mut services) = (Denylist::for_hosts(&[]).unwrap(), Services::default());
    services.set_secret("key", "s3cret/v@lue".to_owned(), &["example.com".to_owned()]).unwrap();
    let guards = std::panic::AssertUnwindSafe((denylist, Vault::new(&services).unwrap()));
    fuzz(&["/home/a b/work"], |text| {
        let (denylist, vault) = &*guards;
        let mut echo = format!("{text}s3cret/v@lue{text}s3cret%2Fv%40lue");
        vault.mask(&mut echo);
        assert!(!echo.contains("s3cret"));
        normal_path(text)
            .inspect(|dir| assert!([".env", ".ssh/id_rsa"].iter().all(|file| denylist.has(&Path::new(dir).join(file)))))
            .is_some()
    });
}
