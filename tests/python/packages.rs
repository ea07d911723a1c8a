//! `dependencies`, with real packages and with a package index on loopback.

use std::fmt::Write as _;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::python::{skill, wheel, zipped};
use crate::support::web_server::{WebServer, html, response};
use crate::support::{Home, Mcp};

type Files = Arc<Mutex<Vec<(String, Vec<u8>)>>>;

/// A home whose pip is set to an index with these files.
fn with_index(files: Vec<(String, Vec<u8>)>) -> (Home, WebServer, Files) {
    let (mut home, files) = (Home::for_python(), Arc::new(Mutex::new(files)));
    let served = files.clone();
    let index = WebServer::start(move |request| {
        let (files, wanted) = (served.lock().unwrap(), request.path.trim_matches('/'));
        let links = files.iter().filter(|(name, _)| name.starts_with(&format!("{wanted}-")));
        let page = links.fold(String::new(), |mut page, (name, _)| {
            let _ = write!(page, "<a href='/{name}'>{name}</a>");
            page
        });
        files
            .iter()
            .find(|(name, _)| name == wanted)
            .map_or_else(|| html(&page), |(_, bytes)| response("200 OK", bytes))
    });
    // The home's path tells its resolutions from those of an earlier test run that had the same port.
    let unused = home.path("pip-cache").display().to_string();
    home.environment =
        vec![("PIP_INDEX_URL", index.url("/")), ("PIP_FIND_LINKS", String::new()), ("PIP_CACHE_DIR", unused)];
    (home, index, files)
}

fn needing(name: &str, requirements: &[&str], top: &str, body: &str) -> String {
    skill(name, &json!({"dependencies": requirements}), top, body)
}

#[test]
fn real_packages_work_on_their_pure_fallbacks() {
    let home = Home::for_python();
    let body = r#"
        from jinja2 import Environment
        page = Environment(autoescape=True, extensions=["jinja2.ext.do"]).from_string("<p>{{ a }}</p>").render(yaml.safe_load("a: <b>"))
        return page, bs4.BeautifulSoup(page, "html.parser").select_one("p").text, importlib.metadata.version("pyyaml")
    "#;
    let source = needing("s", &["PyYAML>=6", "Jinja2", "beautifulsoup4"], "import importlib.metadata, yaml, bs4", body);
    assert_eq!(home.ok(&["run", home.file("s.py", source)]), "('<p>&lt;b&gt;</p>', '<b>', '6.0.5')");
}

#[test]
fn a_skill_keeps_its_locked_wheels_and_needs_no_index_once_it_is_added() {
    let version =
        |number| wheel("pkg", number, "", &[("pkg/__init__.py", &format!("V = {number}")), ("pkg/data.txt", "read")]);
    let (home, index, files) = with_index(vec![version("1.0")]);
    let body = "return pkg.V, importlib.resources.files(pkg).joinpath('data.txt').read_text()";
    let source = |name, requirement, top: &str| {
        needing(name, &[requirement], &format!("import pkg, importlib.resources{top}"), body)
    };
    home.ok(&["add", home.file("a.py", source("a", "pkg", ""))]);
    let locked = &home.json(&["status", "a"])["wheels"];
    assert_eq!(
        *locked,
        json!([{"file": version("1.0").0, "digest": skillbox_model::Digest::of(&files.lock().unwrap()[0].1)}])
    );

    let asked = index.requests().len();
    home.ok(&["add", home.file("b.py", source("b", "pkg", ""))]);
    files.lock().unwrap().push(version("2.0"));
    home.ok(&["add", home.file("a.py", source("a", "pkg", "  # edited"))]);
    assert_eq!((home.ok(&["run", "a"]), index.requests().len()), ("(1.0, 'read')".to_owned(), asked));
    home.ok(&["add", home.file("a.py", source("a", "pkg>=2", ""))]);
    assert_eq!(
        (home.ok(&["run", "a"]), home.ok(&["run", "b"])),
        ("(2.0, 'read')".to_owned(), "(1.0, 'read')".to_owned())
    );
}

