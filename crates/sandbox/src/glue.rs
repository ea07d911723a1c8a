//! The WIT's imports, each turned into a [`Call`] for the host and back. No decision is made here.

use skillbox_model::{self as model, Call, Code, FileRange, Post, PostedFile, Reply};
use wasmtime::Engine;
use wasmtime::component::{HasSelf, Linker};

use crate::Host;
use crate::instance::InstanceState;

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "skill",
        imports: { default: async | trappable },
        exports: { default: async },
    });
}

pub(crate) use bindings::SkillPre;
use bindings::skillbox::skill::{
    channels, config, files, history, hosts, http, knowledge, log, memory, reply, schedule, skills, tools, types,
};

pub(crate) const WIT_PACKAGE: &str = "skillbox:skill/";
pub(crate) const WIT_VERSION: semver::Version = semver::Version::new(0, 1, 0);

/// The outer error stops the guest. The inner one is told to it.
type Answer<T> = wasmtime::Result<Result<T, types::Error>>;

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<InstanceState>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    bindings::Skill::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    Ok(linker)
}

/// As with [`Answer`], the outer error stops the guest.
pub(crate) async fn pass(host: Option<&dyn Host>, call: Call) -> wasmtime::Result<model::Result<Reply>> {
    let Some(host) = host else {
        let message = format!("the skill called `{}`, which it may do only in `execute`", call.name());
        return Err(model::Error::new(Code::InvalidSkill, message, "Move that call into `execute`.").into());
    };
    match host.call(call).await {
        // The host cannot go on. A guest that swallowed this would give a wrong answer.
        Err(error) if matches!(error.code, Code::Storage | Code::Internal | Code::Conflict) => Err(error.into()),
        answer => Ok(answer),
    }
}

async fn ask<T: FromReply>(host: Option<&dyn Host>, call: Call) -> Answer<T> {
    let name = call.name();
    let mismatch = || model::Error::internal(format!("`{name}` got the wrong kind of reply"));
    Ok(match pass(host, call).await? {
        Ok(reply) => Ok(T::from_reply(reply).ok_or_else(mismatch)?),
        Err(error) => {
            Err(types::Error { code: error.code.to_string(), message: error.message, hint: Some(error.hint) })
        }
    })
}

trait FromReply: Sized {
    fn from_reply(reply: Reply) -> Option<Self>;
}

macro_rules! from_reply {
    ($($type:ty: $reply:pat => $value:expr;)*) => {$(
        impl FromReply for $type {
            fn from_reply(reply: Reply) -> Option<Self> {
                if let $reply = reply { Some($value) } else { None }
            }
        }
    )*};
}

from_reply! {
    (): Reply::Done => ();
    bool: Reply::Flag(flag) => flag;
    u32: Reply::Count(count) => count;
    String: Reply::Text(text) => text;
    Option<String>: Reply::OptionalText(text) => text;
    Vec<String>: Reply::Names(names) => names;
    http::Response: Reply::Http(model::HttpResponse { status, url, headers, body }) => Self { status, url, headers, body };
    hosts::CommandOutput: Reply::Command(model::CommandOutput { exit_code, stdout, stderr }) => Self { exit_code, stdout, stderr };
}

/// Implements WIT interfaces whose functions each make one call.
macro_rules! imports {
    ($($interface:ident { $(fn $function:ident($($argument:ident: $type:ty),*) -> $reply:ty = $call:expr;)* })*) => {$(
        impl $interface::Host for InstanceState {$(
            async fn $function(&mut self, $($argument: $type),*) -> Answer<$reply> {
                ask(self.host.as_deref(), $call).await
            }
        )*}
    )*};
}

imports! {
    types {}
    log {
        fn write(message: String) -> () = Call::Log { message };
    }
    config {
        fn get(key: String) -> Option<String> = Call::GetConfig { key };
        fn get_all() -> String = Call::GetAllConfig;
    }
    memory {
        fn remember(key: String, value: String) -> () = Call::Remember { key, value };
        fn recall(key: String) -> Option<String> = Call::Recall { key };
        fn forget(key: String) -> bool = Call::Forget { key };
        fn keys() -> Vec<String> = Call::MemoryKeys;
    }
    reply {
        fn post_message(text: String) -> () = Call::Post { channel: None, post: Post::Message(text) };
        fn post_file(data: Vec<u8>, filename: String, caption: String) -> () =
            Call::Post { channel: None, post: Post::File(PostedFile { filename, caption, data }) };
    }
    channels {
        fn post_message(channel: String, text: String) -> () =
            Call::Post { channel: Some(channel), post: Post::Message(text) };
        fn post_file(channel: String, data: Vec<u8>, filename: String, caption: String) -> () =
            Call::Post { channel: Some(channel), post: Post::File(PostedFile { filename, caption, data }) };
    }
    hosts {
        fn aliases() -> Vec<String> = Call::HostAliases;
        fn run(alias: String, command: String) -> hosts::CommandOutput = Call::RunOnHost { alias, command };
    }
    files {
        fn read(host: String, path: String, start_line: u64, lines: u32, raw: bool) -> String =
            Call::ReadFile(FileRange { host, path, start_line, lines, raw });
    }
    tools {
        fn execute(name: String, input: String) -> String = Call::ExecuteTool { name, input };
    }
    skills {
        fn invoke(name: String, input: String) -> String = Call::InvokeSkill { name, input };
    }
    knowledge {
        fn search(query: String, limit: u32) -> String = Call::SearchKnowledge { query, limit };
        fn ingest(content: String, source: String) -> u32 = Call::IngestDocument { content, source };
    }
    history {
        fn search(query: String, limit: u32) -> String = Call::SearchHistory { query, limit };
    }
    schedule {
        fn create(description: String, action: String, channel_id: String, options: String) -> String =
            Call::CreateSchedule { description, action, channel_id, options };
        fn all() -> String = Call::ListSchedules;
        fn update(id: String, changes: String) -> Option<String> = Call::UpdateSchedule { id, changes };
        fn delete(id: String) -> bool = Call::DeleteSchedule { id };
    }
}

/// Every request gets an answer, which costs the host more than the request cost the guest.
const MAX_REQUESTS_AT_ONCE: usize = 1000;

impl http::Host for InstanceState {
    async fn send(&mut self, request: http::Request) -> Answer<http::Response> {
        ask(self.host.as_deref(), request.into()).await
    }

    async fn send_all(
        &mut self,
        requests: Vec<http::Request>,
    ) -> wasmtime::Result<Vec<Result<http::Response, types::Error>>> {
        wasmtime::ensure!(
            requests.len() <= MAX_REQUESTS_AT_ONCE,
            "it sent more than {MAX_REQUESTS_AT_ONCE} requests at once"
        );
        let host = self.host.as_deref();
        futures_util::future::try_join_all(requests.into_iter().map(|request| ask(host, request.into()))).await
    }
}

impl From<http::Request> for Call {
    fn from(http::Request { method, url, headers, body, timeout_ms }: http::Request) -> Self {
        Self::Http(model::HttpRequest { method, url, headers, body, timeout_ms, ..Default::default() })
    }
}
