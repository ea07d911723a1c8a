//! Posting to Discord, and to plain webhooks.

use std::time::Duration;

use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};
use skillbox_model::text::{excerpt, one_line};
use skillbox_model::{Channel, ChannelKind, Code, Error, Post, PostedFile, Services};

use crate::network::{Network, read_body};
use crate::web::service_request;
use crate::{Fault, Guard, Reach};

/// Discord's limit on a message. It counts characters; counting UTF-16 units is on the safe side.
const DISCORD_MESSAGE_UNITS: usize = 2000;
const MAX_TRIES: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_mins(1);

/// Who a post is from.
pub struct Sender<'a> {
    pub skill: &'a str,
    pub agent: &'a str,
}

pub fn find<'a>(services: &'a Services, id: &str) -> Result<&'a Channel, Error> {
    services.channels.get(id).ok_or_else(|| {
        let hint = format!("An admin can add it with `skillbox channel add {id} --discord URL`.");
        Error::new(Code::Unavailable, format!("there is no channel `{id}`"), hint)
    })
}

/// Returns once the service has accepted all of the post.
pub async fn post(
    network: &Network,
    guard: &dyn Guard,
    id: &str,
    channel: &Channel,
    sender: &Sender<'_>,
    post: &Post,
) -> Result<(), Fault> {
    let (text, mut file) = match post {
        Post::Message(text) if text.trim().is_empty() => {
            return Err(Error::invalid_input("the message is empty", "Say something.").into());
        }
        Post::Message(text) => (text, None),
        Post::File(file) => (&file.caption, Some(file)),
    };
    let payloads = match channel.kind {
        ChannelKind::Discord => {
            pieces(text).map(|piece| json!({"content": piece, "allowed_mentions": {"parse": []}})).collect()
        }
        ChannelKind::Webhook => {
            vec![json!({"text": without_pings(text), "skill": sender.skill, "agent": sender.agent})]
        }
    };
    guard.before(Reach::Changes, format!("post to channel {id}")).await?;
    let mut pause = Duration::ZERO;
    for (posted, payload) in payloads.iter().enumerate() {
        tokio::time::sleep(pause).await;
        pause = deliver(network, guard, channel, payload, file.take()).await.map_err(|fault| match fault {
            Fault::Failed(error) if posted > 0 => error
                .about(format_args!("channel `{id}`, after {posted} of {} parts had been posted", payloads.len()))
                .into(),
            Fault::Failed(error) => error.about(format_args!("channel `{id}`")).into(),
            needs @ Fault::Needs(_) => needs,
        })?;
    }
    Ok(())
}

/// Returns how long the service wants to be left alone afterwards.
async fn deliver(
    network: &Network,
    guard: &dyn Guard,
    channel: &Channel,
    payload: &Value,
    file: Option<&PostedFile>,
) -> Result<Duration, Fault> {
    let mut tries = 0;
    loop {
        let response = network.send_to_service(request(channel, payload, file)?).await?;
        let status = response.status();
        let number = |name| response.headers().get(name)?.to_str().ok()?.parse::<f64>().ok();
        let (retry_after, reset_after) = (number("retry-after"), number("x-ratelimit-reset-after"));
        let is_spent = number("x-ratelimit-remaining").is_some_and(|left| left < 1.0);
        let answer: Value = serde_json::from_slice(&read_body(response, guard.limits()).await?).unwrap_or_default();
        let wait = |seconds: Option<f64>| Duration::try_from_secs_f64(seconds.unwrap_or(1.0)).unwrap_or(Duration::MAX);
        if status.is_success() {
            return Ok(if is_spent { wait(reset_after).min(LONGEST_WAIT) } else { Duration::ZERO });
        }

        // Only a 429 says for certain that nothing was posted, so nothing else is tried again.
        tries += 1;
        // Old versions of Discord's API give the body's figure in milliseconds; the header is then the smaller.
        let pause = wait([answer["retry_after"].as_f64(), retry_after].into_iter().flatten().reduce(f64::min));
        if status != 429 || tries == MAX_TRIES || pause > LONGEST_WAIT {
            let hint = match status.as_u16() {
                413 => "Send a smaller file.",
                429 | 500.. => "Try again later.",
                _ => "An admin can check the channel's URL, and set it again with `skillbox channel add`.",
            };
            // Another service's error text might quote the URL.
            let reason =
                answer["message"].as_str().filter(|_| channel.kind == ChannelKind::Discord).unwrap_or_default();
            return Err(Error::new(
                Code::Unreachable,
                one_line(&format!("it answered {status} {}", excerpt(reason, 200))),
                hint,
            )
            .into());
        }
        tokio::time::sleep(pause).await;
    }
}

