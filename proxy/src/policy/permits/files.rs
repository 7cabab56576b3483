//! Which of the host's files a session has.

use std::path::PathBuf;

use super::{CarryRules, Confinement};
use crate::policy::sandbox::{Bind, WorkspaceAccess};
use crate::policy::{
    AgentPolicy, Caller, FolderKind, Project, Purpose, Role, SessionContext, SessionId, SessionKey,
    StartPoint,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Workspace {
    /// The agent works in a scratch folder.
    Absent,
    ReadOnly,
    Writable,
}

/// The host's files in a sandbox.
#[derive(Clone)]
pub(crate) struct Files {
    /// What an owner gets, whether from the config or by default.
    pub(crate) access: WorkspaceAccess,
    pub(crate) workspace: Workspace,
    /// With this, the workspace is a private clone.
    pub(crate) branch: Option<BranchRules>,
    /// With this, a guest's folder is a read-only snapshot in place of the scratch folder.
    pub(crate) project: Option<Project>,
    /// Whether a session may name any folder, since it runs in the scratch folder whatever it names.
    pub(crate) ignores_cwd: bool,
    /// Whether some session of this agent can write the workspace, and so plant a link in it.
    pub(crate) workspace_is_tainted: bool,
    pub(crate) read_paths: Vec<PathBuf>,
    pub(crate) binds: Vec<Bind>,
    pub(crate) home_files: Vec<PathBuf>,
    /// Whether the user's toolchains and way of working come along.
    pub(crate) has_preset: bool,
}

#[derive(Clone)]
pub(crate) struct BranchRules {
    /// Whose branch it is. With no session key, it lasts for one run.
    pub(crate) session: Option<SessionKey>,
    pub(crate) id: Option<SessionId>,
    pub(crate) sender: Option<String>,
    /// The author of our own commits. With none, it is the user of git's config.
    pub(crate) author: Option<String>,
    pub(crate) start_from: Option<StartPoint>,
    pub(crate) carry: CarryRules,
    /// Whether the clone gets the agents' settings that git ignores, and the secrets that `carry` names.
    pub(crate) has_local_settings: bool,
    pub(crate) is_trial: bool,
    pub(crate) is_ahead: bool,
}

impl Files {
    /// Whether the agent writes the user's own checkout.
    pub(crate) fn writes_in_place(&self) -> bool {
        self.workspace == Workspace::Writable && self.branch.is_none()
    }

    pub(super) fn resolve(
        policy: &AgentPolicy,
        context: &SessionContext,
        confinement: &Confinement,
    ) -> Self {
        let is_sandboxed = confinement.sandboxed;
        let (settings, is_owner) = (&policy.sandbox, context.role() == Role::Owner);
        let has_host_files = is_owner && context.purpose != Purpose::Login;
        let configured = settings.workspace_access.unwrap_or(match context.folder {
            _ if settings.mode.is_some() || !confinement.under_bot => WorkspaceAccess::None,
            FolderKind { is_in_repository: true, .. } => WorkspaceAccess::Branch,
            _ => WorkspaceAccess::Rw,
        });
        let access = if has_host_files { configured } else { WorkspaceAccess::None };
        let is_trial = context.is_doctors();
        Self {
            branch: (is_sandboxed && access == WorkspaceAccess::Branch).then(|| BranchRules {
                session: context.key.clone().filter(|_| !is_trial),
                id: context.id,
                sender: context.person.as_ref().map(|person| person.id.clone()),
                author: context.person.as_ref().filter(|_| context.caller != Caller::Operator).map(
                    |it| {
                        let [id, channel] = [&it.id, &it.channel]
                            .map(|text| text.replace(|c: char| !c.is_alphanumeric(), "-"));
                        format!("{id} <{id}@{channel}.invalid>")
                    },
                ),
                carry: if is_trial { CarryRules::default() } else { CarryRules::resolve(policy) },
                has_local_settings: context.caller == Caller::Operator && !is_trial,
                start_from: context.start_from.clone(),
                is_trial,
                is_ahead: context.purpose == Purpose::Ahead,
            }),
            workspace: match access {
                WorkspaceAccess::None => Workspace::Absent,
                WorkspaceAccess::Rw if context.folder.is_in_settings => Workspace::ReadOnly,
                // Without `allow_write`, the kernel stops a shell command's writes too.
                WorkspaceAccess::Rw | WorkspaceAccess::Branch if policy.allow_write => {
                    Workspace::Writable
                }
                WorkspaceAccess::Ro | WorkspaceAccess::Rw | WorkspaceAccess::Branch => {
                    Workspace::ReadOnly
                }
            },
            has_preset: is_owner && is_sandboxed && policy.has_preset(),
            project: context.project.clone().filter(|_| !is_owner),
            ignores_cwd: !is_owner,
            access: configured,
            workspace_is_tainted: configured == WorkspaceAccess::Rw,
            read_paths: settings.read_paths.clone(),
            binds: if has_host_files { settings.binds.clone() } else { Vec::new() },
            home_files: if is_owner { settings.home_files.clone() } else { Vec::new() },
        }
    }
}
