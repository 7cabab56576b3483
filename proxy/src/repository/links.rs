//! `branches/by-session/N` is a link to session N's branch, so that finding it reads no other.

use std::collections::HashSet;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{fs, io};

use super::branch::Branch;
use crate::store::create_private;
use crate::{Home, SessionId};

const LINKS: &str = "by-session";

impl Branch {
    /// A bot's session's branch, even if that has ended or [been pruned](Self::is_pruned).
    pub fn of_session(home: &Home, session: SessionId) -> Option<Self> {
        let has_commits = |it: &Self| it.pruned_work().is_some_and(|work| work.has_commits());
        Self::linked(home, session).filter(|it| !it.is_pruned() || has_commits(it))
    }

    /// Every session that has a branch, or has had one. It reads one folder and no file.
    pub fn sessions(home: &Home) -> HashSet<SessionId> {
        let links = fs::read_dir(home.branches().join(LINKS)).into_iter().flatten().flatten();
        links.filter_map(|link| link.file_name().to_str()?.parse().ok().map(SessionId)).collect()
    }

    pub(super) fn linked(home: &Home, session: SessionId) -> Option<Self> {
        let all = Self::folder_of_all(home);
        let target = fs::read_link(all.join(LINKS).join(session.to_string())).ok()?;
        Self::read(all.join(target.file_name()?)).ok().filter(|it| it.session == Some(session))
    }

    /// Makes this its session's branch, in the place of any other.
    pub fn link(&self) -> io::Result<()> {
        let Some(link) = self.link_path().filter(|_| !self.is_linked()) else { return Ok(()) };
        create_private(self.folder().with_file_name(LINKS))?;
        let draft = self.folder().join("link");
        _ = fs::remove_file(&draft);
        symlink(format!("../{}", self.id), &draft)?;
        fs::rename(draft, link)
    }

    pub(super) fn unlink(&self) -> io::Result<()> {
        self.link_path().filter(|_| self.is_linked()).map_or(Ok(()), fs::remove_file)
    }

    /// Whether a session of the bot's would go on in this folder.
    pub(super) fn is_linked(&self) -> bool {
        self.link_path()
            .is_some_and(|link| fs::read_link(link).is_ok_and(|it| it.ends_with(&self.id)))
    }

    fn link_path(&self) -> Option<PathBuf> {
        Some(self.folder().with_file_name(LINKS).join(self.session?.to_string()))
    }
}
