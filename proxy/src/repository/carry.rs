//! `sandbox.carry`: ignored folders, such as `node_modules`, that are copied into a new clone.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::git::{GitError, fields};
use super::host::HostRepository;
use super::{quoted, screening};
use crate::sensitive::holds_secret;
use crate::store::remove_tree;

/// The folders that package managers fill.
pub(crate) const USUAL: [&str; 4] = ["node_modules", ".venv", "venv", "vendor"];
/// Within a carried folder, these hold its scripts and its settings. The rest is installed packages.
const SCRIPTS: [&str; 3] = ["bin", ".bin", "Scripts"];
const SETTINGS: [&str; 4] = ["etc", "conf", ".config", ".bundle"];
/// How much of a file is searched for a secret, in bytes.
const MAX_READ: u64 = 4 << 20;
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

/// `folder` is a path from the root. One that the host does not have is no fault. Gives a notice
/// of what stayed out.
pub(super) fn bring(
    host: &HostRepository,
    checkout: &Path,
    folder: &Path,
) -> io::Result<Option<String>> {
    let target = checkout.join(folder);
    match copy(host, checkout, folder) {
        Ok(true) => {}
        Ok(false) => return Ok(None),
        Err(why) => {
            return Ok(Some(format!("{folder:?} was not carried into the agent's clone: {why}.")));
        }
    }
    let secrets = remove_secrets(&target)?;
    let names = secrets.iter().take(MAX_NAMED).map(|file| quoted(file.as_os_str().as_bytes()));
    let names = Vec::from_iter(names).join(", ");
    Ok((!secrets.is_empty()).then(|| {
        format!("The agent's copy of {folder:?} lacks the files that look secret, such as {names}.")
    }))
}

/// No agent has had the copy yet. Gives the files that it has removed.
fn remove_secrets(copy: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut folders, mut removed) = (vec![PathBuf::new()], Vec::new());
    let is_in = |path: &Path, names: &[&str]| names.iter().any(|name| path.starts_with(name));
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(copy.join(&folder))? {
            let entry = entry?;
            let (kind, path) = (entry.file_type()?, folder.join(entry.file_name()));
            if kind.is_dir() {
                // A Node package may have any name.
                let is_own = (is_in(&path, &SCRIPTS) || is_in(&path, &SETTINGS))
                    && !entry.path().join("package.json").exists();
                folders.extend(is_own.then_some(path));
            } else if kind.is_file() && is_secret(&entry.path(), &path, is_in(&path, &SCRIPTS))? {
                // The copy has the modes of the user's folders, which may be read-only.
                let (folder, mode) =
                    (copy.join(&folder), copy.join(&folder).metadata()?.permissions());
                fs::set_permissions(&folder, PermissionsExt::from_mode(mode.mode() | 0o700))?;
                fs::remove_file(entry.path())?;
                removed.push(path);
            }
        }
    }
    removed.sort();
    Ok(removed)
}

fn is_secret(file: &Path, within: &Path, is_among_scripts: bool) -> io::Result<bool> {
    let (mut file, mut content) = (fs::File::open(file)?.take(1024), Vec::new());
    file.read_to_end(&mut content)?;
    // A package has installed each program, and may have called it `get-token`.
    let is_program =
        is_among_scripts && file.get_ref().metadata()?.permissions().mode() & 0o111 != 0;
    if is_program && content.contains(&0) {
        return Ok(false);
    }
    file.set_limit(MAX_READ);
    file.read_to_end(&mut content)?;
    Ok(match is_program && content.starts_with(b"#!") {
        true => holds_secret(&content),
        false => screening::is_secret(within, &content),
    })
}

/// Says whether there was anything to copy.
fn copy(host: &HostRepository, checkout: &Path, folder: &Path) -> Result<bool, Obstacle> {
    let (source, target) = (host.root.join(folder), checkout.join(folder));
    match check(host, folder) {
        Err(Obstacle::Absent) => return Ok(false),
        _ if target.is_dir() => return Ok(false),
        Ok(()) if target.is_symlink() => return Err(Obstacle::NotIgnored),
        checked => checked?,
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
        return Err(io::Error::other(quoted(
            complaint.lines().next().unwrap_or_default().as_bytes(),
        ))
        .into());
    }
    Ok(true)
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
