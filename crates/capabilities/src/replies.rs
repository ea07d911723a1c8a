//! Messages and files for the caller, held until the run ends.

use skillbox_model::text::is_control;
use skillbox_model::{Error, Limit, Limits, Post, PostedFile, Result};

const MAX_FILENAME_BYTES: usize = 255;

#[derive(Default)]
pub struct Replies {
    pub messages: Vec<String>,
    pub files: Vec<PostedFile>,
}

impl Replies {
    pub fn add(&mut self, post: Post) {
        match post {
            Post::Message(text) => self.messages.push(text),
            Post::File(file) => self.files.push(file),
        }
    }
}

/// Checks a post, wherever it is going.
pub fn check(post: &Post, limits: &Limits) -> Result<()> {
    let file = match post {
        Post::Message(text) => return check_size("the message", text.len(), Limit::MessageSize, limits),
        Post::File(file) => file,
    };
    check_size("the file", file.data.len(), Limit::FileSize, limits)?;
    check_size("the caption", file.caption.len(), Limit::MessageSize, limits)?;
    if !is_plain_name(&file.filename) {
        return Err(Error::invalid_input(
            "the name of the file to send is not a plain name",
            "Use one like `report.csv`: up to 255 bytes, with no folder, leading dot, quote or control character.",
        ));
    }
    Ok(())
}

/// Callers save files under these names, so none may lead elsewhere or hide, as `.bashrc` would.
pub fn is_plain_name(name: &str) -> bool {
    (1..=MAX_FILENAME_BYTES).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|c| matches!(c, '/' | '\\' | '"') || is_control(c))
}

fn check_size(what: &str, size: usize, limit: Limit, limits: &Limits) -> Result<()> {
    if size > limits.size(limit) { Err(limits.exceeded(limit, format!("{what} is larger than"))) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use skillbox_model::Code;

    use super::*;

    fn file(filename: &str, size: usize) -> Post {
        Post::File(PostedFile { filename: filename.to_owned(), caption: String::new(), data: vec![0; size] })
    }

    #[test]
    fn a_reply_may_be_as_large_as_its_limit_and_no_larger() {
        let limits = Limits::default().with(Limit::FileSize, 3).with(Limit::MessageSize, 3);
        let posts =
            [file("résumé 2.pdf", 3), Post::Message("abc".to_owned()), file("a", 4), Post::Message("abcd".to_owned())];
        let codes = posts.map(|post| check(&post, &limits).err().map(|error| error.code));
        assert_eq!(codes, [None, None, Some(Code::QuotaExceeded), Some(Code::QuotaExceeded)]);
    }

    #[test]
    fn a_file_name_cannot_lead_anywhere() {
        for name in ["", "..", ".bashrc", "../a", "/etc/a", "a\\b", "a\x1b[0m", "a\nb"] {
            assert_eq!(check(&file(name, 0), &Limits::default()).unwrap_err().code, Code::InvalidInput, "{name:?}");
        }
    }
}
