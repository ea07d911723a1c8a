//! Python skills, and what they need from outside: the guest's tools, real wheels and the official MCP client.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::guests::in_repository;
use super::{Home, Output, SCRATCH};

/// Runs `work` unless it has been done for these files as they are now. It is the tests' only use of a package index.
pub fn once(name: &str, inputs: &[PathBuf], work: impl FnOnce(&Path)) -> PathBuf {
    let dir = Path::new(SCRATCH).join(name);
    // Some test runners start a process for each test.
    let lock = std::fs::File::create(dir.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let (stamp, wanted) =
        (dir.with_extension("done"), inputs.iter().flat_map(|file| std::fs::read(file).unwrap()).collect::<Vec<_>>());
    if !dir.exists() || std::fs::read(&stamp).ok().as_ref() != Some(&wanted) {
        work(&dir);
        std::fs::write(stamp, wanted).unwrap();
    }
    dir
}

/// A Python that has the official MCP client.
pub fn with_sdk() -> PathBuf {
    let (home, requirements) = (Home::new(), in_repository("tests/clients/requirements.txt"));
    let install = |dir: &Path| {
        Output::of(home.program("python3").args(["-m", "venv", "--clear"]).arg(dir)).succeeded();
        Output::of(home.program(dir.join("bin/pip")).args(["install", "--quiet", "-r"]).arg(&requirements)).succeeded();
    };
    once("mcp-sdk", std::slice::from_ref(&requirements), install).join("bin/python")
}

static WHEELS: LazyLock<PathBuf> = LazyLock::new(|| {
    let lists = ["crates/python/tools/requirements.txt", "tests/python/packages.txt"].map(in_repository);
    once("wheels", &lists, |dir| {
        let for_the_guest =
            ["--python-version=3.14", "--platform=manylinux2014_x86_64", "--platform=manylinux_2_28_x86_64"];
        for (list, target) in lists.iter().zip([&[][..], &for_the_guest]) {
            let home = Home::new();
            let mut pip = home.program("python3");
            pip.args(["-m", "pip", "download", "--quiet", "--only-binary=:all:", "--dest"]).arg(dir).args(target);
            Output::of(pip.arg("-r").arg(list)).succeeded();
        }
    })
});

impl Home {
    /// Has pip take everything from a local folder.
    pub fn offline(mut self) -> Self {
        self.environment = vec![("PIP_NO_INDEX", "1".to_owned()), ("PIP_FIND_LINKS", WHEELS.display().to_string())];
        self
    }

    /// A home whose cache holds the Python guest.
    pub fn for_python() -> Self {
        static BUILT: LazyLock<String> = LazyLock::new(|| Home::new().offline().ok(&["setup", "python"]));
        LazyLock::force(&BUILT);
        Self::new().offline()
    }

    /// Adds the skill `name`, whose `execute` has this body.
    #[track_caller]
    pub fn add_python(&self, name: &str, body: &str) {
        self.ok(&["add", self.file(&format!("{name}.py"), skill(name, &json!({}), "", body))]);
    }

    /// The outcome of such a body, run once as a file with these permissions.
    pub fn try_python(&self, body: &str, permissions: &[&str]) -> Value {
        let grants = permissions.iter().flat_map(|permission| ["--grant", permission]);
        self.json(
            &["run", self.file("trial.py", skill("trial", &json!({}), "", body))]
                .into_iter()
                .chain(grants)
                .collect::<Vec<_>>(),
        )
    }

    #[track_caller]
    pub fn python_says(&self, body: &str, permissions: &[&str]) -> String {
        output_of(&self.try_python(body, permissions))
    }
}

#[track_caller]
pub fn output_of(outcome: &Value) -> String {
    outcome["output"].as_str().unwrap_or_else(|| panic!("{outcome:#}")).to_owned()
}

/// A skill's source. The body's first line is line 4, after one line of `top`. It loses its common indentation.
pub fn skill(name: &str, more: &Value, top: &str, body: &str) -> String {
    let mut definition = json!({"name": name, "description": "A test", "input_schema": {"type": "object"}});
    definition.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let definition = definition.to_string().replace(":true", ":True").replace(":false", ":False");
    let lines: Vec<_> = body.lines().filter(|line| !line.trim().is_empty()).collect();
    let margin = lines.iter().map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
    let body = lines.iter().flat_map(|line| ["    ", &line[margin..], "\n"]).collect::<String>();
    format!("SKILL_DEFINITION = {definition}\n{top}\nasync def execute(inp, context):\n{body}")
}

/// A pure wheel's name and bytes. `metadata` is further lines of its METADATA.
pub fn wheel(name: &str, version: &str, metadata: &str, files: &[(&str, &str)]) -> (String, Vec<u8>) {
    let info = format!("{name}-{version}.dist-info");
    let own = [
        (format!("{info}/METADATA"), format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}")),
        (format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".to_owned()),
        (format!("{info}/RECORD"), String::new()),
    ];
    let files: Vec<_> =
        own.iter().map(|(path, text)| (path.as_str(), text.as_str())).chain(files.iter().copied()).collect();
    (format!("{name}-{version}-py3-none-any.whl"), zipped(&files))
}

pub fn zipped(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (path, text) in files {
        archive.start_file(*path, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
