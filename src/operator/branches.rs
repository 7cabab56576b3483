//! `ringclaw branches`.

use std::path::PathBuf;

use jiff::Timestamp;
use ringclaw::program::Outcome;
use ringclaw_bot::words::duration;
use ringclaw_proxy::Home;
use ringclaw_proxy::repository::{Branch, ChangeSize, Cleared, Clearing, prune_frozen};
use serde::Serialize;

use super::{print, print_json, print_table};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// First remove each idle clone that can be built again, and what merged sessions have left
    #[arg(long)]
    prune: bool,
    /// Also remove the work that only an ended session's clone or store has
    #[arg(long, requires = "prune")]
    force: bool,
}

#[derive(Serialize)]
struct Listed {
    branch: String,
    repository: PathBuf,
    conversation: Option<String>,
    sender: Option<String>,
    created: Timestamp,
    /// `None` if git cannot tell.
    change: Option<ChangeSize>,
    ended: bool,
    /// Whether all of its work is in the repository.
    saved: bool,
    clone: Option<PathBuf>,
    /// The bare repository that holds all that the session has saved.
    store: PathBuf,
    /// What the store has and the repository lacks, and what even the store lacks.
    only_in_store: Vec<String>,
    only_in_clone: Vec<String>,
}

pub(crate) fn run(Arguments { json, prune, force }: Arguments) -> Outcome<()> {
    let home = Home::locate()?;
    ringclaw_bot::migrate::branches(&home);
    for branch in Branch::all(&home).iter().filter(|_| prune) {
        let (name, force) = (&branch.name, force && branch.has_ended());
        let Cleared { has_removed_clone, lost } =
            branch.clear(if force { Clearing::Everything } else { Clearing::Merged })?;
        let words = match (lost.join(", "), force) {
            (lost, _) if lost.is_empty() => {
                has_removed_clone.then(|| format!("Removed the clone of {name}."))
            }
            (lost, true) => Some(format!("Removed what was left of {name}, with {lost}.")),
            (lost, false) if branch.has_ended() => Some(format!(
                "Kept what is left of {name}: removing it would lose {lost}. To do that, add --force."
            )),
            (lost, false) => Some(format!(
                "Kept the clone of {name}, whose session is open: removing it would lose {lost}."
            )),
        };
        words.filter(|_| !json).map(print).transpose()?;
    }
    prune.then(|| prune_frozen(&home, !force)).transpose()?;
    let used = Branch::all(&home).into_iter().filter(|branch| !branch.is_unused());
    let listed: Vec<_> = used.map(Listed::of).collect();
    if json {
        return Ok(print_json(&listed)?);
    } else if listed.is_empty() {
        return Ok(print("No session has a branch.")?);
    }
    let heading = ["BRANCH", "REPOSITORY", "CONVERSATION", "AGE", "CHANGE", "STATE"];
    Ok(print_table([heading.map(String::from)].into_iter().chain(listed.iter().map(Listed::row)))?)
}

impl Listed {
    fn of(branch: Branch) -> Self {
        let (only_in_store, only_in_clone) = (branch.only_in_store(), branch.only_in_clone());
        Self {
            change: branch.size(),
            ended: branch.has_ended(),
            saved: only_in_store.is_empty() && only_in_clone.is_empty(),
            store: branch.store(),
            only_in_store,
            only_in_clone,
            clone: Some(branch.checkout()).filter(|clone| clone.exists()),
            created: Timestamp::from_second(branch.created.cast_signed()).unwrap_or_default(),
            branch: branch.name,
            repository: branch.repository,
            conversation: branch.conversation,
            sender: branch.sender,
        }
    }

    fn row(&self) -> [String; 6] {
        let change = self.change.map_or("unknown".into(), |size| size.to_string());
        let mut state = String::from(if self.ended { "ended" } else { "open" });
        for (what, place) in
            [(&self.only_in_store, Some(&self.store)), (&self.only_in_clone, self.clone.as_ref())]
        {
            if let Some(place) = place.filter(|_| !what.is_empty()) {
                state += &format!("; only in {}: {}", place.display(), what.join(", "));
            }
        }
        [
            self.branch.clone(),
            self.repository.display().to_string(),
            self.conversation.clone().unwrap_or("-".into()),
            duration::since(self.created),
            change,
            state,
        ]
    }
}
