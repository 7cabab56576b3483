//! `sandbox.carry`: ignored folders, such as `node_modules`, that a new clone gets.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::branch::Branch;
use super::carried_folders::CarriedFolders;
use super::frozen::Freezer;
use super::git::{GitError, fields};
use super::host::HostRepository;
use super::inside::PNPM_RECORD;
use super::quoted;
use super::screening::remove_secrets;
use super::tree::Tree;
use crate::Home;
use crate::store::remove_tree;

/// The folders that package managers fill.
pub(crate) const USUAL: [&str; 4] = ["node_modules", ".venv", "venv", "vendor"];
/// A folder within both of these limits is copied, which takes no longer than a mount.
const SMALL_ENTRIES: usize = 100;
const SMALL_BYTES: u64 = 1 << 20;
/// The most frozen copies beneath one clone. Further folders are copied.
const MAX_LAYERS: usize = 400;
/// The most files that a notice names.
const MAX_NAMED: usize = 5;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error("your checkout does not have it")]
    Absent,
    #[error("it is not a folder, or there is a link on the way to it")]
    NoFolder,
    #[error("your repository does not ignore it")]
    NotIgnored,
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The ignored folders with a usual name, at any depth, as paths from the root.
pub(super) fn usual(host: &HostRepository) -> Result<Vec<PathBuf>, GitError> {
    let ask = ["ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"];
    let ignored = host.git().run(&ask)?;
    let folders = fields(&ignored).filter_map(|path| path.strip_suffix(b"/"));
    let folders = folders.map(|path| PathBuf::from(OsStr::from_bytes(path)));
    Ok(folders.filter(|folder| USUAL.iter().any(|name| folder.ends_with(name))).collect())
}

/// The user's folders, ready for a new clone.
pub(super) struct Load {
    folders: Vec<(PathBuf, Result<Ready, Obstacle>)>,
    freezer: Option<Freezer>,
}

enum Ready {
    ToCopy(Tree),
    /// The name of the copy, and the secrets that it lacks.
    Frozen(String, Vec<String>),
}

impl Load {
    /// Where nothing can be mounted, a frozen copy would only be one more copy.
    pub(super) fn gather(
        home: &Home,
        host: &HostRepository,
        folders: Vec<PathBuf>,
        may_mount: bool,
    ) -> Self {
        let (mut load, mut layers) = (Self { folders: Vec::new(), freezer: None }, 0);
        for folder in folders {
            let ready = check(host, &folder).and_then(|()| {
                let tree = Tree::list(&host.root.join(&folder))?;
                let is_small = tree.entries.len() <= SMALL_ENTRIES
                    && tree.entries.iter().map(|entry| entry.size).sum::<u64>() <= SMALL_BYTES;
                if is_small || !may_mount || layers == MAX_LAYERS {
                    return Ok(Ready::ToCopy(tree));
                }
                let freezer = load.freezer.take().map_or_else(|| Freezer::open(home), Ok)?;
                let (name, secrets) = load.freezer.insert(freezer).freeze(&tree, &folder)?;
                layers += 1;
                Ok(Ready::Frozen(name, secrets))
            });
            load.folders.push((folder, ready));
        }
        load
    }

    /// Gives notices of what stayed out. A folder that the host does not have is no fault.
    pub(super) fn bring(self, branch: &Branch, checkout: &Path) -> io::Result<Vec<String>> {
        let mut carried =
            CarriedFolders { top: branch.repository.clone(), ..CarriedFolders::default() };
        let mut notices = Vec::new();
        for (folder, ready) in self.folders {
            let target = checkout.join(&folder);
            let brought = match ready {
                Err(Obstacle::Absent) => continue,
                _ if target.is_dir() => continue,
                Ok(_) if target.symlink_metadata().is_ok() => Err(Obstacle::NotIgnored),
                ready => ready.and_then(|ready| Ok(ready.put(checkout, &folder, &mut carried)?)),
            };
            notices.extend(match brought {
                Err(why) => {
                    Some(format!("{folder:?} was not carried into the agent's clone: {why}."))
                }
                Ok(secrets) => {
                    carried.names_store |=
                        branch.repository.join(&folder).join(PNPM_RECORD).exists();
                    carried.folders.push(folder.clone());
                    let names = secrets.iter().take(MAX_NAMED).map(|it| quoted(it.as_bytes()));
                    let names = Vec::from_iter(names).join(", ");
                    (!secrets.is_empty()).then(|| {
                        format!(
                            "The agent's copy of {folder:?} lacks what looks secret, as in {names}."
                        )
                    })
                }
            });
        }
        match carried.folders.is_empty() {
            true => CarriedFolders::forget(branch.folder())?,
            false => carried.write(branch.folder())?,
        }
        Ok(notices)
    }
}

impl Ready {
    /// Gives the files that stayed out for their secrets.
    fn put(
        self,
        checkout: &Path,
        folder: &Path,
        carried: &mut CarriedFolders,
    ) -> io::Result<Vec<String>> {
        make_folder(checkout, folder)?;
        let target = checkout.join(folder);
        match self {
            Self::ToCopy(tree) => (tree.copy(&target, |_| None))
                .and_then(|()| remove_secrets(&tree, &target))
                .or_else(|error| remove_tree(&target).and(Err(error))),
            Self::Frozen(name, secrets) => {
                carried.layers.insert(folder.into(), name);
                Ok(secrets)
            }
        }
    }
}

/// Whether a new clone would get this folder of the workspace.
pub(crate) fn can_carry(workspace: &Path, folder: &Path) -> Result<(), Obstacle> {
    let (host, workspace) = (HostRepository::around(workspace)?, workspace.canonicalize()?);
    check(&host, &workspace.strip_prefix(&host.root).unwrap_or(Path::new("")).join(folder))
}

fn check(host: &HostRepository, folder: &Path) -> Result<(), Obstacle> {
    let source = host.root.join(folder);
    if !source.exists() {
        Err(Obstacle::Absent)
    } else if !source.is_dir() || source.canonicalize()? != source {
        Err(Obstacle::NoFolder)
    } else if !is_ignored(host, folder)? {
        Err(Obstacle::NotIgnored)
    } else {
        Ok(())
    }
}

/// A Python environment ignores all that it holds, by a `.gitignore` of its own.
fn is_ignored(host: &HostRepository, folder: &Path) -> Result<bool, GitError> {
    let paths = [folder.to_owned(), folder.join(".gitignore")];
    Ok(!host.ignored(&paths.each_ref().map(|path| path.as_os_str().as_bytes()))?.is_empty())
}

/// Makes a folder within a new clone, through none of the links that were committed.
pub(super) fn make_folder(checkout: &Path, folder: &Path) -> io::Result<()> {
    let mut steps = folder.ancestors().map(|step| checkout.join(step));
    if steps.any(|step| step.is_symlink()) {
        return Err(io::Error::other(format!("{folder:?} is a link in the last commit")));
    }
    fs::create_dir_all(checkout.join(folder))
}
