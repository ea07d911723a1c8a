//! Pushing to and pulling from a real OCI registry.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use skillbox_model::Digest;

use crate::support::oci_registry::{Login, OciRegistry};
use crate::support::web_server::{WebServer, response};
use crate::support::{Home, has};

fn push_guide(home: &Home, version: &str, body: &str, target: &str) -> crate::support::Output {
    home.ok(&["add", home.instructions("guide", &format!("version: {version}"), body)]);
    home.run(&["push", "guide", target])
}

#[test]
fn each_kind_comes_back_with_its_digest_and_signature() {
    let Some(registry) = OciRegistry::start(Login::None) else { return };
    let (maker, home) = (Home::for_python(), Home::for_python());
    home.trust(&maker.keygen(), "require = true");
    maker.file("word_count.wasm", std::fs::read(crate::support::guests::path("word_count")).unwrap());
    maker.file("guide/notes.md", "notes");
    let files =
        ["word_count.wasm", &maker.python("hello", &json!({}), "return 1"), maker.instructions("guide", "", "Body")];
    for (name, file) in ["word_count", "hello", "guide"].into_iter().zip(files) {
        maker.ok(&["sign", "-k", "team.key", file]);
        maker.ok(&["add", file]);
        let (target, digest) =
            (registry.reference(&format!("team/{name}")), maker.json(&["status", name])["digest"].clone());
        let by_digest = maker.ok(&["push", name, &target]);
        home.ok(&["add", &target]);
        has(&home.run(&["add", &by_digest]).stderr, "is already at");
        let status = home.json(&["status", name]);
        assert_eq!(
            (&status["digest"], &status["origin"], &status["signed_by"]),
            (&digest, &json!(target), &json!("team"))
        );
    }
    assert_eq!(home.ok(&["run", "word_count", "-i", r#"{"text": "a b"}"#]), "2");

    let tagged = registry.reference("team/word_count:1");
    maker.ok(&["push", "word_count", &tagged]);
    Home::with(&["word_count"]).run(&["push", "word_count", &tagged]).failed(3, "conflict", "has a signature");
}

#[test]
fn a_version_keeps_its_tag_and_outdated_sees_later_ones() {
    let Some(registry) = OciRegistry::start(Login::None) else { return };
    let (maker, home, target) = (Home::new(), Home::new(), registry.reference("guide"));
    push_guide(&maker, "1.0.0", "one", &target).succeeded();
    home.ok(&["add", &format!("{target}:1.0.0")]);
    assert_eq!(home.outdated(), [] as [serde_json::Value; 0]);
    push_guide(&maker, "1.0.0", "other", &target).failed(3, "conflict", "`1.0.0` already stands for another file");
    for version in ["1.10.0", "1.9.0", "2.0.0-rc.1"] {
        push_guide(&maker, version, "", &target).succeeded();
    }
    assert_eq!(home.outdated(), [json!(["guide", "1.10.0", null])]);
    assert_eq!(home.json(&["outdated"])[0]["source"], format!("{target}:1.10.0"));
    maker.ok(&["push", "guide", &format!("{target}:1.0.0"), "--force"]);
    has(&home.run(&["add", &format!("{target}:1.0.0")]).stderr, "Updated `guide` to 2.0.0-rc.1");
}

#[test]
fn dockers_stored_login_is_used_for_passwords_and_tokens() {
    for (login, anyone_pulls) in [(Login::Password, false), (Login::Token, true)] {
        let Some(registry) = OciRegistry::start(login) else { return };
        let (maker, mut home, target) = (Home::new(), Home::new(), registry.reference("team/guide"));
        push_guide(&maker, "1.0.0", "", &target).failed(3, "denied", "docker login 127.0.0.1:");
        registry.log_in(&maker);
        maker.ok(&["push", "guide", &target]);
        assert_eq!(home.run(&["add", &target]).status == 0, anyone_pulls);

        let helper = home.file(
            "bin/docker-credential-test",
            "#!/bin/sh\nread -r server\necho '{\"Username\": \"someone\", \"Secret\": \"a password\"}'",
        );
        std::fs::set_permissions(home.path(helper), PermissionsExt::from_mode(0o755)).unwrap();
        home.file("docker/config.json", r#"{"credsStore": "test"}"#);
        if !anyone_pulls {
            home.run(&["add", &target]).failed(3, "denied", "the credential helper that it names cannot be run");
        }
        home.environment.push(("PATH", home.path("bin").display().to_string()));
        home.ok(&["add", &target]);
        assert!(!home.ok(&["audit"]).contains("password"));
    }
}

#[test]
fn what_is_damaged_absent_or_no_skill_adds_nothing() {
    let Some(registry) = OciRegistry::start(Login::None) else { return };
    let (maker, home, target) = (Home::new(), Home::new(), registry.reference("guide"));
    push_guide(&maker, "1.0.0", "", &target).succeeded();
    home.run(&["add", &format!("{target}:2.0.0")]).failed(1, "not_found", "404");
    home.run(&["add", &target, "--sha256", &"0".repeat(64)]).failed(1, "invalid_skill", "its SHA-256 is");
    home.run(&["add", &registry.reference("Guide")]).failed(1, "invalid_input", "not an OCI reference");
    maker.ok(&["export", "guide", "-o", "g.zip"]);
    let mut bytes = std::fs::read(maker.path("g.zip")).unwrap();
    let stored = registry.blob(&Digest::of(&bytes).hex());
    bytes[10] ^= 1;
    std::fs::write(stored, bytes).unwrap();
    home.run(&["add", &target]).failed(1, "invalid_skill", "sent a file whose digest is");

    let layer =
        |kind: &str, size: u64| json!({"layers": [{"mediaType": kind, "digest": Digest::of(b""), "size": size}]});
    for (manifest, reference, words) in [
        (layer("application/vnd.oci.image.layer.v1.tar+gzip", 1), String::new(), "a container image"),
        (layer("application/zip", 1 << 40), String::new(), "larger than the 256MiB"),
        (layer("application/zip", 1), format!("@{}", Digest::of(b"")), "sent a manifest whose digest is"),
    ] {
        let server = WebServer::start(move |_| response("200 OK", manifest.to_string()));
        home.run(&["add", &format!("oci://127.0.0.1:{}/x{reference}", server.port)]).failed(1, "invalid_skill", words);
    }
    assert_eq!(home.names(), [] as [String; 0]);
}
