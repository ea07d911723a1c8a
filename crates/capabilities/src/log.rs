//! A run's log: what the skill logs and what it prints, in order, up to a cap.

use skillbox_model::{Limit, Limits, Result};

/// Kept beyond a cap until the end, so that a secret which straddles it is masked whole.
pub(crate) const MARGIN_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Log {
    bytes: Vec<u8>,
}

impl Log {
    /// Adds `message` as a line of its own. Fails with `quota_exceeded` if not all of it fits.
    pub fn write(&mut self, message: &str, limits: &Limits) -> Result<()> {
        if self.bytes.last().is_some_and(|last| *last != b'\n') {
            self.print(b"\n", limits);
        }
        self.print(message.as_bytes(), limits);
        self.print(b"\n", limits);
        if self.is_over(limits) { Err(limits.exceeded(Limit::LogSize, "the log has reached")) } else { Ok(()) }
    }

    /// Adds raw stdout or stderr. This never fails, because `println!` panics when it does.
    pub fn print(&mut self, bytes: &[u8], limits: &Limits) {
        let room = (limits.size(Limit::LogSize) + MARGIN_BYTES).saturating_sub(self.bytes.len());
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    pub fn finish(self, limits: &Limits, mask: impl FnOnce(&mut String)) -> String {
        let (mut text, cap) = (String::from_utf8_lossy(&self.bytes).into_owned(), limits.size(Limit::LogSize));
        mask(&mut text);
        if self.is_over(limits) {
            return format!("{}\n... [log truncated at {cap} bytes]\n", &text[..text.floor_char_boundary(cap)]);
        }
        text
    }

    /// All that was printed, unless some did not fit.
    pub fn into_bytes(self, limits: &Limits) -> Option<Vec<u8>> {
        (!self.is_over(limits)).then_some(self.bytes)
    }

    fn is_over(&self, limits: &Limits) -> bool {
        self.bytes.len() > limits.size(Limit::LogSize)
    }
}

#[cfg(test)]
mod tests {
    use skillbox_model::Code;

    use super::*;

    #[test]
    fn a_logged_message_starts_a_line() {
        let (mut log, limits) = (Log::default(), Limits::default());
        log.print(b"printed", &limits);
        log.write("logged", &limits).unwrap();
        assert_eq!(log.finish(&limits, |_| {}), "printed\nlogged\n");
    }

    #[test]
    fn a_full_log_is_masked_then_cut_and_says_so() {
        let (mut log, limits) = (Log::default(), Limits::default().with(Limit::LogSize, 4));
        log.print(b"abcdef", &limits);
        assert_eq!(log.write("more", &limits).unwrap_err().code, Code::QuotaExceeded);
        let mask = |text: &mut String| *text = text.replace("cdef", "****");
        assert_eq!(log.finish(&limits, mask), "ab**\n... [log truncated at 4 bytes]\n");
    }
}
