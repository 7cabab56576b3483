//! A sandbox's own `/etc/hosts`, which leads each listed name to its service.

use std::path::Path;
use std::{fs, io};

use super::plan::Plan;
use super::view::{Access, Mount, Purpose};
use crate::services::Services;

const HOSTS: &str = "/etc/hosts";
/// What an engine would have written.
const IN_A_CONTAINER: &str = "127.0.0.1 localhost sandbox\n::1 localhost\n";

/// Puts the file in the place of the usual one. A bind of the user's at that place stays.
pub(super) fn add(plan: &mut Plan, services: &Services, has_image: bool) -> io::Result<()> {
    if services.names.is_empty() {
        return Ok(());
    }
    let usual = if has_image { IN_A_CONTAINER.into() } else { fs::read(HOSTS).unwrap_or_default() };
    let source = plan.run.join("hosts");
    fs::write(&source, services.hosts_file(&String::from_utf8_lossy(&usual)))?;
    // Where the host's file is a link, the sandbox has that link too.
    let target = fs::canonicalize(HOSTS).ok().filter(|_| !has_image);
    let target = target.unwrap_or_else(|| Path::new(HOSTS).into());
    let mounts = &mut plan.view.mounts;
    if !mounts.iter().any(|it| it.target == target && it.purpose == Purpose::Bind) {
        mounts.retain(|it| it.target != target);
        mounts.push(Mount { source, target, access: Access::Read, purpose: Purpose::System });
    }
    Ok(())
}
