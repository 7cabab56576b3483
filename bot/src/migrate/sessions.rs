//! Version 0.1 had no session numbers. It found a session's things by its key, sender and folder.

use std::collections::BTreeSet;
use std::{fs, io};

use ring::digest::{SHA256, digest};
use ringclaw_proxy::repository::Branch;
use ringclaw_proxy::store::{self, Versioned};
use ringclaw_proxy::{Home, Role, SessionId};
use serde::{Deserialize, Serialize};

use crate::session_list::{Record, Records};
use crate::{audit_files, checkpoint};

#[derive(Serialize, Deserialize)]
struct Bookmarks {
    sessions: Vec<Bookmark>,
}

impl Versioned for Bookmarks {
    const VERSION: u32 = 1;
}

#[derive(Serialize, Deserialize)]
struct Bookmark {
    conversation: String,
    #[serde(default)]
    sender: String,
    role: Role,
    session_id: Option<String>,
    #[serde(default)]
    workspace: String,
}

#[derive(Deserialize)]
struct AuditLine {
    conversation: String,
    sender_id: String,
}

/// Numbers the sessions, and then hands each its branch and its checkpoints.
pub(super) fn number(home: &Home) -> io::Result<()> {
    // The mark outlasts a crash between the two halves.
    let unfinished = home.sessions().with_added_extension("migrating");
    let old = match store::read(&home.sessions()) {
        Ok(Some(Bookmarks { sessions })) => Some(sessions),
        // Branches outlive a damaged list.
        Ok(None) => {
            let branches = bots_branches(home);
            (!branches.is_empty() && branches.iter().all(|it| it.session.is_none())).then(Vec::new)
        }
        Err(_) => None,
    };
    if let Some(sessions) = old {
        store::replace(&unfinished, &[])?;
        store::write(&home.sessions(), &records(home, sessions))?;
    }
    if !unfinished.exists() {
        return Ok(());
    }
    let Records { sessions, .. } = store::read(&home.sessions())?.unwrap_or_default();
    let mut branches = bots_branches(home);
    for record in sessions.iter().filter(|record| record.role == Role::Owner) {
        let key = record.key.unnumbered().to_string();
        for branch in
            branches.iter_mut().filter(|it| is_branch_of(it, &key, &record.sender, &record.folder))
        {
            branch.session = Some(record.id);
            branch.save()?;
            branch.link()?;
        }
        let old = home.checkpoints().join(hashed(&[&key, &record.sender, &record.folder], 16));
        if old.exists() {
            fs::rename(old, home.checkpoints().join(record.id.to_string()))?;
        }
    }
    fs::remove_file(unfinished)
}

/// A bookmark held only a person's latest folder, and went when their agent crashed. So a branch or
/// checkpoints with no bookmark make a session too.
fn records(home: &Home, mut marks: Vec<Bookmark>) -> Records {
    let unmarked = |conversation: &str, sender: &str, workspace: &str| {
        let [conversation, sender, workspace] = [conversation, sender, workspace].map(Into::into);
        Bookmark { conversation, sender, workspace, role: Role::Owner, session_id: None }
    };
    for branch in bots_branches(home) {
        let (Some(key), Some(sender)) = (&branch.conversation, &branch.sender) else { continue };
        let is_its =
            |it: &Bookmark| is_branch_of(&branch, &it.conversation, &it.sender, &it.workspace);
        if !marks.iter().any(|mark| mark.role == Role::Owner && is_its(mark)) {
            marks.push(unmarked(key, sender, &branch.workspace.to_string_lossy()));
        }
    }
    let (latest, earlier) = audit_files(home);
    let logs: Vec<_> = earlier.into_iter().chain([latest]).flat_map(fs::read_to_string).collect();
    let lines = logs.iter().flat_map(|log| log.lines()).flat_map(serde_json::from_str);
    let mut people: BTreeSet<_> =
        lines.map(|it: AuditLine| (it.conversation, it.sender_id)).collect();
    people.extend(marks.iter().map(|mark| (mark.conversation.clone(), mark.sender.clone())));
    for entry in fs::read_dir(home.checkpoints()).into_iter().flatten().flatten() {
        let is_named = |parts: &[&str]| entry.file_name() == *hashed(parts, 16);
        if !marks.iter().any(|it| is_named(&[&it.conversation, &it.sender, &it.workspace]))
            && let Some(folder) = checkpoint::workspace_of(&entry.path())
            && let folder = folder.to_string_lossy()
            && let Some((key, sender)) =
                people.iter().find(|(key, id)| is_named(&[key, id, &folder]))
        {
            marks.push(unmarked(key, sender, &folder));
        }
    }

    let mut records = Records::default();
    for Bookmark { conversation, sender, role, session_id, workspace } in marks {
        records.last_id += 1;
        let id = SessionId(records.last_id);
        let mut record = records
            .numbered(id, Record::new(id, (&*conversation).into(), &sender, role, &workspace));
        record.acp_id = session_id;
        // The folder keeps its name, since the agent's history holds the paths of its files.
        if record.key.number.is_none() {
            record.attachments = hashed(&[&conversation, &sender], 12);
        }
        records.sessions.push(record);
    }
    records
}

/// The branches that a session of the bot's would go on with.
fn bots_branches(home: &Home) -> Vec<Branch> {
    Branch::all(home).into_iter().filter(|it| it.sender.is_some() && !it.has_ended()).collect()
}

fn is_branch_of(branch: &Branch, key: &str, sender: &str, folder: &str) -> bool {
    (branch.conversation.as_deref(), branch.sender.as_deref()) == (Some(key), Some(sender))
        && fs::canonicalize(folder).unwrap_or(folder.into()) == branch.workspace
}

fn hashed(parts: &[&str], length: usize) -> String {
    crate::hex(digest(&SHA256, parts.join("\0").as_bytes()).as_ref().iter().take(length))
}
