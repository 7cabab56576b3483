//! The Go modules that a sandbox may ask for.
//!
//! Go's registry fetches a module from the server that its path names, so any other path could carry
//! data to a server of the agent's choice.

use std::collections::BTreeSet;
use std::path::Path;

use super::user_settings::read;

/// Sites that host code or only point to it, and whose logs no user of theirs can read.
const CODE_HOSTS: &str = "bitbucket.org cloud.google.com codeberg.org github.com gitlab.com \
    go.etcd.io go.mongodb.org go.opentelemetry.io go.uber.org go.yaml.in golang.org \
    google.golang.org gopkg.in k8s.io sigs.k8s.io";

/// The modules that the project names, in small letters.
#[derive(Default)]
pub(crate) struct GoModules(BTreeSet<String>);

impl GoModules {
    /// Reads the Go files of `workspace` and of the folders right below it, unless an agent could
    /// have written them.
    pub(crate) fn of(workspace: &Path) -> Self {
        let below = workspace.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let files = below
            .chain([workspace.into()])
            .flat_map(|folder| ["go.mod", "go.sum", "go.work.sum"].map(|name| folder.join(name)));
        let mut modules = BTreeSet::new();
        for text in files.filter_map(|file| read(&file)) {
            let words = text.split_whitespace();
            let pairs = words.clone().zip(words.skip(1)).filter(|(_, next)| is_version(next));
            modules.extend(pairs.map(|(module, _)| module.to_lowercase()));
        }
        Self(modules)
    }

    /// `module` is escaped as in a request, with `!` before each capital.
    pub(super) fn allows(&self, module: &str) -> bool {
        let site = module.split('/').next();
        CODE_HOSTS.split_whitespace().any(|known| Some(known) == site)
            || self.0.contains(&module.replace('!', ""))
    }
}

fn is_version(word: &str) -> bool {
    word.strip_prefix('v').is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit()))
}
