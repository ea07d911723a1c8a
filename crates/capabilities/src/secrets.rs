//! Putting secrets into requests, and keeping them out of everything else.

use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, MASK, Permission, Permissions, Result, Secret, Services};
use url::Url;

use crate::Fault;

const OPENING: &str = "{{secret:";
const CLOSING: &str = "}}";
const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The secrets of one home, with a search for them in the forms in which servers echo things.
#[derive(Default)]
pub struct Vault {
    secrets: BTreeMap<String, Secret>,
    search: Option<AhoCorasick>,
}

impl Vault {
    pub fn new(services: &Services) -> Result<Self> {
        Self::also_masking(services, [])
    }

    /// One that masks these further values as it does its own.
    pub fn also_masking<'a>(services: &'a Services, others: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let values = services.secrets.values().map(|secret| secret.value.as_str()).chain(others);
        let forms: Vec<String> = values.flat_map(forms).collect();
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest).ascii_case_insensitive(true);
        let search = (!forms.is_empty()).then(|| builder.build(forms)).transpose().map_err(Error::internal)?;
        Ok(Self { secrets: services.secrets.clone(), search })
    }

    pub fn has_placeholder(text: &str) -> bool {
        text.contains(OPENING)
    }

    /// Whether any secret may be sent to this URL's origin, which may therefore know one.
    pub(crate) fn is_bound_to(&self, url: &Url) -> bool {
        !self.secrets.is_empty() && {
            let origin = url.origin().ascii_serialization();
            self.secrets.values().any(|secret| secret.origins.contains(&origin))
        }
    }

    pub(crate) fn fill_header(&self, value: &str, target: &Url, held: &Permissions) -> Result<String, Fault> {
        self.fill(value, target, held, str::to_owned)
    }

    /// `written` is the guest's text for `target`. A secret can go in its path and query only.
    pub(crate) fn fill_url(&self, written: &str, target: &Url, held: &Permissions) -> Result<Url, Fault> {
        let filled = Url::parse(&self.fill(written, target, held, url_encoded)?).ok();
        let misplaced =
            || Error::invalid_input("a secret cannot go in that part of a URL", "Put it in the path or the query.");
        Ok(filled.filter(|filled| filled.origin() == target.origin()).ok_or_else(misplaced)?)
    }

    fn fill(&self, text: &str, target: &Url, held: &Permissions, encode: fn(&str) -> String) -> Result<String, Fault> {
        let mut pieces = text.split(OPENING);
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let unclosed =
                || Error::invalid_input("a secret's placeholder is not closed", "Write it as {{secret:NAME}}.");
            let (name, rest) = piece.split_once(CLOSING).ok_or_else(unclosed)?;
            filled += &encode(self.value_for(name, target, held)?);
            filled += rest;
        }
        Ok(filled)
    }

    fn value_for(&self, name: &str, target: &Url, held: &Permissions) -> Result<&str, Fault> {
        let needed: Permission = format!("secret:{}", excerpt(name, 70)).parse()?;
        if !held.covers(&needed) {
            return Err(Fault::Needs(needed));
        }
        let origin = target.origin().ascii_serialization();
        match self.secrets.get(name) {
            Some(secret) if secret.origins.contains(&origin) => Ok(&secret.value),
            // No command is offered: the guest chose this origin, and may be asking for its own.
            Some(_) => Err(Error::new(
                Code::Denied,
                format!("the secret `{name}` is not for {origin}"),
                "`skillbox secret list` shows the origins that it is bound to.",
            )
            .into()),
            None => Err(Error::new(
                Code::Unavailable,
                format!("there is no secret `{name}`"),
                format!("An admin can store it with `skillbox secret set {name} --origin ORIGIN`."),
            )
            .into()),
        }
    }

    pub(crate) fn is_in(&self, bytes: &[u8]) -> bool {
        self.search.as_ref().is_some_and(|search| search.is_match(bytes))
    }

    pub fn mask_bytes(&self, bytes: &mut Vec<u8>) {
        if let Some(search) = self.search.as_ref().filter(|_| self.is_in(bytes)) {
            *bytes = search.replace_all_bytes(bytes, &vec![MASK; search.patterns_len()]);
        }
    }

    pub fn mask(&self, text: &mut String) {
        if let Some(search) = self.search.as_ref().filter(|_| self.is_in(text.as_bytes())) {
            *text = search.replace_all(text, &vec![MASK; search.patterns_len()]);
        }
    }
}

