//! Where a runtime keeps things.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use skillbox_model::{Code, Error, Result};
use skillbox_store::DatabaseAddress;

#[derive(Debug, Clone)]
pub struct Options {
    /// Skills, their memory and the audit log.
    pub home: PathBuf,
    /// Whatever can be rebuilt. Homes may share it.
    pub cache: PathBuf,
    /// The program that compiles skills: `skillbox` of this same version, or any program that
    /// calls [`crate::compiler_main`] when its first argument is [`crate::COMPILER_ARGUMENT`].
    pub compiler: PathBuf,
    /// With this, the home holds only settings and what can be rebuilt.
    pub database: Option<DatabaseAddress>,
}

impl Options {
    /// `SKILLBOX_HOME` and `SKILLBOX_CACHE`, or else the platform's directories, with the
    /// `skillbox` on the `PATH` as the compiler. The database is `SKILLBOX_DATABASE_URL`, with `SKILLBOX_DATABASE_KEY`.
    pub fn from_env() -> Result<Self> {
        let platform = etcetera::base_strategy::choose_native_strategy().ok();
        let text = |name| std::env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
        let address = DatabaseAddress { url: text("SKILLBOX_DATABASE_URL"), key: text("SKILLBOX_DATABASE_KEY") };
        Ok(Self {
            database: Some(address).filter(|address| !address.url.is_empty()),
            home: directory("SKILLBOX_HOME", platform.as_ref().map(BaseStrategy::data_dir))?,
            cache: directory("SKILLBOX_CACHE", platform.as_ref().map(BaseStrategy::cache_dir))?,
            compiler: "skillbox".into(),
        })
    }
}

fn directory(variable: &str, platform: Option<PathBuf>) -> Result<PathBuf> {
    let unusable =
        |problem: String| Error::new(Code::InvalidConfig, problem, format!("Set {variable} to a full path."));
    let Some(chosen) = std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from) else {
        return platform
            .map(|base| base.join("skillbox"))
            .ok_or_else(|| unusable("this user has no home directory".to_owned()));
    };
    // MCP clients pass their JSON settings on without a shell, so nothing has expanded the `~`.
    match (chosen.strip_prefix("~"), etcetera::home_dir()) {
        (Ok(rest), Ok(home)) => Ok(home.join(rest)),
        _ => std::path::absolute(&chosen).map_err(|cause| unusable(format!("{variable} is not usable: {cause}"))),
    }
}
