//! The files that are kept from every group.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ringclaw_proxy::sensitive::{Runs, has_secret_name, is_secret};
use ringclaw_proxy::{Project, unasked};

/// Tells which files of one checkout a chat must not see. The default hides none.
#[derive(Default)]
pub(crate) struct HiddenPaths(Option<Hidden>);

struct Hidden {
    /// The chat's project, and its real path.
    project: Option<(Project, PathBuf)>,
    /// The real path of the checkout's top.
    top: PathBuf,
}

impl HiddenPaths {
    /// Hides what a guest could not read: secret files, and whatever the chat's project hides.
    pub(crate) fn in_group(workspace: &Path, project: Option<&Project>) -> Self {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let own = real(workspace);
        let top = crate::checkout_top(&own).unwrap_or(&own).into();
        Self(Some(Hidden { project: project.map(|it| (it.clone(), real(&it.path))), top }))
    }

    pub(crate) fn hides_any(&self) -> bool {
        self.0.is_some()
    }

    /// `path` starts at the top of the checkout.
    pub(crate) fn hides(&self, path: &[u8]) -> bool {
        self.hides_file(path, None)
    }

    /// Also judges the content, if it is given.
    pub(crate) fn hides_file(&self, path: &[u8], content: Option<&[u8]>) -> bool {
        let Some(Hidden { project, top }) = &self.0 else { return false };
        // These hold tokens in forms that no classifier knows. Their names stay, since a change to
        // one is a warning.
        let is_private =
            path.split(|&byte| byte == b'/').any(|it| it.eq_ignore_ascii_case(b".git"))
                || unasked().runs(path) == Some(Runs::AsSettings);
        match (project, content) {
            (_, Some(_)) if is_private => true,
            (Some((project, root)), _) => {
                let path = Path::new(OsStr::from_bytes(path));
                // A checkout outside the project may be a copy of it, and has secrets of its own.
                project.hides(top.join(path).strip_prefix(root).unwrap_or(path), content)
            }
            (None, Some(content)) => is_secret(path, content),
            (None, None) => has_secret_name(path),
        }
    }
}
