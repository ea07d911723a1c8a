//! Markdown for the console, as elements and text, so that the page never parses HTML.

use hyper::Method;
use pulldown_cmark::{Event, Options, Parser, Tag};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::{Error, Result};
use skillbox_runtime::Role;

use super::{Caller, Operation, Route};

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Piece {
    /// The name of an element.
    Open(String),
    /// An `a` element, with an http or https address.
    Link(String),
    Text(String),
    Close,
}

/// Turn markdown into elements and text. HTML stays text, a header is left out, and images are not loaded.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PreviewMarkdown {
    pub text: String,
}

impl Operation for PreviewMarkdown {
    const ROUTE: Route = Route::new(Method::POST, "/markdown", Role::Admin);
    type Output = Vec<Piece>;

    async fn perform(self, _: &Caller) -> Result<Self::Output> {
        tokio::task::spawn_blocking(move || pieces(&self.text)).await.map_err(Error::internal)
    }
}

fn pieces(markdown: &str) -> Vec<Piece> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let (open, mut pieces) = (|name: &str| Piece::Open(name.to_owned()), Vec::new());
    for event in Parser::new_ext(markdown.trim_start_matches('\u{feff}'), options) {
        match event {
            Event::Start(Tag::Link { dest_url: url, .. })
                if url.starts_with("https://") || url.starts_with("http://") =>
            {
                pieces.push(Piece::Link(url.into_string()));
            }
            Event::Start(Tag::Heading { level, .. }) => pieces.push(Piece::Open(level.to_string())),
            Event::Start(tag) => pieces.push(open(element(&tag))),
            Event::End(_) => pieces.push(Piece::Close),
            Event::Code(text) => pieces.extend([open("code"), Piece::Text(text.into_string()), Piece::Close]),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                pieces.push(Piece::Text(text.into_string()));
            }
            Event::HardBreak => pieces.extend([open("br"), Piece::Close]),
            Event::Rule => pieces.extend([open("hr"), Piece::Close]),
            _ => pieces.push(Piece::Text(" ".to_owned())),
        }
    }
    pieces
}

fn element(tag: &Tag) -> &'static str {
    match tag {
        Tag::Paragraph => "p",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::List(Some(_)) => "ol",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        Tag::Link { .. } | Tag::Image { .. } => "u",
        Tag::MetadataBlock(_) => "template",
        _ => "span",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_web_addresses_become_links_and_html_stays_text() {
        let all =
            pieces("[a](javascript:alert(1)) [b](https://example.com) <img src=x> ![c](https://example.com/c.png)");
        let links: Vec<_> = all.iter().filter(|piece| matches!(piece, Piece::Link(_))).collect();
        assert_eq!(links, [&Piece::Link("https://example.com".to_owned())]);
        assert!(all.contains(&Piece::Text("<img src=x>".to_owned())));
    }
}
