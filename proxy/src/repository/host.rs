//! The user's own repository.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git::{Git, GitError, fields, or_nothing};
use super::objects::{Format, Refs};
use crate::policy::expand_tilde;

#[derive(Clone)]
pub(super) struct HostRepository {
    /// The top of its checkout, with no link in it.
    pub(super) root: PathBuf,
    /// The git folder of this checkout, and the one that all worktrees share.
    pub(super) own: PathBuf,
    pub(super) common: PathBuf,
    pub(super) format: Format,
}

/// The user's branches, tags and remote branches, as they are now.
#[derive(Clone, Default)]
pub(super) struct UserRefs {
    pub(super) all: Refs,
    /// The branches that some worktree has checked out, and the one that this checkout has.
    pub(super) checked_out: BTreeSet<String>,
    pub(super) current: Option<String>,
    /// Each branch that has an upstream, and the remote branch that stands for it.
    pub(super) upstreams: Refs,
}

/// All of the config that is in force, in order.
pub(super) struct Settings(pub(super) Vec<Setting>);

pub(super) struct Setting {
    pub(super) file: PathBuf,
    /// Its section and its last part are in lower case.
    pub(super) key: String,
    pub(super) value: String,
}

impl HostRepository {
    /// The one whose checkout holds `folder`.
    pub(super) fn around(folder: &Path) -> Result<Self, GitError> {
        let ask = "rev-parse --path-format=absolute --show-toplevel --git-dir --git-common-dir --show-object-format";
        let answer = Git::at(folder).run(&Vec::from_iter(ask.split(' ')))?;
        let mut lines = answer.split(|&byte| byte == b'\n').map(OsStr::from_bytes);
        let mut next = || lines.next().unwrap_or_default();
        let [root, own, common] = [(); 3].map(|()| fs::canonicalize(next()));
        let (root, own, common, hash) = (root?, own?, common?, next().to_string_lossy().into());
        let mut packs = fs::read_dir(common.join("objects/pack")).into_iter().flatten().flatten();
        let is_partial = packs.any(|file| file.file_name().as_bytes().ends_with(b".promisor"));
        Ok(Self { root, own, common, format: Format { hash, is_partial } })
    }

    pub(super) fn git(&self) -> Git {
        Git::at(&self.root)
    }

    /// The commits at which its history stops, if it is a shallow clone.
    pub(super) fn shallow(&self) -> String {
        fs::read_to_string(self.common.join("shallow")).unwrap_or_default()
    }

    /// `None` if there is no such commit, as for `HEAD` in an empty repository.
    pub(super) fn commit(&self, name: &str) -> Result<Option<String>, GitError> {
        let found =
            self.git().line(&["rev-parse", "--quiet", "--verify", &format!("{name}^{{commit}}")]);
        or_nothing(found.map(Some))
    }

    pub(super) fn refs(&self) -> Result<UserRefs, GitError> {
        let format = "--format=%(refname):%(objectname):%(symref):%(HEAD):%(upstream):%(if)%(worktreepath)%(then)out%(end)";
        let listing =
            self.git().run(&["for-each-ref", format, "refs/heads", "refs/tags", "refs/remotes"])?;
        let mut refs = UserRefs::default();
        for line in listing.split(|&byte| byte == b'\n').flat_map(str::from_utf8) {
            let [name, id, "", current, upstream, out] = Vec::from_iter(line.split(':'))[..] else {
                continue;
            };
            refs.all.insert(name.into(), id.into());
            refs.checked_out.extend((!out.is_empty()).then(|| name.into()));
            refs.current = refs.current.or((current == "*").then(|| name.into()));
            refs.upstreams.extend((!upstream.is_empty()).then(|| (name.into(), upstream.into())));
        }
        Ok(refs)
    }