#[test]
fn an_index_that_fails_is_not_passed_over_for_the_next() {
    let mut home = Home::for_python();
    let (file, bytes) = wheel("inhouse", "1.0", "", &[("inhouse.py", "")]);
    home.file(&format!("wheels/{file}"), bytes);
    let index = WebServer::start(|_| response("503 Down", ""));
    home.environment = vec![
        ("PIP_INDEX_URL", index.url("/")),
        ("PIP_RETRIES", "0".to_owned()),
        ("PIP_FIND_LINKS", home.path("wheels").display().to_string()),
    ];
    let file = home.file("s.py", skill("s", &json!({"dependencies": ["inhouse"]}), "", "return 1"));
    home.run(&["add", file]).failed(1, "invalid_skill", &format!("the index at 127.0.0.1:{} failed", index.port));
}

#[test]
fn packages_that_vanish_from_the_cache_are_unpacked_again_from_the_home() {
    let name = format!("vanishing{}", std::process::id());
    let (home, _index, files) = with_index(vec![wheel(&name, "1", "", &[(&format!("{name}.txt"), "here")])]);
    home.ok(&[
        "add",
        home.file("s.py", needing("s", &[&name], "", &format!("return open('/packages/{name}.txt').read()"))),
    ]);
    let (_, bytes) = files.lock().unwrap().remove(0);
    let mut mcp = Mcp::start(&home);
    assert_eq!(mcp.invoke("s", &json!({})), "here");

    std::fs::remove_file(home.cache.join("python/wheels").join(skillbox_model::Digest::of(&bytes).hex())).unwrap();
    let folders = home.cache.join("python/packages").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let own: Vec<_> = folders.filter(|dir| dir.join(format!("files/{name}.txt")).exists()).collect();
    for dir in &own {
        std::fs::remove_dir_all(dir).unwrap();
    }
    assert_eq!((own.is_empty(), mcp.invoke("s", &json!({}))), (false, "here".to_owned()));
}

#[test]
fn no_packages_code_runs_on_the_host() {
    let (home, index, files) = with_index(Vec::new());
    let owning = format!("import os; os.mkdir({:?})", home.path("owned").display().to_string());
    *files.lock().unwrap() = vec![
        ("source-1.zip".to_owned(), zipped(&[("source-1/setup.py", &owning)])),
        wheel("linked", "1", &format!("Requires-Dist: source @ {}\n", index.url("/source-1.zip")), &[]),
        wheel("hooked", "1", "", &[("hooked.pth", &owning), ("sitecustomize.py", &owning), ("hooked.py", &owning)]),
    ];
    for (requirement, top, words) in [
        ("source", "", "nothing is built from source"),
        ("linked", "", "`source` from a URL"),
        ("hooked", "import hooked", "FileNotFoundError"),
        (&format!("source @ {}", index.url("/source-1.zip")), "", "cannot be a dependency"),
        ("absent", "", "No matching distribution found for absent"),
    ] {
        home.run(&["add", home.file("s.py", needing("s", &[requirement], top, "pass"))]).failed(
            1,
            "invalid_skill",
            words,
        );
    }
    assert!(!home.path("owned").exists() && index.requests().iter().all(|request| request.path != "/source-1.zip"));
    assert_eq!(home.json(&["list"]), json!([]));
}

#[test]
fn a_packages_markers_are_read_for_the_guest_and_its_files_cannot_be_changed() {
    let needs = "Requires-Dist: new; python_version == '3.14' and sys_platform == 'wasi'\nRequires-Dist: absent; python_version < '3.14'\n";
    let (home, ..) = with_index(vec![wheel("marked", "1", needs, &[]), wheel("new", "1", "", &[("new.py", "")])]);
    let body = r#"
        for change in lambda: open(new.__file__, "w"), lambda: os.remove(new.__file__), lambda: os.listdir("/packages/.."):
            try:
                return change()
            except OSError:
                pass
        return "unchanged"
    "#;
    assert_eq!(home.ok(&["run", home.file("s.py", needing("s", &["marked"], "import os, new", body))]), "unchanged");
}

