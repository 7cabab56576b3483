//! An agent with no sandbox. Under the bot it runs behind the shield: the host as it is, less
//! RingClaw's home.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::backend::{
    ALLOW_NESTING, Backend, Inlays, bwrap, despite_passing_mounts, mount_all, nests_in, run_true,
};
use super::view::{Access, Purpose, View};
use crate::audit::Kind;
use crate::fault::Fault;
use crate::home::follow;
use crate::keeper::Keeper;
use crate::launch::Launch;
use crate::policy::sandbox::BackendName;
use crate::repository::Layout;
use crate::{Home, Permits};

/// Starts a keeper on the host: behind the shield, if that is due and works. It may use the
/// folders of a session's `clone`.
pub(crate) fn on_host(
    permits: &Permits,
    home: &Home,
    clone: Option<&Layout>,
    launch: &Launch,
) -> io::Result<(Keeper, Vec<Kind>)> {
    let launch = &launch.on_host()?;
    let confined = |by: &str| Kind::Confined { by: by.into() };
    let mut events = Vec::from_iter(permits.confinement.under_bot.then(|| confined("none")));
    if permits.confinement.under_bot && permits.confinement.shielded {
        // For any other user, bubblewrap makes a user namespace by itself.
        let own_user_namespace = nix::unistd::geteuid().is_root();
        let is_on_overlay = clone.and_then(Layout::overlay).is_some();
        let launch = Launch { own_user_namespace, is_on_overlay, ..launch.clone() };
        let start = || Keeper::start(Some(wrapper(permits, home, clone)?), &launch);
        match despite_passing_mounts(start) {
            Ok((keeper, _)) => return Ok((keeper, vec![confined("shield")])),
            // Outside that mount, a command would find the carried folders empty.
            Err(cause) if is_on_overlay => return Err(cause),
            Err(cause) => {
                let reason = format!("the agent can read RingClaw's home ({cause}): {}", fix());
                events.push(Kind::NotEnforced { key: permits.key("sandbox.shield"), reason });
            }
        }
    }
    Ok((Keeper::start(None, launch)?.0, events))
}

/// Whether the shield is on and works here, and if so what it costs the agent.
pub(crate) fn try_shield(permits: &Permits, home: &Home) -> Result<Vec<Fault>, Fault> {
    let open = |fix| {
        Fault::new("the agent can read RingClaw's tokens, and approve its own challenges", fix)
    };
    if !permits.confinement.shielded {
        return Err(open(format!("unset {}", permits.key("sandbox.shield"))));
    }
    let costs = view(home, &[])?.cover_costs();
    trial().and_then(run_true).map(|()| costs).map_err(|_| open(fix()))
}

/// What stands in the way of a sandbox of the agent's own, behind a shield that works.
pub(crate) fn try_nesting(permits: &Permits) -> Result<(), Fault> {
    let [mode, shield] = ["sandbox.mode", "sandbox.shield"].map(|key| permits.key(key));
    trial().is_ok_and(nests_in).then_some(()).ok_or_else(|| {
        Fault::new(
            "this system forbids nesting, so a sandbox of the agent's own fails behind the shield",
            format!("set {mode} to \"all\", or {shield} to false, or {ALLOW_NESTING}"),
        )
    })
}

fn trial() -> io::Result<Command> {
    let mut trial = bwrap()?;
    // Root would pass without a user namespace, which its keeper goes on to need.
    trial.args(["--unshare-user", "--dev-bind", "/", "/"]);
    Ok(trial)
}

fn fix() -> String {
    if cfg!(target_os = "macos") {
        return "macOS has no shield, so set sandbox.mode to \"all\", with Docker or Podman".into();
    }
    <dyn Backend>::named(BackendName::Bubblewrap).fix(io::ErrorKind::Other)
}

fn view(home: &Home, open: &[PathBuf]) -> Result<View, Fault> {
    let mut view = View::default();
    view.show(Path::new("/"), Access::Write, Purpose::System);
    view.hide(&home.private())?;
    let always = [Some(home.workspace()), std::env::current_exe().ok()];
    for open in always.iter().flatten().chain(open).filter_map(|path| follow(path)) {
        if follow(home.path()).is_some_and(|home| open.starts_with(home)) {
            view.show(&open, Access::Write, Purpose::Workspace);
        }
    }
    Ok(view)
}

/// A command that runs its further arguments behind the shield.
fn wrapper(permits: &Permits, home: &Home, clone: Option<&Layout>) -> io::Result<Command> {
    let mut bwrap = bwrap()?;
    clone.and_then(Layout::overlay).iter().for_each(|overlay| overlay.hold(&mut bwrap));
    let open = clone.iter().flat_map(|it| [&it.checkout].into_iter().chain(&it.lenders));
    let mut view = view(home, &Vec::from_iter(open.cloned())).map_err(io::Error::other)?;
    if let Some(folder) = permits.attachments() {
        view.keep(folder, Access::Read, Purpose::Attachments);
    }
    mount_all(&mut bwrap, &view, &Inlays::default(), "--dev-bind");
    bwrap.arg("--");
    Ok(bwrap)
}
