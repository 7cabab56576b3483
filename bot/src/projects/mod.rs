//! What a project's guests are shown, and which files are kept from every group.

mod hidden;
mod notices;

use std::io;

use ringclaw_proxy::Project;
use ringclaw_proxy::repository::Snapshot;

pub(crate) use self::hidden::HiddenPaths;

pub(crate) const NO_FILES: &str = "[RingClaw: you are talking to a guest. You have no files and \
    cannot run commands, so say that if you are asked about any code or file.]";

/// The snapshot that a guest's agent has.
#[derive(Clone, PartialEq)]
pub(crate) struct SnapshotVersion {
    snapshot: String,
    /// The text that tells the agent what it sees.
    pub(crate) note: String,
}

impl SnapshotVersion {
    /// Returns the version that an agent would get if it started now.
    pub(crate) async fn of(project: Option<&Project>) -> io::Result<Option<Self>> {
        let Some(project) = project.cloned() else { return Ok(None) };
        let look = move || {
            let id = Snapshot::id(&project).map_err(|why| io::Error::other(why.to_string()))?;
            let note = format!(
                "[RingClaw: you are talking to a guest. Your folder is a read-only snapshot of the \
                 project {:?} at commit {}. Read and search it to answer. It has no history and \
                 nothing uncommitted, and some files may be hidden. You cannot change files, run \
                 programs or fetch pages.]",
                project.name, id.commit
            );
            Ok(Some(Self { snapshot: id.name, note }))
        };
        tokio::task::spawn_blocking(look).await?
    }
}

/// The innermost project that a folder lies in.
pub(crate) fn around<'a>(folder: &std::path::Path, projects: &'a [Project]) -> Option<&'a Project> {
    let holds = |project: &&Project| {
        folder.starts_with(&project.path)
            || project.path.canonicalize().is_ok_and(|it| folder.starts_with(it))
    };
    projects.iter().filter(holds).max_by_key(|project| project.path.components().count())
}