fn request(channel: &Channel, payload: &Value, file: Option<&PostedFile>) -> Result<reqwest::Request, Error> {
    let mut url = channel.url.clone();
    if channel.kind == ChannelKind::Discord {
        // Without this, Discord reports success for a message that it does not keep.
        url.query_pairs_mut().append_pair("wait", "true");
    }
    let mut request = service_request(reqwest::Method::POST, url)?;
    let (content_type, body) = match file {
        None => ("application/json".to_owned(), payload.to_string().into()),
        Some(file) => {
            // A slow link takes minutes. The run's own limit still holds.
            *request.timeout_mut() = None;
            let part = Part::bytes(file.data.clone()).file_name(file.filename.clone()).mime_str(file.mimetype());
            let form = Form::new()
                .percent_encode_noop()
                .text("payload_json", payload.to_string())
                .part("files[0]", part.map_err(Error::internal)?);
            (format!("multipart/form-data; boundary={}", form.boundary()), form_bytes(form)?)
        }
    };
    request.headers_mut().insert("content-type", content_type.try_into().map_err(Error::internal)?);
    *request.body_mut() = Some(body.into());
    Ok(request)
}

/// The whole form at once, so that the request has a length. Its parts are all in memory.
fn form_bytes(form: Form) -> Result<Vec<u8>, Error> {
    use futures_util::{FutureExt, TryStreamExt};
    let joined = form.into_stream().map_ok(Vec::from).try_concat().now_or_never();
    joined.and_then(Result::ok).ok_or_else(|| Error::internal("a form could not be written"))
}

/// `text` in parts that Discord takes, cut at a line's end where there is one. Never no parts.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let (mut parts, mut rest) = (Vec::new(), text);
    loop {
        let mut units = 0;
        let overflows = |(_, c): &(usize, char)| {
            units += c.len_utf16();
            units > DISCORD_MESSAGE_UNITS
        };
        let Some((limit, _)) = rest.char_indices().find(overflows) else { break };
        let (part, after) =
            rest.split_at(rest[..limit].rfind('\n').filter(|end| *end > limit / 2).map_or(limit, |end| end + 1));
        parts.push(part);
        rest = after;
    }
    parts.push(rest);
    parts
        .into_iter()
        .filter(|part| text.is_empty() || !part.trim().is_empty())
        .chain((!text.is_empty() && text.trim().is_empty()).then_some(""))
}

/// Slack and its like have no switch for this, so a zero-width space breaks each mention.
fn without_pings(text: &str) -> String {
    let (mut safe, mut previous) = (String::with_capacity(text.len()), ' ');
    for c in text.chars() {
        if previous == '<' && matches!(c, '!' | '@') {
            safe.push('\u{200b}');
        }
        safe.push(c);
        if c == '@' && !previous.is_ascii_alphanumeric() {
            safe.push('\u{200b}');
        }
        previous = c;
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_split_without_losing_anything() {
        for text in ["🙂".repeat(2500), "line of text\n".repeat(400), "x".repeat(2000), String::new()] {
            let parts: Vec<_> = pieces(&text).collect();
            assert_eq!(parts.concat(), text);
            assert!(!parts.is_empty() && parts.iter().all(|part| part.encode_utf16().count() <= 2000));
        }
        assert!(pieces(&"line of text\n".repeat(400)).all(|part| part.ends_with('\n')));
    }

    #[test]
    fn mentions_are_broken_and_addresses_are_not() {
        assert_eq!(
            without_pings("@all <!here> <@U1> a@example.com").replace('\u{200b}', "|"),
            "@|all <|!here> <|@|U1> a@example.com"
        );
    }
}