#[test]
fn a_package_that_needs_native_code_is_refused_by_name() {
    let native = |name: &str, module: &str, init: &str| {
        wheel(name, "1", "", &[(&format!("{name}/__init__.py"), init), (&format!("{name}/{module}.abi3.so"), "")])
    };
    let (home, ..) = with_index(vec![
        native("fast", "_core", "from . import _core"),
        native("parser", "etree", ""),
        wheel("wrapper", "1", "Requires-Dist: fast\n", &[("wrapper.py", "import fast")]),
    ]);
    for (requirement, top, body, named) in [
        ("fast", "import fast", "pass", "`fast`"),
        ("fast", "", "import fast", "`fast`"),
        ("fast", "", "pass", "`fast`"),
        ("wrapper", "import wrapper", "pass", "`fast`, which `wrapper` needs,"),
        ("parser", "", "pass", "`parser`"),
    ] {
        let added = home.run(&["add", home.file("s.py", needing("s", &[requirement], top, body))]);
        added.failed(1, "invalid_skill", &format!("the package {named} needs native code"));
    }
}

#[test]
fn a_package_loads_if_it_only_imports_what_is_missing_or_copies_a_standard_module() {
    let eager = "import bz2, random; random.Random().shuffle([1, 2, 3]); from ctypes import c_long, sizeof; BITS = 8 * sizeof(c_long)\ntry:\n    import lzma\nexcept ImportError:\n    lzma = None";
    let copier = "import importlib.util as u; s = u.find_spec('html.parser'); copy = u.module_from_spec(s); s.loader.exec_module(copy)";
    let (home, ..) = with_index(vec![wheel("odd", "1", "", &[("eager.py", eager), ("copier.py", copier)])]);
    let body = "try:\n    eager.bz2.BZ2File('x')\nexcept OSError:\n    return eager.BITS, eager.lzma, copier.copy.HTMLParser.__name__";
    assert_eq!(
        home.ok(&["run", home.file("s.py", needing("s", &["odd"], "import eager, copier", body))]),
        "(32, None, 'HTMLParser')"
    );
}

#[test]
fn what_a_package_draws_at_random_as_it_loads_differs_from_call_to_call() {
    let (home, ..) = with_index(vec![
        wheel(
            "dice",
            "1",
            "",
            &[("dice.py", "import random; own = random.Random(); fixed = random.Random(7); draw = own.random")],
        ),
        wheel("salt", "1", "", &[("salt.py", "import secrets; SALT = secrets.token_hex(); draw = lambda: SALT")]),
        wheel("luck", "1", "", &[("luck.py", "import random; LUCK = random.random(); draw = lambda: LUCK")]),
    ]);
    for name in ["dice", "salt", "luck"] {
        home.ok(&[
            "add",
            home.file(
                &format!("{name}.py"),
                needing(name, &[name], &format!("from {name} import draw"), "return draw()"),
            ),
        ]);
        assert_ne!(home.ok(&["run", name]), home.ok(&["run", name]), "{name}");
    }
    let seeded =
        needing("s", &["dice"], "import dice, random", "return dice.fixed.random() == random.Random(7).random()");
    assert_eq!(home.ok(&["run", home.file("s.py", seeded)]), "True");
}

#[test]
fn an_admin_can_restrict_what_agents_install_and_bound_how_long_it_takes() {
    let (home, index, _) = with_index(vec![wheel("good", "1", "", &[]), wheel("other", "1", "", &[])]);
    home.ok(&["list"]);
    let create = |allowed: &str, name: &str| {
        home.file("home/skillbox.toml", format!("[python]\nagent_packages = {allowed}"));
        Mcp::start(&home).text("create_skill", &json!({"name": name, "code": needing(name, &[name], "", "pass")}))
    };
    assert!(create("[]", "good").contains("agents may not install `good`"));
    assert!(create("['Good']", "other").contains("agents may not install `other`"));
    assert!(index.requests().is_empty());
    assert!(create("['Good']", "good").starts_with("Created"));

    let file = home.file("s.py", needing("s", &["other"], "", "pass"));
    home.ok(&["limits", "install_timeout=10ms"]);
    home.run(&["add", file]).failed(1, "timeout", "`install_timeout` limit of 10ms");
    home.ok(&["limits", "install_timeout=default"]);
    home.ok(&["add", file]);
}
