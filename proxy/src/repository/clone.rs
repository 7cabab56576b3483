//! Makes a branch's clone. No agent has had it yet, and it has no config but ours, so nothing runs.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::{fs, io, thread};

use super::base::Source;
use super::branch::{Branch, Mark};
use super::git::{Git, GitError};
use super::host::{HostRepository, Settings};
use super::objects::Refs;
use super::work::{GIVEN, Given, Work};
use super::{carry, carry_list, inside, objects};
use crate::policy::BranchRules;
use crate::sensitive::holds_secret;
use crate::store::{self, remove_tree};

/// Git runs this in the place of the remote's end of a push.
const NO_PUSH: &str = "echo 'Nothing can be pushed from this sandbox. Commit your work, and ask the \
    user to send /push or /pr.' >&2; exit 1; :";
const COMMIT_HOOKS: [&str; 5] =
    ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-merge-commit"];
/// The largest hook that is copied, in bytes.
const MAX_HOOK: u64 = 1 << 20;

/// Checks out the session's tip. Gives notices of what could not be brought along.
pub(super) fn make(
    branch: &Branch,
    work: &Work,
    source: &Source,
    rules: &BranchRules,
) -> Result<Vec<String>, GitError> {
    let (host, checkout, draft) = (&source.host, branch.checkout(), branch.folder().join("draft"));
    // A clone that a crash left half made must not pass for the agent's work.
    remove_tree(&draft)?;
    let (home, may_mount) = (&source.home, source.may_mount);
    let (settings, load) = thread::scope(|scope| {
        let gather = || {
            let folders = carry_list::folders(host, &branch.workspace, &rules.carry)?;
            Ok::<_, GitError>(carry::Load::gather(home, host, folders, may_mount))
        };
        let (load, settings) = (scope.spawn(gather), host.settings()?);
        check_out(&draft, branch, work, source, &settings)?;
        let load = load.join().map_err(|_| io::Error::other("a thread failed"))?;
        load.map(|load| (settings, load))
    })?;
    let mut notices = Vec::new();
    let within = branch.workspace.strip_prefix(&host.root).unwrap_or(Path::new(""));
    carry::make_folder(&draft, within)?;
    if let Err(error) = bring_hooks(&draft, host, &settings) {
        notices.push(format!("Your commit hooks do not run in the agent's clone: {error}."));
    }
    notices.extend(load.bring(branch, &draft)?);
    branch.mark(Mark::Touched, false)?;
    fs::rename(draft, checkout)?;
    Ok(notices)
}

/// Gives notices of what no clone of this project has.
pub(super) fn lacks(checkout: &Path) -> Vec<String> {
    let mut notices = Vec::new();
    let attributes = Some(checkout.join(".gitattributes")).filter(|file| !file.is_symlink());
    if attributes
        .and_then(|file| fs::read_to_string(file).ok())
        .is_some_and(|text| text.contains("filter=lfs"))
    {
        notices.push("Files that Git LFS keeps are only pointers in the agent's clone.".into());
    }
    if checkout.join(".gitmodules").exists() {
        notices.push("Submodules are empty folders in the agent's clone.".into());
    }
    notices
}

fn check_out(
    checkout: &Path,
    branch: &Branch,
    work: &Work,
    source: &Source,
    settings: &Settings,
) -> Result<(), GitError> {
    let (host, own) = (&source.host, checkout.join(".git"));
    let folders = ["objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks"];
    folders.iter().try_for_each(|folder| fs::create_dir_all(own.join(folder)))?;
    fs::write(own.join("HEAD"), format!("ref: {}\n", work.now.followed))?;
    let mut refs = branch.given()?;
    fs::write(own.join("config"), config(source, settings, work, &refs))?;
    fs::write(own.join("info/exclude"), host.private_ignore_rules(settings))?;
    if let Ok(patterns) = fs::read(host.own.join("info/sparse-checkout")) {
        fs::write(own.join("info/sparse-checkout"), patterns)?;
    }
    inside::connect(&own, &branch.store())?;
    fs::copy(branch.store().join(GIVEN), own.join(GIVEN))?;
    refs.extend(work.now.tip.clone().map(|tip| (work.now.followed.clone(), tip)));
    objects::write_refs(&own, &refs)?;
    if work.now.tip.is_some() {
        Git::ours(checkout).run(&["-c", "checkout.workers=0", "reset", "--quiet", "--hard"])?;
    }
    Ok(())
}

/// Gives our config to a clone that was made without a mirror. No agent may have it at the time.
pub(super) fn reconfigure(branch: &Branch, work: &Work, source: &Source) -> Result<(), GitError> {
    let own = branch.checkout().join(".git");
    let is_plain = own.symlink_metadata().is_ok_and(|it| it.is_dir())
        && own.join("config").symlink_metadata().is_ok_and(|it| it.is_file());
    if is_plain {
        let config = [
            fs::read(own.join("config"))?,
            config(source, &source.host.settings()?, work, &branch.given()?).into(),
        ];
        store::replace(&own.join("config"), &config.join(&b'\n'))?;
        store::write(
            &own.join(GIVEN),
            &Given { refs: work.base_ref.clone().zip(work.base.clone()).into_iter().collect() },
        )?;
    }
    Ok(())
}

