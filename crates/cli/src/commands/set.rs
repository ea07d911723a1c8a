use skillbox_model::Result;
use skillbox_server::api::SetFields;

use crate::api::perform;
use crate::terminal;

/// Change a skill's label, sequence, trigger or need for approval, for all its versions
///
/// For example: `skillbox set deploy sequence=1 approval=true 'use_when=The user asks to release'`.
/// An empty value goes back to what the skill itself says.
#[derive(clap::Args)]
pub struct Set {
    /// The skill's name
    name: String,
    /// `label`, `sequence`, `use_when` or `approval`
    #[arg(required = true, value_name = "KEY=VALUE", value_parser = super::assignment)]
    fields: Vec<(String, String)>,
}

impl Set {
    pub async fn run(self) -> Result<()> {
        let change = SetFields { name: self.name, fields: self.fields.into_iter().collect() };
        let skill = perform(change).await?.status.summary;
        let fields = [
            ("label", skill.label),
            ("sequence", skill.sequence.to_string()),
            ("use_when", skill.use_when.unwrap_or_default()),
            ("approval", skill.requires_user_approval.to_string()),
        ];
        terminal::table(fields.map(|(key, value)| [key.to_owned(), value]))
    }
}