    pub(super) fn settings(&self) -> Result<Settings, GitError> {
        let listing =
            self.git().seeing_hooks().run(&["config", "--list", "-z", "--show-origin"])?;
        let listing: Vec<_> = fields(&listing).collect();
        let in_files = listing.as_chunks().0.iter().filter_map(|[origin, setting]| {
            let file = self.root.join(OsStr::from_bytes(origin.strip_prefix(b"file:")?));
            let setting = String::from_utf8_lossy(setting);
            let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
            Some(Setting { file, key: key.into(), value: value.into() })
        });
        Ok(Settings(in_files.collect()))
    }

    /// The folder from which its git runs hooks.
    pub(super) fn hooks(&self, settings: &Settings) -> PathBuf {
        let named =
            settings.get("core.hookspath").map(|it| self.root.join(expand_tilde(it.into())));
        named.unwrap_or_else(|| self.common.join("hooks"))
    }

    /// The ignore rules that no commit holds.
    pub(super) fn private_ignore_rules(&self, settings: &Settings) -> Vec<u8> {
        let config = std::env::var("XDG_CONFIG_HOME").unwrap_or_else(|_| "~/.config".into());
        let personal = settings.get("core.excludesfile").map_or(config + "/git/ignore", Into::into);
        let files = [self.root.join(expand_tilde(personal)), self.common.join("info/exclude")];
        files.map(|file| fs::read(file).unwrap_or_default()).join(&b'\n')
    }

    /// Those of `paths`, from the root, that its ignore rules match and that it does not track.
    pub(super) fn ignored<'a>(&self, paths: &[&'a [u8]]) -> Result<Vec<&'a [u8]>, GitError> {
        // Reading the index is slow, and few paths match a rule.
        let matched = ignored(&self.git(), &["--no-index"], paths)?;
        ignored(&self.git(), &[], &matched).or(Ok(matched))
    }
}

impl Settings {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|setting| setting.key == key).map(|setting| &*setting.value)
    }

    pub(super) fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|it| ["true", "yes", "on", "1"].contains(&&*it.to_lowercase()))
    }

    /// The filters that would change a file as the user's git stores it.
    pub(super) fn filters(&self) -> BTreeSet<String> {
        let name = |setting: &Setting| {
            let (name, step) = setting.key.strip_prefix("filter.")?.rsplit_once('.')?;
            (["clean", "process"].contains(&step) && !setting.value.is_empty()).then(|| name.into())
        };
        self.0.iter().filter_map(name).collect()
    }
}

pub(super) fn ignored<'a>(
    git: &Git,
    options: &[&str],
    paths: &[&'a [u8]],
) -> Result<Vec<&'a [u8]>, GitError> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    // A path that began with a colon would be read as an instruction.
    let input: Vec<u8> = paths.iter().flat_map(|path| [b"./", *path, b"\0"].concat()).collect();
    let matched =
        or_nothing(git.feed(&[&["check-ignore", "-z", "--stdin"], options].concat(), &input[..]))?;
    let matched: HashSet<_> =
        fields(&matched).map(|path| path.strip_prefix(b"./").unwrap_or(path)).collect();
    Ok(paths.iter().copied().filter(|path| matched.contains(path)).collect())
}

/// Those of `paths` to which a checkout's attributes give one of these `filters`.
pub(super) fn filtered<'a>(
    git: &Git,
    filters: &BTreeSet<String>,
    paths: &[&'a [u8]],
) -> Result<Vec<&'a [u8]>, GitError> {
    if filters.is_empty() || paths.is_empty() {
        return Ok(Vec::new());
    }
    let input: Vec<u8> = paths.iter().flat_map(|path| [*path, b"\0"].concat()).collect();
    let answers = git.feed(&["check-attr", "-z", "--stdin", "filter"], &input[..])?;
    // Each answer is a path, the attribute's name, and its value.
    let values = answers.split(|&byte| byte == 0).skip(2).step_by(3);
    let is_filter = |value: &[u8]| filters.contains(&*String::from_utf8_lossy(value));
    Ok(paths.iter().zip(values).filter(|(_, value)| is_filter(value)).map(|it| *it.0).collect())
}
