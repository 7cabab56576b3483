//! The user's own repository.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git::{Git, GitError, fields, or_nothing};
use crate::home::trace;
use crate::policy::expand_tilde;

/// Git follows a chain of this many borrowed object folders.
const MAX_BORROWED: usize = 6;

pub(super) struct HostRepository {
    /// The top of its checkout, with no link in it.
    pub(super) root: PathBuf,
    /// The git folder that all of its worktrees share.
    pub(super) common: PathBuf,
    pub(super) object_format: String,
}

impl HostRepository {
    /// The one whose checkout holds `folder`.
    pub(super) fn around(folder: &Path) -> Result<Self, GitError> {
        let ask = [
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-common-dir",
            "--show-object-format",
        ];
        let answer = Git::at(folder).run(&ask)?;
        let mut lines = answer.split(|&byte| byte == b'\n').map(OsStr::from_bytes);
        let mut next = || lines.next().unwrap_or_default();
        Ok(Self {
            root: fs::canonicalize(next())?,
            common: fs::canonicalize(next())?,
            object_format: next().to_string_lossy().into(),
        })
    }

    pub(super) fn git(&self) -> Git {
        Git::at(&self.root)
    }

    pub(super) fn objects(&self) -> PathBuf {
        self.common.join("objects")
    }

    /// The folders from which it borrows objects in turn.
    pub(super) fn borrowed(&self) -> Vec<PathBuf> {
        let listed_by = |objects: &PathBuf| {
            let list = fs::read_to_string(objects.join("info/alternates")).unwrap_or_default();
            let lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
            lines.map(|line| objects.join(line)).collect::<Vec<_>>()
        };
        let next = |level: &Vec<PathBuf>| Some(level.iter().flat_map(listed_by).collect());
        std::iter::successors(Some(vec![self.objects()]), next)
            .skip(1)
            .take(MAX_BORROWED)
            .flatten()
            .collect()
    }

    /// `None` if there is no such commit, as for `HEAD` in an empty repository.
    pub(super) fn commit(&self, name: &str) -> Result<Option<String>, GitError> {
        let found =
            self.git().line(&["rev-parse", "--quiet", "--verify", &format!("{name}^{{commit}}")]);
        or_nothing(found.map(Some))
    }

    pub(super) fn setting(&self, key: &str) -> Option<String> {
        self.git().line(&["config", "--get", key]).ok()
    }

    /// The ignore rules that no commit holds.
    pub(super) fn private_ignore_rules(&self) -> Vec<u8> {
        let config = std::env::var("XDG_CONFIG_HOME").unwrap_or_else(|_| "~/.config".into());
        let personal = self.setting("core.excludesFile").unwrap_or(config + "/git/ignore");
        let files = [self.root.join(expand_tilde(personal)), self.common.join("info/exclude")];
        files.map(|file| fs::read(file).unwrap_or_default()).join(&b'\n')
    }

    /// Those of `paths`, from the root, that its ignore rules match.
    pub(super) fn ignored<'a>(&self, paths: &[&'a [u8]]) -> Result<Vec<&'a [u8]>, GitError> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        // A path that began with a colon would be read as an instruction.
        let input: Vec<u8> = paths.iter().flat_map(|path| [b"./", *path, b"\0"].concat()).collect();
        let matched = or_nothing(
            self.git().feed(&["check-ignore", "--no-index", "-z", "--stdin"], &input[..]),
        )?;
        let matched: HashSet<_> =
            fields(&matched).map(|path| path.strip_prefix(b"./").unwrap_or(path)).collect();
        Ok(paths.iter().copied().filter(|path| matched.contains(path)).collect())
    }

    /// The paths in the checkout, from its root, that decide what the user's git runs: the hooks
    /// folder, the files that its hooks link to, and included config.
    pub(super) fn paths_that_run(&self) -> Result<Vec<PathBuf>, GitError> {
        let git = self.git().seeing_hooks();
        let hooks = self.root.join(git.line(&["rev-parse", "--git-path", "hooks"])?);
        let mut named: Vec<_> =
            fs::read_dir(&hooks).into_iter().flatten().flatten().map(|hook| hook.path()).collect();
        // Husky's hooks folder holds stubs, which run the scripts beside it.
        named.extend(hooks.parent().filter(|_| hooks.ends_with("_")).map(PathBuf::from));
        named.push(hooks);
        let ask = [
            "config",
            "-z",
            "--show-origin",
            "--type=path",
            "--get-regexp",
            r"^include(if\..*)?\.path$",
        ];
        let included = or_nothing(git.run(&ask))?;
        for [origin, setting] in fields(&included).collect::<Vec<_>>().as_chunks().0 {
            let origin =
                self.root.join(OsStr::from_bytes(origin.strip_prefix(b"file:").unwrap_or(origin)));
            let path = setting.splitn(2, |&byte| byte == b'\n').nth(1).unwrap_or_default();
            named.extend(origin.parent().map(|folder| folder.join(OsStr::from_bytes(path))));
        }
        let mut paths = Vec::new();
        for path in named {
            let real = trace(&path, |link, _| paths.push(link.to_owned()));
            paths.extend(real);
        }
        Ok(paths
            .iter()
            .filter_map(|path| Some(path.strip_prefix(&self.root).ok()?.into()))
            .collect())
    }
}
