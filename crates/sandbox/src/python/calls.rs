//! The Python guest's calls, of which several may be under way. They end with their instance.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use skillbox_model::text::excerpt;
use skillbox_model::{self as model, Call, Error, Limit, Reply};

use super::bindings::skillbox::python::calls::{Answer, Host};
use crate::glue;
use crate::instance::InstanceState;

/// The guest keeps itself below this, by making further calls wait.
const MAX_UNDER_WAY: usize = 64;

#[derive(Default)]
pub(crate) struct CallsUnderWay(Vec<UnderWay>);

struct UnderWay {
    id: u32,
    bytes: usize,
    work: BoxFuture<'static, wasmtime::Result<model::Result<Reply>>>,
}

impl CallsUnderWay {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<wasmtime::Result<Vec<Answer>>> {
        let mut answers = Vec::new();
        self.0.retain_mut(|call| {
            call.work.poll_unpin(context).map(|ended| answers.push(answer(call.id, ended))).is_pending()
        });
        if answers.is_empty() { Poll::Pending } else { Poll::Ready(answers.into_iter().collect()) }
    }
}

impl Host for InstanceState {
    async fn start(&mut self, id: u32, call: String, data: Vec<u8>) -> wasmtime::Result<Option<Answer>> {
        let bytes = call.len() + data.len();
        wasmtime::ensure!(self.calls.0.len() < MAX_UNDER_WAY, "it started more than {MAX_UNDER_WAY} calls at once");
        if self.calls.0.iter().map(|call| call.bytes).sum::<usize>() + bytes > self.limits().size(Limit::Memory) {
            return Err(self.limits().exceeded(Limit::Memory, "the calls under way hold more than").into());
        }
        let call = match serde_json::from_str::<Call>(&call) {
            Ok(call) => call.with_data(data),
            Err(cause) => return answer(id, Ok(Err(bad_argument(&cause)))).map(Some),
        };
        let host = self.host.clone();
        let mut work = async move { glue::pass(host.as_deref(), call).await }.boxed();
        if let Poll::Ready(ended) = poll_fn(|context| Poll::Ready(work.poll_unpin(context))).await {
            return answer(id, ended).map(Some);
        }
        self.calls.0.push(UnderWay { id, bytes, work });
        Ok(None)
    }

    async fn wait(&mut self, timeout_ns: Option<u64>) -> wasmtime::Result<Vec<Answer>> {
        let answers = poll_fn(|context| self.calls.poll(context));
        match timeout_ns {
            None => answers.await,
            // Even an expired timer waits for tokio's next tick.
            Some(0) => answers.now_or_never().unwrap_or(Ok(Vec::new())),
            Some(time) => tokio::time::timeout(Duration::from_nanos(time), answers).await.unwrap_or(Ok(Vec::new())),
        }
    }

    async fn now(&mut self) -> wasmtime::Result<f64> {
        Ok(self.began.elapsed().as_secs_f64())
    }

    async fn cancel(&mut self, id: u32) -> wasmtime::Result<()> {
        self.calls.0.retain(|call| call.id != id);
        Ok(())
    }
}

fn answer(id: u32, ended: wasmtime::Result<model::Result<Reply>>) -> wasmtime::Result<Answer> {
    Ok(match ended? {
        Ok(reply) => {
            let json = serde_json::to_string(&reply)?;
            (id, true, json, if let Reply::Http(response) = reply { response.body } else { Vec::new() })
        }
        Err(error) => (id, false, serde_json::to_string(&error)?, Vec::new()),
    })
}

fn bad_argument(cause: &serde_json::Error) -> Error {
    // The place is one in JSON that the skill's author never sees.
    let text = cause.to_string();
    let problem = text.rsplit_once(" at line ").map_or(text.as_str(), |(problem, _)| problem);
    Error::invalid_input(format!("an argument is wrong: {}", excerpt(problem, 200)), "Check the method's signature.")
}