pub(crate) fn url_encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED_IN_URLS).to_string()
}

/// A secret as it is, and as it looks inside a URL, JSON, HTML, UTF-16, hex or Base64.
fn forms(secret: &str) -> Vec<String> {
    let json = serde_json::Value::from(secret).to_string();
    let json = &json[1..json.len() - 1];
    let html = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    let in_url = url_encoded(secret);
    let mut forms = vec![
        secret.to_owned(),
        secret.replace('+', " "),
        json.to_owned(),
        json.replace('/', "\\/"),
        json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"),
        html.replace('\'', "&#39;"),
        html.replace('\'', "&#x27;"),
        html,
        in_url.replace("%2F", "/"),
        url_encoded(&in_url),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        in_url,
        hex::encode(secret),
        // UTF-16, in either byte order.
        secret.chars().map(String::from).collect::<Vec<_>>().join("\0"),
    ];
    // Inside longer Base64 it can start at any of three offsets. The characters at its ends then
    // also depend on its neighbours, and are left out.
    for offset in 0..3_usize {
        let shifted = [&vec![0; offset], secret.as_bytes()].concat();
        let own = (offset * 4).div_ceil(3)..shifted.len() * 4 / 3;
        forms.extend(
            [STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|alphabet| alphabet.encode(&shifted)[own.clone()].to_owned()),
        );
    }
    forms
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guard::tests::{holds, refusal};

    const SECRET: &str = "k3y/with+\"marks\"&more";

    fn vault() -> Vault {
        let mut services = Services::default();
        services.set_secret("key", SECRET.to_owned(), &["api.example.com".to_owned()]).unwrap();
        Vault::new(&services).unwrap()
    }

    #[test]
    fn a_secret_goes_only_to_its_origin_and_only_with_its_permission() {
        let fill = |url: &str, held| {
            vault().fill_header("Bearer {{secret:key}}", &url.parse().unwrap(), &holds(held).permissions)
        };
        assert_eq!(fill("https://api.example.com/a", &["secret:key"]), Ok(format!("Bearer {SECRET}")));
        assert_eq!(refusal(fill("https://api.example.com/a", &[])), "secret:key");
        for url in ["http://api.example.com/", "https://api.example.com:8443/", "https://api.example.com.evil.example/"]
        {
            assert_eq!(refusal(fill(url, &["secret:key"])), "denied", "{url}");
        }
    }

    #[test]
    fn in_a_url_it_is_encoded() {
        let written = "https://api.example.com/?key={{secret:key}}&q=1";
        let url = vault().fill_url(written, &written.parse().unwrap(), &holds(&["secret:key"]).permissions).unwrap();
        assert_eq!(url.query_pairs().next().unwrap().1, SECRET);
    }

    #[test]
    fn an_echo_is_masked_in_each_common_encoding() {
        let in_base64 = |before: &str| base64::engine::general_purpose::STANDARD.encode(format!("{before}{SECRET}!"));
        let echoes = [
            SECRET.to_uppercase(),
            serde_json::json!({"auth": SECRET}).to_string(),
            "k3y%2fwith%2b%22marks%22%26more".to_owned(),
            "k3y/with+&quot;marks&quot;&amp;more".to_owned(),
            SECRET.chars().flat_map(|c| [c, '\0']).collect(),
            in_base64(""),
            in_base64("a"),
            in_base64("ab"),
        ];
        for mut echo in echoes {
            vault().mask(&mut echo);
            assert!(echo.contains(MASK) && echo.len() < 24, "{echo}");
        }
    }
}
