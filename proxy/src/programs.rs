//! Finds every program that RingClaw runs on the host, and none that a sandboxed agent could have put
//! there.
//!
//! What an agent has written outlasts its sandbox. So each folder is recorded in RingClaw's home
//! before a sandbox may write it, and all three programs pass over it from then on.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs, io};

use crate::Home;
use crate::home::trace;
use crate::store::create_private;

/// The C library searches these if there is no `PATH`.
const USUAL_PATH: &str = "/usr/bin:/bin";

/// The folders that this process means to give a sandbox. They are recorded only once that is certain.
static INTENDED: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Passes over these folders in this process, since an agent of another home may have written them.
pub(crate) fn avoid(folders: impl Iterator<Item = PathBuf>) {
    INTENDED.get_or_init(|| folders.collect());
}

/// Records that a sandbox is about to get this folder for writing. The path has no link in it.
pub(crate) fn record(home: &Home, folder: &Path) -> io::Result<()> {
    if is_recorded(home, folder) {
        return Ok(());
    }
    create_private(home.written())?;
    // Doctor's temporary folders never come back. Any other may be on a disk that is not mounted.
    let is_gone =
        |it: PathBuf| it.starts_with(env::temp_dir()) && matches!(it.try_exists(), Ok(false));
    let records = fs::read_dir(home.written())?.flatten().map(|entry| entry.path());
    records.filter(|it| it.read_link().is_ok_and(is_gone)).for_each(|it| _ = fs::remove_file(it));
    match std::os::unix::fs::symlink(folder, record_of(home, folder)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

pub(crate) fn is_recorded(home: &Home, folder: &Path) -> bool {
    record_of(home, folder).is_symlink()
}

fn record_of(home: &Home, folder: &Path) -> PathBuf {
    let folder: PathBuf = folder.components().collect();
    let digest = ring::digest::digest(&ring::digest::SHA256, folder.as_os_str().as_bytes());
    let name = digest.as_ref().iter().take(16).map(|byte| format!("{byte:02x}"));
    home.written().join(name.collect::<String>())
}

/// Whether a sandbox has been able to write this path, or a link on its way. A path that cannot be
/// followed, such as a relative one, counts too.
pub(crate) fn is_plantable(path: &Path) -> bool {
    let Ok(home) = Home::locate() else { return !path.is_absolute() };
    let real_home = Home::at(home.path().canonicalize().unwrap_or_else(|_| home.path().into()));
    let own = [real_home.sandboxes(), real_home.branches(), real_home.in_place()];
    passes(path, |place| {
        own.iter()
            .chain(INTENDED.get().into_iter().flatten())
            .any(|folder| place.starts_with(folder))
            || place.ancestors().any(|folder| is_recorded(&home, folder))
    })
}

/// Whether a path, its target or any link on its way is at a place that `is_open`.
pub(crate) fn passes(path: &Path, is_open: impl Fn(&Path) -> bool) -> bool {
    let mut passes_open = false;
    let real = trace(path, |link, _| passes_open |= is_open(link));
    passes_open || real.is_none_or(|real| is_open(&real) || (real != path && is_open(path)))
}

fn folders(search_path: Option<&str>) -> Vec<PathBuf> {
    let listed = search_path.map(OsString::from).or_else(|| env::var_os("PATH"));
    env::split_paths(&listed.unwrap_or_else(|| USUAL_PATH.into())).collect()
}

/// `search_path`, or else our own `PATH`, without the folders in which a program could be planted.
pub fn safe_path(search_path: Option<&str>) -> OsString {
    let safe = folders(search_path).into_iter().filter(|folder| !is_plantable(folder));
    // An empty `PATH` would mean the current folder.
    env::join_paths(safe).ok().filter(|path| !path.is_empty()).unwrap_or_else(|| USUAL_PATH.into())
}

/// Looks a name up on `search_path`, or else on our own `PATH`. A program that is given with its
/// folder is the user's choice, wherever it lies, so only a sandbox may run it unchecked.
pub fn find(program: &str, search_path: Option<&str>) -> io::Result<PathBuf> {
    let runnable = |path: &Path| which::which_in(path, None::<&OsStr>, "/").ok();
    let lacking = |why| io::Error::new(io::ErrorKind::NotFound, format!("{program} {why}"));
    if program.contains('/') {
        return runnable(&std::path::absolute(program)?).ok_or_else(|| lacking("is no program"));
    }
    let whole = folders(search_path).into_iter().filter(|folder| folder.is_absolute());
    let mut passed_over = None;
    for found in whole.filter_map(|folder| runnable(&folder.join(program))) {
        if !is_plantable(&found) {
            return Ok(found);
        }
        passed_over.get_or_insert(found);
    }
    Err(passed_over.map_or_else(|| lacking("is not on PATH"), |found| planted(&found)))
}

/// Refuses a file that a sandbox could have written.
pub(crate) fn for_host(file: PathBuf) -> io::Result<PathBuf> {
    if is_plantable(&file) { Err(planted(&file)) } else { Ok(file) }
}

fn planted(file: &Path) -> io::Error {
    let why = "is where a sandboxed agent could have written it, so install it in another folder";
    io::Error::new(io::ErrorKind::PermissionDenied, format!("{} {why}", file.display()))
}

/// A command for the host. The programs that it starts in turn are found as safely.
pub fn command(program: &str) -> io::Result<Command> {
    let mut command = Command::new(for_host(find(program, None)?)?);
    command.env("PATH", safe_path(None));
    Ok(command)
}
