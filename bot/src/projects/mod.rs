//! What a project means in its chats: what guests are shown, and what is kept from them.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ringclaw_proxy::Project;
use ringclaw_proxy::repository::Snapshot;

use crate::channels::Channel;
use crate::lock;

pub(crate) const NO_FILES: &str = "[RingClaw: you are talking to a guest. You have no files and \
    cannot run commands, so say that if you are asked about any code or file.]";

/// The snapshot that a guest's agent has.
#[derive(Clone, PartialEq)]
pub(crate) struct SnapshotVersion {
    snapshot: String,
    /// The text that tells the agent what it sees.
    pub(crate) note: String,
}

/// A project's chat, in which guests may read what is posted for an owner.
#[derive(Clone)]
pub(crate) struct Audience {
    pub(crate) channel: Arc<dyn Channel>,
    pub(crate) chat: String,
    pub(crate) project: Project,
}

/// Tells which files of one checkout a chat must not see. The default hides none.
#[derive(Default)]
pub(crate) struct HiddenPaths(Option<Hidden>);

struct Hidden {
    project: Project,
    /// The real paths of the project, and of the checkout's top.
    root: PathBuf,
    top: PathBuf,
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

impl Audience {
    /// Whether the chat has guests now. Check before each post, since a guest can be admitted
    /// during a turn.
    pub(crate) fn has_guests(&self) -> bool {
        let trust = lock(self.channel.trust());
        self.project.guests_read || trust.guests.get(&self.chat).is_some_and(|ids| !ids.is_empty())
    }

    pub(crate) fn hidden_paths(&self, workspace: &Path) -> HiddenPaths {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        HiddenPaths(self.has_guests().then(|| {
            let own = real(workspace);
            let top = crate::checkout_top(&own);
            let (root, top) = (real(&self.project.path), top.unwrap_or(&own).into());
            Hidden { project: self.project.clone(), root, top }
        }))
    }
}

impl HiddenPaths {
    pub(crate) fn hides_any(&self) -> bool {
        self.0.is_some()
    }

    /// `path` starts at the top of the checkout.
    pub(crate) fn hides(&self, path: &[u8]) -> bool {
        self.hides_file(path, None)
    }

    /// Also judges the content, if it is given.
    pub(crate) fn hides_file(&self, path: &[u8], content: Option<&[u8]>) -> bool {
        self.0.as_ref().is_some_and(|Hidden { project, root, top }| {
            let path = Path::new(OsStr::from_bytes(path));
            // A checkout outside the project may be a copy of it, and has secrets of its own.
            project.hides(top.join(path).strip_prefix(root).unwrap_or(path), content)
        })
    }
}
