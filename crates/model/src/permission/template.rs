//! Shell commands with slots, such as `journalctl -u {unit} -n {n}`.
//!
//! A command is split into words and matched word for word. What runs is those words, quoted
//! afresh, so nothing in a slot means anything to a shell.

use std::fmt;
use std::str::FromStr;

use crate::text::is_control;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShellTemplate(Vec<String>);

impl ShellTemplate {
    /// The template that allows just this command, if it is plain words that need no shell.
    pub fn exactly(command: &str) -> Option<Self> {
        let template: Self = command.parse().ok().filter(|_| command.len() < 500 && !command.contains(is_control))?;
        template.0.iter().all(|word| slot_in(word).is_none()).then_some(template)
    }

    /// The command line to run in place of `command`, if that fits.
    pub fn fill(&self, command: &str) -> Option<String> {
        let words =
            shlex::split(command).filter(|words| words.len() == self.0.len() && !command.contains(is_control))?;
        let all_fit = self.0.iter().zip(&words).all(|(pattern, word)| fits(pattern, word));
        // A quoted `NAME=value` is no assignment to a shell, but it is to `env`.
        let launcher = self.0[0].contains('=').then_some("env");
        all_fit.then(|| shlex::try_join(launcher.into_iter().chain(words.iter().map(String::as_str))).ok())?
    }
}

fn fits(pattern: &str, word: &str) -> bool {
    let Some((before, after)) = slot_in(pattern) else { return pattern == word };
    let Some(value) = word.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)) else { return false };
    // Programs read `-x` and `+x` as options, and `@x` as "take more from the file x".
    let is_option = value.starts_with(['-', '+', '@']);
    let leaves_the_folder = word.split('/').chain(value.split('/')).any(|part| part == "..");
    !value.is_empty() && !is_option && !leaves_the_folder
}

/// What stands before and after a word's first `{name}`. Go's `{{name}}` is not a slot.
fn slot_in(word: &str) -> Option<(&str, &str)> {
    word.match_indices('{').find_map(|(start, _)| {
        let (name, after) = word[start + 1..].split_once('}')?;
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        (is_name && !word[..start].ends_with('{')).then_some((&word[..start], after))
    })
}

/// The characters of `text` that a shell would act on, as opposed to those that quoting protects.
fn unquoted(text: &str) -> String {
    let (mut bare, mut quote, mut chars) = (String::new(), None, text.chars());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None | Some('"'), '\\') => drop(chars.next()),
            (None, '\'' | '"') => quote = Some(c),
            (None, _) | (Some('"'), '$' | '`') => bare.push(c),
            _ => {}
        }
    }
    bare
}

impl FromStr for ShellTemplate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let words =
            shlex::split(text).filter(|words| !words.is_empty()).ok_or("its command is empty, or has an open quote")?;
        let bare = unquoted(text);
        if bare.contains(['|', '&', ';', '<', '>', '(', ')', '$', '`', '*', '?', '~', '#']) {
            return Err("a template is one command of plain words, with no pipe, redirection, variable or wildcard");
        }
        let slots = words.iter().filter_map(|word| slot_in(word)).collect::<Vec<_>>();
        let program = words.iter().position(|word| !word.contains('=')).ok_or("it names no program")?;
        if words[..=program].iter().any(|word| slot_in(word).is_some())
            || slots.iter().any(|(_, after)| slot_in(after).is_some())
        {
            return Err("the program cannot be a slot, and a word can have only one");
        }
        // In `awk '{print}'` or `sh -c 'echo {x}'`, a slot would be a place for code.
        if bare.split(' ').filter(|word| slot_in(word).is_some()).count() != slots.len()
            || slots.iter().any(|(before, after)| before.contains(' ') || after.contains(' '))
        {
            return Err("a slot cannot be inside quotes; for literal braces, put a space inside them");
        }
        Ok(Self(words))
    }
}

impl fmt::Display for ShellTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |text: &str| match text {
            "" => String::new(),
            text if text.chars().all(|c| c.is_alphanumeric() || "-_./:=,@+%".contains(c)) => text.to_owned(),
            text => format!("'{}'", text.replace('\'', r"'\''")),
        };
        let written = |word: &String| match slot_in(word) {
            Some((before, after)) => quote(before) + &word[before.len()..word.len() - after.len()] + &quote(after),
            None if word.is_empty() => "''".to_owned(),
            None => quote(word),
        };
        f.write_str(&self.0.iter().map(written).collect::<Vec<_>>().join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(template: &str, command: &str) -> Option<Vec<String>> {
        shlex::split(&template.parse::<ShellTemplate>().unwrap().fill(command)?)
    }

    #[test]
    fn a_slot_takes_one_word_and_no_option() {
        let template = "journalctl -u {unit} --lines={n}";
        assert_eq!(
            fill(template, "journalctl  -u 'my app' --lines=5").unwrap(),
            ["journalctl", "-u", "my app", "--lines=5"]
        );
        for command in [
            "journalctl -u a --lines=5; reboot",
            "journalctl -u a --lines=5\nreboot",
            "journalctl -u --vacuum-size=0 --lines=5",
            "journalctl -u '-f' --lines=5",
            "journalctl -u @args --lines=5",
            "journalctl -u '' --lines=5",
            "journalctl -u a -n 5",
            "journalctl -u 'a --lines=5",
        ] {
            assert_eq!(fill(template, command), None, "{command}");
        }
    }

    #[test]
    fn shell_syntax_in_a_slot_is_quoted() {
        let template: ShellTemplate = "echo {word}".parse().unwrap();
        for word in ["$(id)", "`id`", "a;id", "a|id", "a>b", "*", "~", "$HOME"] {
            assert_eq!(template.fill(&format!("echo {word}")), Some(format!("echo '{word}'")));
        }
    }

    #[test]
    fn a_slot_inside_a_path_stays_in_its_folder() {
        assert!(fill("tail /var/log/{name}", "tail /var/log/nginx/error.log").is_some());
        assert!(fill("tail /var/log/{name}", "tail /var/log/../../etc/passwd").is_none());
        assert!(fill("cat {name}.log", "cat ../a.log").is_none() && fill("x --file={name}", "x --file=../a").is_none());
    }

    #[test]
    fn templates_that_would_mislead_are_refused() {
        for text in [
            "",
            "df | head",
            "ls *.log",
            "echo \"$HOME\"",
            "{any} x",
            "A=b {any}",
            "{a}=b ls",
            "awk '{print}'",
            "sh -c 'echo {x}'",
            "cp {a}:{b}",
        ] {
            assert!(text.parse::<ShellTemplate>().is_err(), "{text}");
        }
        for text in
            ["awk '{ print $1 }' {file}", "docker ps --format '{{.Names}}'", "grep -c '' 'it'\\''s'", "a '*'{b}"]
        {
            assert_eq!(text.parse::<ShellTemplate>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_command_is_never_suggested_as_a_template_with_slots() {
        assert!(ShellTemplate::exactly("df -h /").is_some());
        assert!(ShellTemplate::exactly("sh -c {innocent}").is_none());
    }
}
