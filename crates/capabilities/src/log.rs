//! A run's log: what the skill logs and what it prints, in order, up to a cap.

use skillbox_model::{Limit, Limits, Result};

#[derive(Default)]
pub struct Log {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Log {
    /// Adds `message` as a line of its own. Fails with `quota_exceeded` if not all of it fits.
    pub fn write(&mut self, message: &str, limits: &Limits) -> Result<()> {
        if self.bytes.last().is_some_and(|last| *last != b'\n') {
            self.print(b"\n", limits);
        }
        self.print(message.as_bytes(), limits);
        self.print(b"\n", limits);
        if self.is_cut { Err(limits.exceeded(Limit::LogSize, "the log has reached")) } else { Ok(()) }
    }

    /// Adds raw stdout or stderr. This never fails, because `println!` panics when it does.
    pub fn print(&mut self, bytes: &[u8], limits: &Limits) {
        let room = limits.size(Limit::LogSize).saturating_sub(self.bytes.len());
        self.is_cut |= bytes.len() > room;
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    pub fn finish(self) -> String {
        let text = String::from_utf8_lossy(&self.bytes);
        if self.is_cut { format!("{text}\n... [log truncated at {} bytes]\n", self.bytes.len()) } else { text.into() }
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
        assert_eq!(log.finish(), "printed\nlogged\n");
    }

    #[test]
    fn a_full_log_keeps_its_start_and_says_so() {
        let (mut log, limits) = (Log::default(), Limits::default().with(Limit::LogSize, 4));
        log.print(b"abcdef", &limits);
        assert_eq!(log.write("more", &limits).unwrap_err().code, Code::QuotaExceeded);
        assert_eq!(log.finish(), "abcd\n... [log truncated at 4 bytes]\n");
    }
}
