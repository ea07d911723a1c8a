//! The files that no skill may read, whatever folders it holds, and that are never bundled with one.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::{Code, Error, Result};

/// Matched in any letter case. A pattern that starts with `/` is anchored; the others match at any
/// depth. All that lies beneath a match is denied with it.
const CREDENTIALS: &str = "
    .env* *.env *.env.* credentials credentials.{json,toml,yml,yaml,db}* *[._-]credentials.json*
    .credentials* secrets.{json,toml,yml,yaml}* token.json client_secret*.json *service[_-]account*.json
    .ssh id_{rsa,dsa,ecdsa,ed25519}* ssh_host_*_key *.{key,pem,p12,pfx,jks,keystore,ppk,kdbx,keytab}
    etc/{shadow,gshadow,master.passwd,security/opasswd}* {shadow,gshadow}.bak etc/ssl/private etc/wireguard etc/sudoers*
    .kube kubeconfig* etc/kubernetes/*.conf k3s.yaml .aws .azure .config/{gcloud,gh,rclone} .docker/config.json*
    .gnupg .password-store .local/share/keyrings Library/Keychains .vault-token *.tfstate* *.tfvars .terraformrc
    .netrc .git-credentials .git/config .npmrc .pypirc .pgpass .my.cnf .htpasswd wp-config.php* .*_history
    .claude.json* .mcp.json .codex/auth.json
    {.local/share,.cache}/skillbox Library/{Application?Support,Caches}/skillbox {registry,state}.redb skillbox.toml
";
/// On a host, these often hold credentials too. Among a skill's own files they are ordinary.
const ON_HOSTS: &str = "config.{yml,yaml}* /proc /sys /dev run/secrets";

pub struct Denylist(GlobSet);

impl Denylist {
    pub fn for_hosts(more: &[String]) -> Result<Self> {
        Self::with(ON_HOSTS.split_whitespace().chain(more.iter().map(String::as_str)))
    }

    pub fn for_bundles() -> Self {
        Self::with(std::iter::empty()).expect("the built-in patterns are valid")
    }

    fn with<'a>(more: impl Iterator<Item = &'a str>) -> Result<Self> {
        let invalid = |cause: globset::Error| {
            Error::new(
                Code::InvalidConfig,
                cause.to_string(),
                "`deny` under [files] in skillbox.toml lists patterns like `*.sqlite` or `/srv/private`.",
            )
        };
        let mut set = GlobSetBuilder::new();
        for pattern in CREDENTIALS.split_whitespace().chain(more) {
            // A home folder differs from host to host, so `~/` is any folder.
            let pattern = pattern.trim_start_matches("~/").trim_end_matches('/').to_lowercase();
            let anchored = if pattern.starts_with('/') { pattern } else { format!("**/{pattern}") };
            set.add(GlobBuilder::new(&anchored).literal_separator(true).build().map_err(invalid)?);
        }
        set.build().map(Self).map_err(invalid)
    }

    pub fn has(&self, path: &Path) -> bool {
        Path::new(&path.to_string_lossy().to_lowercase()).ancestors().any(|part| self.0.is_match(part))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credential_files_and_their_relatives_are_denied() {
        let list = Denylist::for_hosts(&["*.SQLite".to_owned(), "/srv/private/".to_owned()]).unwrap();
        let denied = "/a/.env /a/.envrc /a/.env_prod /a/prod.env /a/.env.d/x /a/config.yml /a/CONFIG.YAML /a/config.yml.bak /etc/shadow \
            /etc/shadow- /etc/gshadow /mnt/etc/shadow /h/.ssh/known_hosts /a/id_ed25519_sk /etc/ssh/ssh_host_rsa_key /a/credentials.json \
            /h/.aws/credentials /h/.kube/config /proc/self/environ /h/.local/share/skillbox/audit.jsonl /a/b.sqlite /srv/private/a/b";
        for path in denied.split(' ') {
            assert!(list.has(Path::new(path)), "{path}");
        }
        for path in "/var/log/syslog /etc/os-release /etc/ssh/sshd_config /a/environment.md /a/proc/x /home/dev/a /srv/private2 /a/keys.txt".split(' ') {
            assert!(!list.has(Path::new(path)), "{path}");
        }
    }
}
