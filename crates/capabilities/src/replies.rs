//! Messages and files for the caller, held until the run ends.

use skillbox_model::text::is_control;
use skillbox_model::{Code, Error, Limit, Limits, PostedFile, Result};

const MAX_FILENAME_BYTES: usize = 255;

#[derive(Default)]
pub struct Replies {
    pub messages: Vec<String>,
    pub files: Vec<PostedFile>,
}

impl Replies {
    pub fn post_message(&mut self, text: String, limits: &Limits) -> Result<()> {
        check_size("the message", text.len(), Limit::MessageSize, limits)?;
        self.messages.push(text);
        Ok(())
    }

    pub fn post_file(&mut self, file: PostedFile, limits: &Limits) -> Result<()> {
        check_size("the file", file.data.len(), Limit::FileSize, limits)?;
        check_size("the caption", file.caption.len(), Limit::MessageSize, limits)?;
        // Callers save files under these names, so none may lead elsewhere or hide, as `.bashrc` would.
        let name = &file.filename;
        if name.is_empty()
            || name.len() > MAX_FILENAME_BYTES
            || name.starts_with('.')
            || name.contains(|c| c == '/' || c == '\\' || is_control(c))
        {
            return Err(Error::new(
                Code::InvalidInput,
                "the file's name is not a plain name",
                "Use a name like `report.csv`: up to 255 bytes, with no folder, leading dot or control character.",
            ));
        }
        self.files.push(file);
        Ok(())
    }
}

fn check_size(what: &str, size: usize, limit: Limit, limits: &Limits) -> Result<()> {
    if size > limits.size(limit) { Err(limits.exceeded(limit, format!("{what} is larger than"))) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(filename: &str, size: usize) -> PostedFile {
        PostedFile { filename: filename.to_owned(), caption: String::new(), data: vec![0; size] }
    }

    #[test]
    fn a_reply_may_be_as_large_as_its_limit_and_no_larger() {
        let limits = Limits::default().with(Limit::FileSize, 3).with(Limit::MessageSize, 3);
        let mut replies = Replies::default();
        replies.post_file(file("résumé 2.pdf", 3), &limits).unwrap();
        replies.post_message("abc".to_owned(), &limits).unwrap();
        assert_eq!(replies.post_file(file("a", 4), &limits).unwrap_err().code, Code::QuotaExceeded);
        assert_eq!(replies.post_message("abcd".to_owned(), &limits).unwrap_err().code, Code::QuotaExceeded);
        assert_eq!((replies.files.len(), replies.messages.len()), (1, 1));
    }

    #[test]
    fn a_file_name_cannot_lead_anywhere() {
        for name in ["", "..", ".bashrc", "../a", "/etc/a", "a\\b", "a\x1b[0m", "a\nb"] {
            let refused = Replies::default().post_file(file(name, 0), &Limits::default());
            assert_eq!(refused.unwrap_err().code, Code::InvalidInput, "{name:?}");
        }
    }
}
