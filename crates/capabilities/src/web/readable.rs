//! HTML as text for a model, with headings, lists and links marked as in Markdown.
//!
//! It works on the stream of tags and builds no tree. A tree of a hostile page takes gigabytes,
//! where this takes the size of its output and stops once that is enough.

use std::cell::RefCell;

use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer, TokenizerOpts};
use url::Url;

const PIECE_BYTES: usize = 8192;
const MAX_LINK_BYTES: usize = 300;

/// At least `enough` bytes of the page's text, if it has them. It also stops when `go_on` says so.
pub(super) fn readable(html: &str, address: Option<Url>, enough: usize, go_on: impl Fn() -> bool) -> String {
    let tokenizer = Tokenizer::new(Sink(RefCell::new(Page { address, ..Page::default() })), TokenizerOpts::default());
    let (queue, mut rest) = (BufferQueue::default(), html);
    while !rest.is_empty() && tokenizer.sink.0.borrow().text.len() < enough && go_on() {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        queue.push_back(piece.into());
        let _ = tokenizer.feed(&queue);
    }
    tokenizer.end();
    tokenizer.sink.0.into_inner().text
}

struct Sink(RefCell<Page>);

impl TokenSink for Sink {
    type Handle = ();

    fn process_token(&self, token: Token, _: u64) -> TokenSinkResult<()> {
        match token {
            Token::CharacterTokens(text) => self.0.borrow_mut().write(&text),
            Token::TagToken(tag) => return self.0.borrow_mut().tag(&tag),
            _ => {}
        }
        TokenSinkResult::Continue
    }
}

/// What parts the next text from the last, from the least to the most.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    None,
    Space,
    Cell,
    Line,
    Paragraph,
}

/// Gaps and marks wait for some text, so that empty elements leave nothing behind.
#[derive(Default)]
struct Page {
    address: Option<Url>,
    text: String,
    gap: Gap,
    mark: String,
    /// The open link's target, and whether its text has begun.
    link: Option<(String, bool)>,
    hidden_depth: usize,
    is_preformatted: bool,
}

impl Page {
    fn write(&mut self, text: &str) {
        for c in text.chars().take(if self.hidden_depth == 0 { usize::MAX } else { 0 }) {
            if c.is_whitespace() && !self.is_preformatted {
                self.gap = self.gap.max(Gap::Space);
                continue;
            }
            let gap = ["", " ", " | ", "\n", "\n\n"][std::mem::take(&mut self.gap) as usize];
            self.text += if self.text.is_empty() { "" } else { gap };
            self.text += &std::mem::take(&mut self.mark);
            if let Some((_, has_begun @ false)) = &mut self.link {
                *has_begun = true;
                self.text.push('[');
            }
            self.text.push(c);
        }
    }

    fn tag(&mut self, tag: &Tag) -> TokenSinkResult<()> {
        let (name, opens) = (&*tag.name, tag.kind == TagKind::StartTag);
        let attribute = |wanted: &str| {
            tag.attrs.iter().find(|attribute| &*attribute.name.local == wanted).map(|found| &*found.value)
        };
        self.gap = self.gap.max(match name {
            "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "title" | "pre" | "table" | "blockquote" | "hr" => {
                Gap::Paragraph
            }
            "br" | "div" | "li" | "ul" | "ol" | "tr" | "dt" | "dd" | "section" | "article" | "header" | "footer"
            | "nav" | "main" | "aside" | "form" | "figcaption" | "option" | "summary" => Gap::Line,
            "td" | "th" if opens => Gap::Cell,
            "button" | "img" | "textarea" => Gap::Space,
            _ => Gap::None,
        });
        match name {
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" if opens => {
                self.mark = "#".repeat(name[1..].parse().unwrap_or(1)) + " ";
            }
            "li" if opens => "- ".clone_into(&mut self.mark),
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "li" | "ul" | "ol" => self.mark.clear(),
            "pre" => self.is_preformatted = opens,
            "img" => self.write(attribute("alt").unwrap_or_default()),
            "a" => {
                if let Some((target, true)) = self.link.take() {
                    self.text.extend(["](", &target, ")"]);
                }
                let target = attribute("href")
                    .filter(|href| !href.starts_with('#'))
                    .and_then(|href| self.address.as_ref()?.join(href).ok());
                let usable = target.filter(|url| {
                    url.as_str().len() <= MAX_LINK_BYTES && matches!(url.scheme(), "http" | "https" | "mailto")
                });
                self.link = usable.map(|url| (url.into(), false));
            }
            "script" | "style" | "iframe" | "template" | "svg" if !tag.self_closing => {
                self.hidden_depth = if opens { self.hidden_depth + 1 } else { self.hidden_depth.saturating_sub(1) };
            }
            _ => {}
        }
        match name {
            _ if !opens || tag.self_closing => TokenSinkResult::Continue,
            "script" => TokenSinkResult::RawData(RawKind::ScriptData),
            "style" | "iframe" => TokenSinkResult::RawData(RawKind::Rawtext),
            "title" | "textarea" => TokenSinkResult::RawData(RawKind::Rcdata),
            _ => TokenSinkResult::Continue,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(html: &str) -> String {
        readable(html, "https://site.example/dir/".parse().ok(), 1000, || true)
    }

    #[test]
    fn structure_is_kept_and_code_is_left_out() {
        let html = "<title>A &lt;b&gt;</title><script>if (a<b) x('</p>')</script><svg><title>icon</title></svg>
            <h2>Fish &amp;\n chips</h2><ul><li><a href='../menu'> The <b>menu</b></a>, <a href='javascript:x'>new</a><li></ul>
            <table><tr><td>a<td>b<tr><td>c</table><pre>  1\n  2</pre>";
        assert_eq!(
            text(html),
            "A <b>\n\n## Fish & chips\n\n- [The menu](https://site.example/menu), new\n\na | b\nc\n\n  1\n  2"
        );
    }

    #[test]
    fn depth_costs_nothing_and_length_stops_at_enough() {
        assert_eq!(text(&("<div><b><blockquote>".repeat(50_000) + "bottom")), "bottom");
        assert!(text(&"<p>words".repeat(1_000_000)).len() < 1000 + PIECE_BYTES);
    }
}
