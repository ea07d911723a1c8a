//! Instruction skills: their version, what invoking one returns, and reading their files.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use skillbox_bundle::{Bundle, skill_md};
use skillbox_capabilities::blocking;
use skillbox_model::text::{decode, excerpt};
use skillbox_model::{
    AgentName, AuditRecord, Code, Definition, Digest, Error, Event, Kind, Outcome, PostedFile, Resource, Result,
    SKILL_MD, Version, mimetype_of, nearest, uri_of,
};
use skillbox_python::runnable_scripts;
use skillbox_registry::Entry;

use crate::catalogue::ReadySkill;
use crate::pipeline::{authorise, consent, subject_of};
use crate::running::next_run_id;
use crate::{Core, Invoker};

/// The most that the Agent Skills standard allows.
const MAX_SERVED_DESCRIPTION: usize = 1023;
const MAX_SERVED_COMPATIBILITY: usize = 499;

/// An instruction skill as clients with their own support for skills take it.
#[derive(Debug, Clone)]
pub struct Manifest {
    /// As the standard spells it.
    pub name: String,
    pub header: Map<String, Value>,
    /// Its SKILL.md, and then the others.
    pub files: Vec<Resource>,
}

/// A folder inside it that is a skill with guards of its own is taken out of the bundle.
pub(crate) fn load(bundle: &mut Bundle) -> Result<Version> {
    let definition = skill_md::parse(&String::from_utf8_lossy(&bundle.code), &bundle.folder)?.definition;
    let mut version = Version::new(Kind::Instructions, Digest::of(&bundle.code), definition);
    let nested: Vec<_> = bundle.files.iter().filter_map(|(path, bytes)| nested_skill(path, bytes)).collect();
    for (folder, definition) in nested {
        let is_open = |one: &Definition| {
            !one.requires_user_approval && one.agents.is_empty() && !one.starts_disabled && one.invocable.by_model
        };
        if let Some(definition) = definition.filter(is_open) {
            version.nested.insert(folder, definition.name);
        } else {
            bundle.files.retain(|(path, _)| !path.starts_with(&folder));
            bundle.left_out.push(format!("`{folder}`: it is a skill of its own, and not open to all"));
        }
    }
    let scripts = runnable_scripts(&bundle.files);
    let resource = |(path, bytes): &(String, Vec<u8>)| Resource {
        is_script: scripts.contains(path.as_str()),
        ..resource_of(path, bytes)
    };
    version.resources = bundle.files.iter().map(resource).collect();
    Ok(version)
}

/// Its folder with a final slash, and its definition. One that cannot be read might have been meant to be guarded.
fn nested_skill(path: &str, bytes: &[u8]) -> Option<(String, Option<Definition>)> {
    let (folder, _) = path.rsplit_once('/').filter(|(_, file)| file.eq_ignore_ascii_case(SKILL_MD))?;
    let text = String::from_utf8(Bundle::of_text(Kind::Instructions, &decode(bytes)?).code).ok()?;
    match skill_md::parse(&text, folder.rsplit('/').next()?) {
        Ok(parsed) => Some((format!("{folder}/"), Some(parsed.definition))),
        Err(_) => (text.contains("approval") || text.contains("\nagents:")).then(|| (format!("{folder}/"), None)),
    }
}

fn resource_of(path: &str, bytes: &[u8]) -> Resource {
    let (digest, mimetype) = (Digest::of(bytes), mimetype_of(path, bytes).to_owned());
    Resource { path: path.to_owned(), digest, size: bytes.len() as u64, mimetype, is_script: false }
}

/// The body is returned as it is: it is never cut, and never evaluated.
pub(crate) async fn invoke(core: &Arc<Core>, skill: &Arc<ReadySkill>, agent: &AgentName) -> Result<Outcome> {
    let (name, resources) = (skill.name.as_str(), resources(core, &skill.entry, agent).await?);
    let listed = resources
        .iter()
        .map(|file| json!({"name": file.path, "uri": uri_of(name, &file.path), "mimetype": file.mimetype}));
    let mut output = json!({"name": name, "label": skill.entry.label(), "body": body(core, skill).await?, "resources": listed.collect::<Vec<_>>()});
    let scripts: Vec<_> = resources.iter().filter(|file| file.is_script).map(|file| &file.path).collect();
    if !scripts.is_empty() {
        output["scripts"] = json!({"run_with": "run_skill_script", "paths": scripts});
    }
    let output = output.to_string();
    let mut outcome = Outcome::of(Ok(String::new()));
    outcome.usage.output_chars = output.chars().count() as u64;
    Ok(Outcome { result: Ok(output), ..outcome })
}

pub(crate) async fn manifest(core: &Arc<Core>, skill: &Arc<ReadySkill>, agent: &AgentName) -> Result<Manifest> {
    check_kind(skill)?;
    authorise(skill, Invoker::Program)?;
    let (header, text) = served(core, skill).await?;
    let files = [resource_of(SKILL_MD, text.as_bytes())]
        .into_iter()
        .chain(resources(core, &skill.entry, agent).await?)
        .collect();
    Ok(Manifest { name: skill.name.as_str().replace('_', "-"), header, files })
}

