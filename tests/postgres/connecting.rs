//! The command line on a database: reaching it, what it gets to see, and moving a home in and out.

use std::collections::BTreeMap;
use std::io::Read;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use skillbox_test_postgres::{KEY, PASSWORD, Postgres};

use crate::support::guests::in_repository;
use crate::support::{Home, Output, guests, has};

#[test]
fn a_wrong_address_or_key_is_named_and_no_password_is_shown() {
    let Some(postgres) = Postgres::start() else { return };
    let (url, home) = (postgres.url(), Home::on(&postgres.url()));
    home.ok(&["doctor"]);
    for (variable, value, status, words) in [
        ("KEY", String::new(), 1, "openssl rand -hex 32"),
        ("KEY", KEY.replace('0', "f"), 1, "not this database's key"),
        ("URL", String::new(), 1, "has been used with PostgreSQL"),
        ("URL", url.replace("postgres:", "mysql:"), 1, "postgres://"),
        ("URL", format!("{url}?sslmod=require"), 1, "unknown parameter"),
        ("URL", format!("{url}?sslrootcert=none.pem"), 1, "none.pem"),
        ("URL", format!("{url}?sslmode=require"), 4, "Turn on `ssl`"),
        ("URL", format!("{url}2"), 4, "does not exist"),
        ("URL", url.replace('@', "x@"), 4, "password authentication failed"),
    ] {
        let ran = Output::of(home.command(&["list"]).env(format!("SKILLBOX_DATABASE_{variable}"), value));
        ran.failed(status, if status == 1 { "invalid_config" } else { "storage" }, words);
        assert!(!ran.stderr.contains(PASSWORD));
    }
    postgres.crash();
    home.run(&["list"]).failed(4, "storage", "cannot use the database");
    assert!(!home.path("home/registry.redb").exists());
}

#[test]
fn tls_verifies_the_servers_authority_and_name() {
    let Some(postgres) = Postgres::start() else { return };
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Test authority");
    let (authority, key) =
        (CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    postgres.use_tls(&certificate.pem(), &key.serialize_pem());
    postgres.crash();
    postgres.resume();

    let trusting = |url: &str| {
        let home = Home::on(&format!("{url}?sslrootcert=ca.pem"));
        home.file("ca.pem", authority.pem());
        home
    };
    Home::on(&format!("{}?sslmode=require", postgres.url())).run(&["list"]).failed(4, "storage", "sslrootcert");
    trusting(&postgres.url().replace("127.0.0.1", "localhost")).run(&["list"]).failed(
        4,
        "storage",
        "not valid for name",
    );
    let home = trusting(&postgres.url());
    let _server = home.serve(&[]);
    assert_eq!(
        postgres
            .sql("SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'skillbox'"),
        "t"
    );
}

#[test]
fn one_machine_uses_what_another_stored_and_the_database_can_read_none_of_it() {
    let Some(postgres) = Postgres::start() else { return };
    let (one, other) = (Home::on(&postgres.url()), Home::on(&postgres.url()));
    one.ok(&["add", &guests::path("relay"), &one.python("hello", &json!({}), "return 'hi'")]);
    one.run_with_stdin(&["secret", "set", "key", "--origin", "https://example.com"], b"PRIVATE-value").succeeded();
    one.ok(&["config", "relay", "title=PRIVATE"]);
    one.ok(&["knowledge", "add", one.file("notes.txt", "PRIVATE apples")]);
    assert_eq!([&one, &other, &one].map(|home| home.step(json!(["count"]))), [1, 2, 3]);
    assert_eq!(other.ok(&["run", "hello"]), "hi");
    has(&other.ok(&["knowledge", "search", "apple"]), "PRIVATE apples");
    assert_eq!(other.json(&["status", "relay"])["statistics"]["total_executions"], 3);
    assert_eq!(other.json(&["audit"]), one.json(&["audit"]));

    let stored = "SELECT key || value FROM skillbox.entries UNION ALL SELECT lines FROM skillbox.audit";
    let count = |word| {
        postgres.sql(&format!(
            "SELECT count(*) > 0 FROM ({stored}) stored (bytes) WHERE position('{word}'::bytea IN bytes) > 0"
        ))
    };
    assert_eq!([count("relay"), count("PRIVATE")], ["t", "f"]);

    other.ok(&["remove", "hello"]);
    assert_eq!(one.json(&["gc"])["files"], 1);
    // Nothing that a machine keeps is needed.
    std::fs::remove_dir_all(one.path("home")).unwrap();
    assert_eq!(one.step(json!(["count"])), 4);
}

fn backed_up(home: &Home) -> (String, BTreeMap<String, Vec<u8>>) {
    home.ok(&["backup", "moved.zip"]);
    let mut archive = zip::ZipArchive::new(std::fs::File::open(home.path("moved.zip")).unwrap()).unwrap();
    let count = archive.len();
    let read = |index| {
        let (mut entry, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        (entry.enclosed_name().unwrap().display().to_string(), bytes)
    };
    (home.path("moved.zip").display().to_string(), (0..count).map(read).collect())
}

#[test]
fn a_home_moves_to_postgres_and_back_whole() {
    let Some(postgres) = Postgres::start() else { return };
    let (first, there, back) = (Home::for_python(), Home::on(&postgres.url()), Home::for_python());
    let fixture =
        std::fs::File::open(in_repository(concat!("tests/fixtures/", env!("CARGO_PKG_VERSION"), ".zip"))).unwrap();
    zip::ZipArchive::new(fixture).unwrap().extract(first.path("")).unwrap();

    let (file, mut original) = backed_up(&first);
    there.ok(&["restore", &file]);
    there.run(&["restore", &file]).failed(3, "conflict", "the database is in use");
    assert_eq!(there.json(&["list"]), first.json(&["list"]));
    assert_eq!(there.json(&["status", "relay"]), first.json(&["status", "relay"]));
    back.ok(&["restore", &backed_up(&there).0]);

    let (_, mut last) = backed_up(&back);
    let logs = [&mut original, &mut last].map(|files| String::from_utf8(files.remove("audit.jsonl").unwrap()).unwrap());
    assert_eq!(logs[1].strip_prefix(&logs[0]).unwrap().matches("restored from").count(), 2);
    assert!(original.len() > 8 && original == last);
}
