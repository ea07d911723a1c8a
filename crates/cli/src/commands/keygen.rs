use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;
use skillbox_model::{Code, Error, Result};
use skillbox_runtime::{NewKey, SigningKey};

use crate::{input, progress, terminal};

/// Make a minisign key for signing skills, and print its public half
///
/// Its password is read from stdin.
#[derive(clap::Args)]
pub struct Keygen {
    /// A new file for the secret key. The public key is saved beside it, with the ending .pub
    file: PathBuf,
    /// Leave the key unencrypted
    #[arg(long)]
    no_password: bool,
}

impl Keygen {
    pub async fn run(self) -> Result<()> {
        let public_path = Some(self.file.with_extension("pub")).filter(|path| *path != self.file);
        let public_path = public_path.unwrap_or_else(|| self.file.with_added_extension("pub"));
        if let Some(taken) = [&self.file, &public_path].into_iter().find(|path| path.exists()) {
            return Err(Error::new(Code::Conflict, format!("`{}` exists", taken.display()), "Name a new file."));
        }
        let password = (!self.no_password).then(new_password).transpose()?;
        let made =
            progress::showing("Making the key", tokio::task::spawn_blocking(|| SigningKey::generate(password))).await;
        let NewKey { secret_file, public_file, public } = made.map_err(Error::internal)??;
        create(&self.file, 0o600, &secret_file)?;
        create(&public_path, 0o644, &public_file)?;
        terminal::note(format!(
            "Saved {} and {}. A home trusts the key once its skillbox.toml has it under [signatures.trusted_keys]:",
            self.file.display(),
            public_path.display()
        ));
        terminal::line(public)
    }
}

fn new_password() -> Result<String> {
    let password = input::hidden("Password")?;
    if password.is_empty() {
        return Err(Error::invalid_input("the password is empty", "Give one on stdin, or say `--no-password`."));
    }
    if std::io::stdin().is_terminal() && input::hidden("Again")? != password {
        return Err(Error::invalid_input("the two passwords differ", "Try again."));
    }
    Ok(password)
}

fn create(path: &Path, mode: u32, text: &str) -> Result<()> {
    let file = fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()))
        .map_err(|cause| Error::invalid_input(cause.to_string(), "Name a new file, in a folder that you can write to."))
}
