//! Whether a change of the config takes anything from a session. In doubt, it does.

use std::path::Path;

use super::Permits;
use crate::policy::sandbox::{Bind, Preset, Settings, WorkspaceAccess};
use crate::policy::{AgentPolicy, GuestLimits, Role};

impl Permits {
    /// Names the first setting by which these permits give less than `old`, in this workspace.
    pub fn loss_since(&self, old: &Self, workspace: &Path) -> Option<&'static str> {
        // Every field is named, so that a new one cannot be overlooked.
        let AgentPolicy {
            agent: _,
            found_as: _,
            allow_write,
            push,
            ask,
            full_access,
            allow_unsandboxed_guests,
            guest_limits,
            env,
            sandbox: _,
            destinations_in: _,
            tools: _,
            // Their variables and network are among the agent's own by now.
            projects: _,
            restricted_mode_id,
            default_mode_id,
            full_access_mode_id,
        } = &old.policy;
        let (new, is_guest) = (&self.policy, self.role() == Role::Guest);
        let branches = self.files.branch.as_ref().zip(old.files.branch.as_ref());
        let losses = [
            ("allow_write", *allow_write && !new.allow_write),
            ("push", push.unwrap_or(true) && new.push != *push && new.push != Some(true)),
            ("ask", *ask < new.ask),
            ("full_access", *full_access && !new.full_access),
            (
                "allow_unsandboxed_guests",
                is_guest && *allow_unsandboxed_guests && !new.allow_unsandboxed_guests,
            ),
            ("a guest's limit", is_guest && is_lowered(guest_limits, &new.guest_limits)),
            ("env", env.iter().any(|(name, value)| new.env.get(name) != Some(value))),
            ("sandbox", self.loses_in_sandbox(old, workspace)),
            ("carry", branches.is_some_and(|(new, old)| new.carry.takes_from(&old.carry))),
            ("tools", self.tools.takes_from(&old.tools)),
            ("tools.elevated", old.elevatable && !self.elevatable),
            ("restricted_mode_id", *restricted_mode_id != new.restricted_mode_id),
            ("default_mode_id", *default_mode_id != new.default_mode_id),
            ("full_access_mode_id", *full_access_mode_id != new.full_access_mode_id),
        ];
        losses.into_iter().find_map(|(setting, is_lost)| is_lost.then_some(setting))
    }

    fn loses_in_sandbox(&self, old: &Self, workspace: &Path) -> bool {
        use WorkspaceAccess::{None as Hidden, Ro, Rw};
        let Settings {
            mode: _,
            preset,
            scope,
            workspace_access,
            backend,
            binds,
            container,
            read_paths,
            home_files,
            carry: _,
            network_allow,
            network_ask: _,
            registries,
            no_shield,
        } = &old.policy.sandbox;
        let new = &self.policy.sandbox;
        let shows_more = matches!(
            (workspace_access, new.workspace_access),
            (Some(Hidden), Some(Ro | Rw)) | (Some(Ro), Some(Rw))
        );
        // A new bind over what was already there can hide it, or make it read-only.
        let covers = |added: &Bind| {
            let mut shown =
                binds.iter().flat_map(|it| [&*it.source, &*it.target]).chain([workspace]);
            let overlaps = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
            shown.any(|path| overlaps(path, &added.source) || overlaps(path, &added.target))
        };
        let is_less = (*preset == Preset::Dev && new.preset != Preset::Dev)
            || (scope, backend, container) != (&new.scope, &new.backend, &new.container)
            || (*workspace_access != new.workspace_access && !shows_more)
            || old.is_on_branch() != self.is_on_branch()
            || (old.has_writable_workspace() && !self.has_writable_workspace())
            || lacks(&new.binds, binds)
            || new.binds.iter().any(|bind| !binds.contains(bind) && covers(bind))
            || lacks(&new.read_paths, read_paths)
            || lacks(&new.home_files, home_files)
            || lacks(&new.network_allow, network_allow)
            || lacks(&new.registries.listed, &registries.listed)
            || (registries.learns && !new.registries.learns)
            || (old.asks_about_destinations() && !self.asks_about_destinations());
        // A history stays on its own side of the sandbox, so a move either way ends the session.
        old.is_sandboxed() != self.is_sandboxed()
            || (*no_shield && !new.no_shield)
            || (old.is_sandboxed() && is_less)
    }
}

fn lacks<T: PartialEq>(new: &[T], old: &[T]) -> bool {
    old.iter().any(|item| !new.contains(item))
}

fn is_lowered(old: &GuestLimits, new: &GuestLimits) -> bool {
    let GuestLimits { memory_mb, processes, disk_mb, turn, calls_per_turn, tokens_per_day } = *old;
    new.memory_mb < memory_mb
        || new.processes < processes
        || new.disk_mb < disk_mb
        || new.turn < turn
        || new.calls_per_turn < calls_per_turn
        || new.tokens_per_day < tokens_per_day
}
