//! Corrects the host's paths in the carried folders, where the sandbox has those things elsewhere.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use memchr::memmem;
use serde::{Deserialize, Serialize};

/// pnpm names its store in this file, and refuses to work with another.
pub(in crate::repository) const PNPM_RECORD: &str = ".modules.yaml";
/// Where installers write the checkout's path. A `*` stands for any name.
const NAMING: [&str; 7] = [
    "pyvenv.cfg",
    "bin/*",
    ".bin/*",
    ".pnpm/node_modules/.bin/*",
    "lib/*/site-packages/*.pth",
    "lib/*/site-packages/*.egg-link",
    "lib/*/site-packages/*editable*.py",
];
/// The largest file that is corrected, in bytes.
const MAX_FILE: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub(in crate::repository) struct Settle {
    pub(in crate::repository) folders: Vec<PathBuf>,
    /// The checkout's path, as they have it now.
    pub(in crate::repository) top: PathBuf,
}

impl Settle {
    /// A file that cannot be corrected stays as it is, and its own tool says what is wrong.
    pub(super) fn carry_out(&self, checkout: &Path) {
        for folder in self.folders.iter().map(|folder| checkout.join(folder)) {
            _ = edit(&folder.join(PNPM_RECORD), with_own_store);
            for pattern in NAMING.iter().filter(|_| self.top != checkout) {
                for file in matching(&folder, pattern) {
                    _ = edit(&file, |text| moved(text, &self.top, checkout));
                }
            }
        }
    }
}

fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    pattern.split('/').fold(vec![folder.to_owned()], |folders, step| {
        let is_match = |name: &str| {
            let rest = step.split('*').try_fold(name, |rest, part| Some(rest.split_once(part)?.1));
            rest.is_some_and(|rest| rest.is_empty() || step.ends_with('*'))
        };
        if !step.contains('*') {
            return folders.iter().map(|folder| folder.join(step)).collect();
        }
        let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        entries
            .filter(|it| is_match(&it.file_name().to_string_lossy()))
            .map(|it| it.path())
            .collect()
    })
}

fn edit(file: &Path, change: impl Fn(&[u8]) -> Option<Vec<u8>>) -> io::Result<()> {
    let about = file.symlink_metadata()?;
    let old = (about.is_file() && about.len() <= MAX_FILE).then(|| fs::read(file)).transpose()?;
    let new = old.filter(|text| !text.contains(&0)).and_then(|text| change(&text));
    new.map_or(Ok(()), |text| fs::write(file, text))
}

/// Replaces one folder's path by another's, but not where it is a part of a longer name.
fn moved(text: &[u8], from: &Path, to: &Path) -> Option<Vec<u8>> {
    let (from, to) = (from.as_os_str().as_bytes(), to.as_os_str().as_bytes());
    let is_edge = |at: Option<usize>| {
        at.and_then(|at| text.get(at))
            .is_none_or(|it| it.is_ascii_whitespace() || b"/'\":=!".contains(it))
    };
    let (mut new, mut done) = (Vec::new(), 0);
    for at in memmem::find_iter(text, from) {
        if is_edge(at.checked_sub(1)) && is_edge(Some(at + from.len())) {
            new.extend([text.get(done..at)?, to].concat());
            done = at + from.len();
        }
    }
    (done > 0).then(|| [&new, text.get(done..).unwrap_or_default()].concat())
}

/// The file is YAML or JSON, by pnpm's version. The path ends in the version of the store's format.
fn with_own_store(text: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(text).ok()?;
    let is_key = |key: &str| key.trim().trim_matches('"') == "storeDir";
    let (key, value) = text.lines().filter_map(|it| it.split_once(':')).find(|it| is_key(it.0))?;
    let value = value.trim_end_matches(',');
    let old = Path::new(value.trim().trim_matches(['"', '\'']));
    let new = std::env::home_dir()?.join(".local/share/pnpm/store").join(old.file_name()?);
    // A store that the sandbox can write is one that the user has chosen for it.
    (old.is_absolute() && old != new && tempfile::tempfile_in(old).is_err()).then_some(())?;
    let new = serde_json::to_string(&new).ok()?;
    Some(text.replacen(&format!("{key}:{value}"), &format!("{key}: {new}"), 1).into())
}
