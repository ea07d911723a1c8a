//! Routing the calls that reach beyond the run to their capabilities.

use std::sync::Arc;

use serde::Serialize;
use skillbox_capabilities::channels::{self, Sender};
use skillbox_capabilities::corpus::Owner;
use skillbox_capabilities::schedules::{Schedules, Writer, object};
use skillbox_capabilities::{Fault, Guard, Reach, blocking, browser, history, knowledge, replies, shell, web};
use skillbox_model::{Browse, Call, Error, Limit, Post, PostedFile, Reply, Result};

use super::Passage;
use crate::run::Run;
use crate::world::Setup;

impl Passage<'_> {
    pub(super) async fn host_aliases(&self) -> Result<Reply> {
        let core = &self.gate.run.core;
        let hint = core.store.generation_hint();
        let (setup, held) = (core.setup_as_of(hint).await?, self.gate.permissions_as_of(hint).await?);
        Ok(Reply::Names(shell::aliases(&setup.services, &held)))
    }

    /// Whatever comes back, and from wherever, has every secret masked before the guest sees it.
    pub(super) async fn reach_outside(&self, call: Call) -> Result<Reply, Fault> {
        // Moves the run to the workers, so that connections belong to threads which are always there.
        tokio::task::yield_now().await;
        let setup = self.gate.run.core.setup().await?;
        let mut answer = self.route(call, &setup).await;
        match &mut answer {
            Ok(Reply::Text(text) | Reply::OptionalText(Some(text))) => setup.vault.mask(text),
            Err(Fault::Failed(error)) => setup.vault.mask(&mut error.message),
            // Responses and commands' output are masked as they are read, before they are cut or reshaped.
            _ => {}
        }
        answer
    }

    async fn route(&self, call: Call, setup: &Arc<Setup>) -> Result<Reply, Fault> {
        let (core, Setup { services, vault }) = (&self.gate.run.core, &**setup);
        let (world, settings) = (&core.world, &core.settings);
        Ok(match call {
            Call::Http(request) => Reply::Http(core.network()?.fetch(self, vault, request.into()).await?.response),
            Call::FetchUrl { url } => Reply::Text(web::fetch_url(core.network()?, self, vault, url).await?),
            Call::Probe(probe) => Reply::Text(web::probe(core.network()?, self, vault, probe).await?),
            Call::WebSearch { query, limit } => {
                Reply::Text(web::search(core.network()?, self, &settings.search, &query, limit).await?)
            }
            Call::Browse(browse) => Reply::Text(self.browse(browse, setup).await?),
            Call::RunOnHost { alias, command } => {
                Reply::Command(world.shells.run(self, services, vault, &alias, &command).await?)
            }
            Call::ReadFile(range) => {
                Reply::Text(core.files()?.read(self, &world.shells, services, vault, range).await?)
            }
            Call::Post { channel: Some(id), post } => self.post(id, post, setup).await?,
            Call::ManageMemory(request) => Reply::Text(self.manage_memory(request).await?),
            Call::SearchAudit(query) => as_json(&self.search_audit(query).await?)?,
            Call::ListTasks { id } => as_json(&self.list_tasks(id).await?)?,
            Call::ListSkills => as_json(&self.list_skills().await?)?,
            stored => self.use_the_store(stored, setup.clone()).await?,
        })
    }

    /// Knowledge, history and schedules, all as the calling agent.
    async fn use_the_store(&self, call: Call, setup: Arc<Setup>) -> Result<Reply, Fault> {
        let changes = matches!(
            call,
            Call::IngestDocument { .. }
                | Call::CreateSchedule { .. }
                | Call::UpdateSchedule { .. }
                | Call::DeleteSchedule { .. }
        );
        self.before(if changes { Reach::Changes } else { Reach::Looks }, self.name.to_owned()).await?;
        let (run, held) = (self.gate.run.clone(), self.permissions().await?);
        blocking(move || {
            let Run { core, agent, limits, skill, .. } = &*run;
            let (world, owner) = (&core.world, Owner::Agent(agent.clone()));
            let (name, digest) = (skill.name.clone(), skill.code.version);
            let writer =
                Writer { id: skill.id.unwrap_or_default(), owner: skill.entry.skill.owner.clone(), name, digest };
            let schedules = Schedules { store: &core.store, agent, by: Some((writer, &held)), limits };
            Ok(match call {
                Call::SearchKnowledge { query, limit } => {
                    as_json(&knowledge::search(&world.knowledge, &owner, &query, limit)?)?
                }
                Call::ListKnowledge => as_json(&knowledge::sources(&world.knowledge, &owner)?)?,
                Call::IngestDocument { mut content, source } => {
                    run.config.mask(&mut content);
                    Reply::Count(
                        knowledge::ingest(&world.knowledge, &setup.vault, &owner, &source, content, limits)?
                            .try_into()
                            .unwrap_or(u32::MAX),
                    )
                }
                Call::SearchHistory { query, limit } => {
                    as_json(&history::search(&world.history, &setup.vault, &owner, &query, limit)?)?
                }
                Call::CreateSchedule { description, action, channel_id, options } => {
                    as_json(&schedules.create_from_call(&description, &action, &channel_id, &options)?)?
                }
                Call::ListSchedules => as_json(&schedules.list()?)?,
                Call::UpdateSchedule { id, changes } => Reply::OptionalText(
                    schedules.update(&id, &object(&changes)?)?.map(|shown| serde_json::json!(shown).to_string()),
                ),
                Call::DeleteSchedule { id } => Reply::Flag(schedules.delete(&id)?),
                other => return Err(Error::internal(format!("`{}` has no route", other.name())).into()),
            })
        })
        .await
    }

    async fn post(&self, id: String, mut post: Post, setup: &Setup) -> Result<Reply, Fault> {
        let run = &self.gate.run;
        replies::check(&post, self.limits())?;
        let text = match &mut post {
            Post::Message(text) => {
                run.config.mask(text);
                text.clone()
            }
            Post::File(file) => {
                run.config.mask_file(file);
                format!("[{}] {}", file.filename, file.caption)
            }
        };
        let sender = Sender { skill: run.skill.name.as_str(), agent: run.agent.as_str() };
        channels::post(run.core.network()?, self, &id, channels::find(&setup.services, &id)?, &sender, &post).await?;
        Arc::clone(run).add_to_history(id, vec![text]).await?;
        Ok(Reply::Done)
    }

    async fn browse(&self, browse: Browse, setup: &Setup) -> Result<String, Fault> {
        let core = &self.gate.run.core;
        let taken = browser::browse(&core.settings.browser, core.network()?, self, &setup.vault, browse).await?;
        if let Some(data) = taken.png {
            self.spend(Limit::Files)?;
            self.reply(Post::File(PostedFile { filename: "screenshot.png".to_owned(), caption: String::new(), data }))?;
        }
        Ok(taken.text)
    }
}

fn as_json(value: &impl Serialize) -> Result<Reply> {
    serde_json::to_string(value).map(Reply::Text).map_err(Error::internal)
}