pub(super) fn config(source: &Source, settings: &Settings, work: &Work, given: &Refs) -> String {
    let mirror = source.mirror.repository();
    let mut entries = vec![
        ("user".into(), "name", settings.get("user.name").unwrap_or("RingClaw").into()),
        ("user".into(), "email", settings.get("user.email").unwrap_or("ringclaw@localhost").into()),
    ];
    for key in
        ["ignorecase", "precomposeunicode", "filemode", "sparsecheckout", "sparsecheckoutcone"]
    {
        entries.extend(
            settings.get(&format!("core.{key}")).map(|it| ("core".to_owned(), key, it.to_owned())),
        );
    }
    let hooks = hooks_in_checkout(&source.host, settings);
    entries.extend(hooks.map(|path| ("core".into(), "hooksPath", path.to_string_lossy().into())));
    let origin = [
        ("url", &*mirror.to_string_lossy()),
        ("fetch", "+refs/heads/*:refs/remotes/origin/*"),
        ("receivepack", NO_PUSH),
    ];
    entries.extend(origin.map(|(key, value)| ("remote \"origin\"".into(), key, value.into())));
    // Then `git pull` and a bare `git rebase` work, on the base and on the session's own branch.
    let on_origin = work.base_ref.as_ref().and_then(|base| {
        base.strip_prefix("refs/heads/").or(base.strip_prefix("refs/remotes/origin/"))
    });
    if let Some(base) =
        on_origin.filter(|it| given.contains_key(&format!("refs/remotes/origin/{it}")))
    {
        for name in [base].into_iter().chain(work.now.followed.strip_prefix("refs/heads/")) {
            let section = format!("branch \"{}\"", escaped(name));
            entries.extend([
                (section.clone(), "remote", "origin".into()),
                (section, "merge", format!("refs/heads/{base}")),
            ]);
        }
    }
    // With any other default, git would object to the upstream's name before we could name `/push`.
    entries.push(("push".into(), "default", "current".into()));
    let lines = entries
        .iter()
        .map(|(section, key, value)| format!("[{section}]\n\t{key} = \"{}\"\n", escaped(value)));
    [source.host.format.config()].into_iter().chain(lines).collect()
}

pub(super) fn escaped(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

/// The user's hooks folder, from the root, if it is among the project's files.
fn hooks_in_checkout(host: &HostRepository, settings: &Settings) -> Option<std::path::PathBuf> {
    let hooks = crate::policy::fold(&host.hooks(settings));
    let within =
        hooks.strip_prefix(&host.root).ok().filter(|_| !hooks.starts_with(&host.common))?;
    Some(Path::new(".").join(within))
}

/// Copies the project's commit hooks that no commit holds, such as those that husky generates.
fn bring_hooks(checkout: &Path, host: &HostRepository, settings: &Settings) -> io::Result<()> {
    let (from, in_checkout) = (host.hooks(settings), hooks_in_checkout(host, settings));
    let to = match &in_checkout {
        Some(within) if from.is_dir() && !checkout.join(within).exists() => {
            carry::make_folder(checkout, within)?;
            fs::write(checkout.join(within).join(".gitignore"), "*\n")?;
            checkout.join(within)
        }
        None if from.starts_with(&host.common) => checkout.join(".git/hooks"),
        _ => return Ok(()),
    };
    // Husky's stubs call `h`, or `husky.sh`, which lie beside them.
    for name in COMMIT_HOOKS.into_iter().chain(["h", "husky.sh"]) {
        let Ok((real, about)) =
            from.join(name).canonicalize().and_then(|it| Ok((it.clone(), it.metadata()?)))
        else {
            continue;
        };
        let script = real
            .strip_prefix(&host.root)
            .ok()
            .filter(|it| checkout.join(it).is_file() && !real.starts_with(&host.common));
        if let Some(script) = script.filter(|_| in_checkout.is_none()) {
            symlink(Path::new("../..").join(script), to.join(name))?;
        } else if about.is_file() {
            let text = if about.len() <= MAX_HOOK { Some(fs::read(&real)?) } else { None };
            let text = text.filter(|text| !holds_secret(text));
            fs::write(
                to.join(name),
                text.ok_or_else(|| {
                    io::Error::other(format!("{name} is over 1 MiB, or holds a secret"))
                })?,
            )?;
            fs::set_permissions(
                to.join(name),
                PermissionsExt::from_mode(about.permissions().mode() & 0o755),
            )?;
        }
    }
    Ok(())
}