/// Reading the SKILL.md is guarded as invoking is. The other files are open for a while after one consent.
pub(crate) async fn read(
    core: &Arc<Core>,
    skill: &Arc<ReadySkill>,
    agent: &AgentName,
    path: &str,
    by: Invoker,
) -> Result<PostedFile> {
    check_kind(skill)?;
    let is_skill_md = path.eq_ignore_ascii_case(SKILL_MD);
    authorise(skill, if is_skill_md { by } else { Invoker::Program })?;
    let resource =
        if is_skill_md { None } else { Some(find(skill, &resources(core, &skill.entry, agent).await?, path)?.clone()) };
    if skill.entry.requires_approval() {
        let (registry, ready, reader) = (core.registry.clone(), skill.clone(), agent.clone());
        if is_skill_md || !blocking(move || registry.has_used_consent(&ready.entry, &reader)).await? {
            consent(core, skill, agent, subject_of(&json!({}))).await?;
        }
    }
    let (filename, data) = match resource {
        None => (SKILL_MD.to_owned(), served(core, skill).await?.1.into_bytes()),
        Some(Resource { path, digest, .. }) => (path, blob(core, digest).await?),
    };
    core.store
        .audit
        .append(&AuditRecord { detail: Some(filename.clone()), ..skill.record(Event::Read, next_run_id(), agent) })?;
    Ok(PostedFile { filename, caption: String::new(), data })
}

/// Instructions that were written on a system which ignores letter case often get it wrong.
pub(crate) fn find<'a>(skill: &ReadySkill, resources: &'a [Resource], path: &str) -> Result<&'a Resource> {
    let wanted = path.trim_start_matches("./").to_lowercase();
    resources.iter().find(|file| file.path.to_lowercase() == wanted).ok_or_else(|| {
        let hint = nearest(path, resources.iter().map(|file| file.path.as_str()))
            .map_or_else(|| "`invoke_skill` lists its files.".to_owned(), |near| format!("Did you mean `{near}`?"));
        Error::new(Code::NotFound, format!("`{}` has no file `{}`", skill.name, excerpt(path, 200)), hint)
    })
}

/// A skill's folder can hold other skills. Their files are shown only if the agent could have them for the asking.
pub(crate) async fn resources(core: &Arc<Core>, entry: &Entry, agent: &AgentName) -> Result<Vec<Resource>> {
    let (mut resources, nested) = (entry.version.resources.clone(), entry.version.nested.clone());
    if nested.is_empty() {
        return Ok(resources);
    }
    let (registry, agent) = (core.registry.clone(), agent.clone());
    blocking(move || {
        for (folder, name) in nested {
            let is_open = |inner: Entry| {
                let is_in_scope = inner.skill.scope.is_empty() || inner.skill.scope.contains(&agent);
                is_in_scope && inner.skill.enabled && !inner.requires_approval()
            };
            if !registry.get_even_if_removed(name.as_str())?.is_none_or(is_open) {
                resources.retain(|file| !file.path.starts_with(&folder));
            }
        }
        Ok(resources)
    })
    .await
}

pub(crate) fn check_kind(skill: &ReadySkill) -> Result<()> {
    if skill.entry.version.kind == Kind::Instructions {
        return Ok(());
    }
    Err(Error::new(
        Code::NotFound,
        format!("`{}` is a program, and has no files", skill.name),
        "Run it with `invoke_skill`.",
    ))
}

async fn body<'a>(core: &Arc<Core>, skill: &'a ReadySkill) -> Result<&'a str> {
    let read = || async { String::from_utf8(blob(core, skill.entry.version.code).await?).map_err(Error::storage) };
    Ok(skill_md::split(skill.code.skill_md.get_or_try_init(read).await?)?.1)
}

/// The header and the whole SKILL.md in the form that strict clients verify, however the original was written.
async fn served(core: &Arc<Core>, skill: &ReadySkill) -> Result<(Map<String, Value>, String)> {
    let definition = &skill.entry.version.definition;
    let mut header = Map::from_iter([("name".to_owned(), Value::Null)]);
    header.extend(definition.header.clone());
    header["name"] = skill.name.as_str().replace('_', "-").into();
    header["description"] = excerpt(&definition.description, MAX_SERVED_DESCRIPTION).into();
    conform(&mut header);
    // Who else sees it is not this agent's business.
    header.shift_remove("agents");
    if let Some(use_when) =
        skill.entry.use_when().filter(|use_when| header.get("when_to_use").is_none_or(|own| own != use_when))
    {
        header.insert("when_to_use".to_owned(), use_when.into());
    }
    for (key, is_set, value) in [
        ("disable-model-invocation", !definition.invocable.by_model, true),
        ("user-invocable", !definition.invocable.by_user, false),
    ] {
        header.extend(is_set.then(|| (key.to_owned(), value.into())));
    }
    let text = skill_md::render(&header, body(core, skill).await?);
    Ok((header, text))
}

/// The standard has only text under these keys, and for one skill that breaks it a strict client lists none.
fn conform(header: &mut Map<String, Value>) {
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    header.retain(|key, value| match (key.as_str(), value) {
        ("metadata", Value::Object(metadata)) => {
            metadata.values_mut().for_each(|value| *value = as_text(value).into());
            true
        }
        ("metadata", _) | ("compatibility", Value::Null) => false,
        ("compatibility", value) => {
            *value = excerpt(&as_text(value), MAX_SERVED_COMPATIBILITY).into();
            value != ""
        }
        _ => true,
    });
}

async fn blob(core: &Arc<Core>, digest: Digest) -> Result<Vec<u8>> {
    let core = core.clone();
    blocking(move || core.store.blobs.get(&digest)).await
}
