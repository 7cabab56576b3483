//! `ringclaw branches`.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use ringclaw::program::Outcome;
use ringclaw_bot::words::duration;
use ringclaw_proxy::Home;
use ringclaw_proxy::repository::{Branch, ChangeSize};
use serde::Serialize;

use super::{print, print_json, print_table};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// First remove the clones of ended sessions, with any work that is only in them
    #[arg(long)]
    prune: bool,
}

#[derive(Serialize)]
struct Listed {
    branch: String,
    repository: PathBuf,
    conversation: Option<String>,
    sender: Option<String>,
    created: Timestamp,
    /// `None` if the repository no longer has the commits.
    change: Option<ChangeSize>,
    ended: bool,
    /// Whether all of its work is in the repository.
    saved: bool,
    clone: Option<PathBuf>,
}

pub(crate) fn run(Arguments { json, prune }: Arguments) -> Outcome<()> {
    let home = Home::locate()?;
    for branch in Branch::all(&home).iter().filter(|branch| prune && branch.has_ended()) {
        let lost = if branch.is_saved() { "" } else { ", and the work that was only there" };
        if branch.remove_clone()? && !json {
            print(format!("Removed the clone of {}{lost}.", branch.name))?;
        }
    }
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
        Self {
            change: branch.size().ok(),
            ended: branch.has_ended(),
            saved: branch.is_saved(),
            clone: Some(branch.checkout()).filter(|clone| clone.exists()),
            created: Timestamp::from_second(branch.created.cast_signed()).unwrap_or_default(),
            branch: branch.name,
            repository: branch.repository,
            conversation: branch.conversation,
            sender: branch.sender,
        }
    }

    fn row(&self) -> [String; 6] {
        let age = Timestamp::now().duration_since(self.created).as_secs().max(1).unsigned_abs();
        let unit = [86_400, 3600, 60].into_iter().find(|&unit| age >= unit).unwrap_or(1);
        let change = self.change.map_or("unknown".into(), |size| {
            let plural = if size.files == 1 { "" } else { "s" };
            format!("{} file{plural} +{} -{}", size.files, size.added, size.removed)
        });
        let state = if self.ended { "ended" } else { "open" };
        [
            self.branch.clone(),
            self.repository.display().to_string(),
            self.conversation.clone().unwrap_or("-".into()),
            duration::format(Duration::from_secs(age / unit * unit)),
            change,
            match self.clone.as_ref().filter(|_| !self.saved) {
                Some(clone) => format!("{state}; some work may be only in {}", clone.display()),
                None => state.into(),
            },
        ]
    }
}
