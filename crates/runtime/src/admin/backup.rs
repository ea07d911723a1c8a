//! Moving a whole home.

use std::path::{Path, PathBuf};

use skillbox_model::{AuditRecord, Error, Event, Result};

use crate::{Admin, Effect, settings};

impl Admin {
    /// Writes all that cannot be rebuilt to one private file, secrets included. Servers may go on running.
    pub fn back_up(&self, path: &Path) -> Result<()> {
        let (home, path) = (&self.core.options.home, std::path::absolute(path).map_err(Error::storage)?);
        let is_in_home = |dir: &Path| Some(dir.canonicalize().ok()?.starts_with(home.canonicalize().ok()?));
        if path.parent().and_then(is_in_home) == Some(true) {
            return Err(Error::invalid_input("a backup cannot be kept in the home", "Name a file somewhere else."));
        }
        let certificates =
            self.core.settings.http.ca_certificates.iter().filter_map(|file| file.strip_prefix(home).ok());
        let is_own = |file: &&Path| !file.iter().any(|part| part == "..") && home.join(file).is_file();
        let files: Vec<_> = certificates.chain([settings::FILE.as_ref()]).filter(is_own).map(Path::to_owned).collect();
        self.core.store.back_up(&path, &files)?;
        self.check_every_file().map_err(|error| error.about("the backup was saved, but is not whole"))
    }

    fn check_every_file(&self) -> Result<()> {
        let check =
            |entry| self.check_files(&entry).map_err(|error| error.about(format!("`{}`", entry.skill.address())));
        self.registry.list()?.into_iter().try_for_each(check)
    }

    /// Fills an unused home from a backup. Returns the settings files that the home already had, which are kept.
    pub fn restore(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let kept = self.core.store.restore(path).map_err(|error| error.about(path.display()))?;
        let detail = Some(format!("restored from {}", path.display()));
        self.core.record(&self.registry, AuditRecord { detail, ..AuditRecord::now(Event::Data) }, Effect::Changed)?;
        self.check_every_file().map(|()| kept).map_err(|error| error.about("the backup was restored, but is not whole"))
    }
}
