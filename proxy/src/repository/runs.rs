//! The files of a checkout that the user's own git runs, or takes orders from.

use std::fs;
use std::path::{Path, PathBuf};

use super::host::{HostRepository, Setting, Settings};
use crate::home::trace;
use crate::policy::expand_tilde;

/// The sections of git's config, and the last parts of their keys, whose values are commands.
const COMMANDS: [(&str, &str); 7] = [
    ("filter", "clean smudge process"),
    ("diff", "command textconv external"),
    ("merge", "driver"),
    ("core", "fsmonitor sshcommand editor pager askpass alternaterefscommand"),
    ("credential", "helper"),
    ("gpg", "program"),
    ("hook", "command"),
];

/// The files and folders in the checkout around `folder` that decide what its git runs.
pub fn paths_that_run(folder: &Path) -> Vec<PathBuf> {
    let Ok(host) = HostRepository::around(folder) else { return Vec::new() };
    let paths = host.settings().map(|settings| host.paths_that_run(&settings));
    paths.into_iter().flatten().map(|path| host.root.join(path)).collect()
}

impl HostRepository {
    /// Gives, from the root: the hooks folder, the files that its hooks link to, included config,
    /// and the scripts that a filter or another command in the config names.
    pub(super) fn paths_that_run(&self, settings: &Settings) -> Vec<PathBuf> {
        let hooks = self.hooks(settings);
        let mut named: Vec<_> = fs::read_dir(&hooks)
            .into_iter()
            .flatten()
            .flatten()
            .map(|hook| hook.path())
            .filter(|hook| hook.is_symlink())
            .collect();
        // Husky's hooks folder holds stubs, which run the scripts beside it.
        named.extend(hooks.parent().filter(|_| hooks.ends_with("_")).map(PathBuf::from));
        named.push(hooks);
        for Setting { file, key, value } in &settings.0 {
            let (section, last) =
                (key.split('.').next(), key.rsplit('.').next().unwrap_or_default());
            let is_command = |(known, lasts): &(&str, &str)| {
                section == Some(known) && lasts.split(' ').any(|known| known == last)
            };
            if matches!((section, last), (Some("include" | "includeif"), "path")) {
                named.extend(file.parent().map(|folder| folder.join(expand_tilde(value.clone()))));
            } else if COMMANDS.iter().any(is_command) {
                named.extend(
                    value
                        .split(|c: char| c.is_whitespace() || "\"';|&()!=".contains(c))
                        .filter_map(|word| self.script(word)),
                );
            }
        }
        let mut paths = Vec::new();
        for path in named {
            let real = trace(&path, |link, _| paths.push(link.to_owned()));
            paths.extend(real);
        }
        paths.iter().filter_map(|path| Some(path.strip_prefix(&self.root).ok()?.into())).collect()
    }

    /// The file that a word of a command names. Git runs commands at the top of the checkout.
    fn script(&self, word: &str) -> Option<PathBuf> {
        // What precedes the slash in `$(git rev-parse --show-toplevel)/x` is no part of the word.
        let paths = [
            self.root.join(expand_tilde(word.into())),
            self.root.join(word.trim_start_matches('/')),
        ];
        let missing =
            word.starts_with("./").then(|| self.root.join(word)).filter(|it| !it.exists());
        paths.into_iter().find(|path| path.is_file()).or(missing)
    }
}
