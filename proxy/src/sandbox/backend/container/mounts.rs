//! A plan's view, as the `--volume` options of a container.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::sandbox::plan::Plan;
use crate::sandbox::view::{Access, Mount, Purpose};

/// Makes the stand-ins that the options name, in the run's own folder.
pub(super) fn options(plan: &Plan) -> io::Result<Vec<String>> {
    let stand_ins = plan.run.join("covers");
    fs::create_dir_all(&stand_ins)?;
    let mut binds: Vec<Mount> = Vec::new();
    for (number, mount) in plan.view.in_order().into_iter().enumerate() {
        let mut bind = mount.clone();
        // A cover is an empty folder and not a tmpfs, which podman fills with a copy of what it covers.
        if mount.is_cover() {
            bind.source = stand_ins.join(number.to_string());
            fs::create_dir_all(&bind.source)?;
        }
        // An engine refuses two mounts at one place, so keep the later one, which would hide the other.
        binds.retain(|earlier| earlier.target != bind.target);
        binds.push(bind);
    }
    binds.extend(below_read_only(&binds)?);
    let [shut_file, shut_folder] = ["file", "folder"].map(|name| stand_ins.join(name));
    let shut = plan.view.left_to_shut().map(|(path, is_folder)| Mount {
        source: if *is_folder { shut_folder.clone() } else { shut_file.clone() },
        target: path.clone(),
        access: Access::Read,
        purpose: Purpose::Workspace,
    });
    binds.extend(shut);
    make(&shut_file, false).and(make(&shut_folder, true))?;
    for path in [&shut_file, &shut_folder] {
        fs::set_permissions(path, Permissions::from_mode(0o000))?;
    }

    for bind in &binds {
        if let Some(place) = in_new_folder(&binds, &bind.target) {
            make(&place, bind.source.is_dir())?;
        }
    }
    for (link, holds) in plan.view.loose_links() {
        if let Some(place) = in_new_folder(&binds, link).filter(|it| it.symlink_metadata().is_err())
        {
            place.parent().map(fs::create_dir_all).transpose()?;
            symlink(holds, place)?;
        }
    }
    plan.view.cover_costs().iter().for_each(|cost| tracing::warn!("{cost}"));
    binds.iter().map(option).collect()
}

/// An engine makes a folder read-only, but not a file system that is mounted below it.
fn below_read_only(binds: &[Mount]) -> io::Result<Vec<Mount>> {
    // Elsewhere, the engine's machine sees each folder as one file system.
    let table = cfg!(target_os = "linux").then(|| fs::read("/proc/self/mounts")).transpose()?;
    let table = String::from_utf8_lossy(table.as_deref().unwrap_or_default());
    // Any other escape leaves a backslash, which is refused.
    let points =
        table.lines().filter_map(|line| Some(line.split(' ').nth(1)?.replace(r"\040", " ")));
    let mut below = Vec::new();
    for source in points.map(PathBuf::from).collect::<BTreeSet<_>>() {
        for outer in binds.iter().filter(|it| it.access != Access::Write && it.source != source) {
            let Ok(rest) = source.strip_prefix(&outer.source) else { continue };
            let target = outer.target.join(rest);
            let is_over_it = |it: &Mount| {
                target.starts_with(&it.target) && !outer.target.starts_with(&it.target)
            };
            if !binds.iter().any(is_over_it) {
                below.push(Mount { source: source.clone(), target, ..outer.clone() });
            }
        }
    }
    Ok(below)
}

/// Where a path lies on the host, if that is in a folder which this run has made. The engine could
/// not make a mount point in a read-only one, and in any other would make it as root.
fn in_new_folder(binds: &[Mount], inside: &Path) -> Option<PathBuf> {
    let around = binds.iter().filter(|it| inside.starts_with(&it.target) && inside != it.target);
    let outer = around.max_by_key(|outer| outer.target.components().count())?;
    let is_new = outer.is_cover() || outer.purpose == Purpose::Temporary;
    Some(outer.source.join(inside.strip_prefix(&outer.target).ok().filter(|_| is_new)?))
}

fn make(path: &Path, is_folder: bool) -> io::Result<()> {
    match path.parent() {
        _ if path.exists() => Ok(()),
        Some(parent) if !is_folder => {
            fs::create_dir_all(parent).and(File::create_new(path).map(drop))
        }
        _ => fs::create_dir_all(path),
    }
}

/// A file of the working folder, as the agent would see it. An engine in a virtual machine mounts an
/// empty folder for one that it is not given, and says nothing.
pub(super) fn landmark(plan: &Plan) -> Option<PathBuf> {
    const MAX_LANDMARKS: usize = 64;
    let mounts = plan.view.in_order();
    let around = mounts
        .iter()
        .rfind(|it| plan.folder.starts_with(&it.target))
        .filter(|it| !it.is_cover())?;
    let entries =
        fs::read_dir(around.source.join(plan.folder.strip_prefix(&around.target).ok()?)).ok()?;
    let is_mounted = |path: &PathBuf| {
        let shut = plan.view.left_to_shut().map(|it| &it.0);
        mounts.iter().map(|it| &it.target).chain(shut).any(|it| it.starts_with(path))
    };
    let paths = entries.flatten().map(|entry| (plan.folder.join(entry.file_name()), entry));
    let paths = paths.filter(|(path, _)| path.to_str().is_some() && !is_mounted(path));
    // The oldest is the least likely to be gone by the time that the container looks.
    let dated = paths
        .take(MAX_LANDMARKS)
        .filter_map(|(path, entry)| Some((entry.metadata().ok()?.modified().ok()?, path)));
    dated.min().map(|(_, path)| path)
}

pub(super) fn volume(source: &Path, target: &Path, access: Access) -> io::Result<String> {
    let (source, target) = (source.into(), target.into());
    option(&Mount { source, target, access, purpose: Purpose::Keeper })
}

/// Writes one `--volume` option. In `--mount`, podman's service takes what follows a comma for an
/// option, quoted or not.
fn option(bind: &Mount) -> io::Result<String> {
    let is_plain =
        |text: &&str| !text.contains(|it: char| it == ':' || it == '\\' || it.is_control());
    let [source, target] = [&bind.source, &bind.target].map(|path| {
        let odd = || format!("an engine takes no colon or backslash in a path: rename {path:?}");
        path.to_str().filter(is_plain).ok_or_else(|| io::Error::other(odd()))
    });
    let access = if bind.access == Access::Write { "rw" } else { "ro" };
    Ok(format!("--volume={}:{}:{access}", source?, target?))
}
