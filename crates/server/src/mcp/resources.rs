//! Instruction skills as `skill://` resources, and for clients that support Skills over MCP.

use std::collections::BTreeMap;
use std::sync::Arc;

use rmcp::model::{
    DIRECTORY_MIME_TYPE, GetSkillResult, ListResourceTemplatesResult, ListResourcesResult, ListSkillsResult,
    ReadResourceDirectoryResult, ReadResourceResponse, ReadResourceResult, Resource, ResourceTemplate, Skill,
    SkillResource, SkillResources,
};
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, Kind, Result, SKILL_MD, parse_uri, uri_of};
use skillbox_runtime::{Found, Invoker, Manifest, SkillSummary};

use super::asking::Caller;
use super::listings::protocol_page;
use super::{McpServer, content};

/// All that a client must accept of one skill. One entry beyond it could cost the client the whole list.
const MAX_FILES: usize = 512;
const MAX_BYTES: u64 = 16 << 20;

pub(super) fn templates() -> ListResourceTemplatesResult {
    let template =
        ResourceTemplate::new("skill://{name}/{+path}", "skill-file").with_description("One of a skill's files");
    ListResourceTemplatesResult::with_all_items(vec![template])
}

impl McpServer {
    pub(super) async fn instruction_skills(&self, by: Invoker) -> Result<Found> {
        Ok(self.session.available("", by).await?.only(|skill| skill.kind == Kind::Instructions))
    }

    /// Each skill's SKILL.md. Its other files are in its manifest.
    pub(super) async fn resources(&self, cursor: Option<String>) -> Result<ListResourcesResult> {
        let skills = self.instruction_skills(Invoker::Model).await?;
        let (skills, next_cursor) = protocol_page(&skills, cursor, 200).await?;
        let resource = |skill: &Arc<SkillSummary>| {
            let resource =
                Resource::new(uri_of(&skill.name, SKILL_MD), skill.name.replace('_', "-")).with_title(&skill.label);
            resource.with_description(excerpt(&skill.description, 1023)).with_mime_type("text/markdown")
        };
        let mut result = ListResourcesResult::with_all_items(skills.iter().map(resource).collect());
        result.next_cursor = next_cursor;
        Ok(result)
    }

    pub(super) async fn resource(&self, uri: &str, caller: &Caller<'_>) -> Result<ReadResourceResponse> {
        let file = self.with_consent(caller, parse_uri(uri)?.0, || self.session.read(uri, Invoker::Program)).await?;
        Ok(file.respond(|file| ReadResourceResult::new(vec![content::contents(&file, uri.to_owned())])))
    }

    pub(super) async fn native_skills(&self, cursor: Option<String>) -> Result<ListSkillsResult> {
        let all = self.instruction_skills(Invoker::Program).await?;
        let ((page, next_cursor), mut skills) = (protocol_page(&all, cursor, 100).await?, Vec::new());
        for skill in page {
            // One that has just been removed, or is damaged, does not cost the client the others.
            let fits = |manifest: &Manifest| {
                manifest.files.len() <= MAX_FILES
                    && manifest.files.iter().map(|file| file.size).sum::<u64>() <= MAX_BYTES
            };
            skills.extend(
                self.session.manifest(&skill.name).await.ok().filter(fits).and_then(|manifest| entry(manifest).ok()),
            );
        }
        let mut result = ListSkillsResult::with_all_items(skills);
        result.next_cursor = next_cursor;
        Ok(result)
    }

    pub(super) async fn native_skill(&self, uri: &str) -> Result<GetSkillResult> {
        let skill = entry(self.session.manifest(parse_uri(uri)?.0).await?)?;
        if skill.uri != uri {
            return Err(Error::new(
                Code::NotFound,
                format!("`{}` is not a skill's URI", excerpt(uri, 200)),
                format!("Use {}.", skill.uri),
            ));
        }
        Ok(GetSkillResult::new(skill))
    }

    pub(super) async fn directory(&self, uri: &str) -> Result<ReadResourceDirectoryResult> {
        let (name, path) = parse_uri(uri)?;
        let folder = if path.is_empty() { path } else { format!("{}/", path.trim_end_matches('/')) };
        let mut children = BTreeMap::new();
        for file in self.session.manifest(name).await?.files {
            let Some(inside) = file.path.strip_prefix(&folder) else { continue };
            let child = inside.split('/').next().unwrap_or(inside);
            let resource = Resource::new(uri_of(name, &format!("{folder}{child}")), child);
            let described = if child == inside {
                resource.with_mime_type(&file.mimetype).with_size(file.size)
            } else {
                resource.with_mime_type(DIRECTORY_MIME_TYPE)
            };
            children.insert(child.to_owned(), described);
        }
        if children.is_empty() {
            return Err(Error::new(
                Code::NotFound,
                format!("`{}` is not a folder", excerpt(uri, 200)),
                format!("Start from {}.", uri_of(name, "")),
            ));
        }
        Ok(ReadResourceDirectoryResult::with_all_items(children.into_values().collect()))
    }
}

fn entry(Manifest { name, header, files }: Manifest) -> Result<Skill> {
    let files =
        files.iter().map(|file| SkillResource::new(uri_of(&name, &file.path), file.digest.to_string(), file.size));
    let header = serde_json::from_value(header.into()).map_err(Error::internal)?;
    let skill = Skill::new(uri_of(&name, SKILL_MD), header, SkillResources::Files(files.collect()));
    skill.validate().map(|()| skill).map_err(Error::internal)
}
