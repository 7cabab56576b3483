//! `sandbox.carry`: ignored folders, such as `node_modules`, that are copied into a new clone.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::git::{GitError, fields};
use super::host::HostRepository;
use crate::store::remove_tree;

/// The folders that package managers fill.
pub(crate) const USUAL: [&str; 4] = ["node_modules", ".venv", "venv", "vendor"];

#[derive(Debug, thiserror::Error)]
#[error("{folder:?} was not carried into the agent's clone: {why}.")]
pub(super) struct LeftBehind {
    folder: PathBuf,
    why: Obstacle,
}

#[derive(Debug, thiserror::Error)]
enum Obstacle {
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

/// `folder` is a path from the root. One that the host does not have is no fault.
pub(super) fn bring(
    host: &HostRepository,
    checkout: &Path,
    folder: &Path,
) -> Result<(), LeftBehind> {
    copy(host, checkout, folder).map_err(|why| LeftBehind { folder: folder.into(), why })
}

fn copy(host: &HostRepository, checkout: &Path, folder: &Path) -> Result<(), Obstacle> {
    let (source, target) = (host.root.join(folder), checkout.join(folder));
    if !source.exists() || target.is_dir() {
        return Ok(());
    } else if !source.is_dir() || source.canonicalize()? != source {
        return Err(Obstacle::NoFolder);
    } else if !is_ignored(host, folder)? || target.is_symlink() {
        return Err(Obstacle::NotIgnored);
    }
    make_folder(checkout, folder.parent().unwrap_or(Path::new("")))?;
    // Links are copied as links, and no file shares its inode with the host's.
    let options: &[&str] = match cfg!(target_os = "linux") {
        true => &["-R", "--no-dereference", "--preserve=mode,timestamps", "--reflink=auto", "--"],
        false => &["-R", "-P", "-p", "--"],
    };
    let copied = crate::programs::command("cp")?.args(options).args([&source, &target]).output()?;
    if !copied.status.success() {
        remove_tree(&target)?;
        let complaint = String::from_utf8_lossy(&copied.stderr);
        return Err(io::Error::other(super::quoted(
            complaint.lines().next().unwrap_or_default().as_bytes(),
        ))
        .into());
    }
    Ok(())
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
