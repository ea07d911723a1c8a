use skillbox_model::Result;
use skillbox_runtime::{Dependent, Node};

use crate::terminal;

/// Show which skills call which, and in which versions
#[derive(clap::Args)]
pub struct Tree {
    /// A skill's name [default: every skill that requires others]
    name: Option<String>,
    /// Show the skills that need this one instead
    #[arg(long, short, requires = "name")]
    invert: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Tree {
    pub fn run(self) -> Result<()> {
        let admin = super::admin()?;
        if let Some(name) = self.name.as_ref().filter(|_| self.invert) {
            let dependents = admin.dependents(name)?;
            let rows = dependents.iter().map(|one| [describe_dependent(one)]);
            return terminal::listing(self.json, &dependents, ["NEEDED BY"], rows, "No skill needs it.");
        }
        let roots = admin.tree(self.name.as_deref())?;
        if self.json {
            return terminal::json(&roots);
        }
        if roots.is_empty() {
            terminal::note("No skill requires another.");
        }
        roots.iter().try_for_each(|root| draw(root, "", ""))
    }
}

/// `first` goes before its own line, and `rest` before those beneath it.
fn draw(node: &Node, first: &str, rest: &str) -> Result<()> {
    let notes = [
        node.range.as_ref().map(|range| format!("for {range}")),
        node.active.as_ref().map(|active| format!("{active} is active")),
        (node.version.is_some() && !node.enabled).then(|| "disabled".to_owned()),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
    terminal::line(format!("{first}{} {}{notes}", node.name, node.version.as_deref().unwrap_or("is missing")))?;
    for (place, child) in node.requires.iter().enumerate() {
        let (branch, trunk) =
            if place + 1 == node.requires.len() { ("└── ", "    ") } else { ("├── ", "│   ") };
        draw(child, &format!("{rest}{branch}"), &format!("{rest}{trunk}"))?;
    }
    Ok(())
}

pub(super) fn describe_dependent(Dependent { name, still_calls, .. }: &Dependent) -> String {
    still_calls.as_ref().map_or_else(|| name.clone(), |version| format!("{name} (at {version})"))
}
