//! Checks a set-up, and proves its policy. It needs no running bot.

mod agents;
mod files;
mod project_settings;
mod proof;
mod subject;
mod toolchains;
mod trial;

use std::io;
use std::path::{Path, PathBuf};

use ringclaw_proxy::explain::{self, Credential, Explanation};
use ringclaw_proxy::store::create_private;
use ringclaw_proxy::{Caller, Home, Permits, Role, SessionContext, SessionKey};

pub use self::subject::ExplainArguments;
use self::subject::Subject;
use crate::Config;
use crate::agents::{AgentSpec, folders};
use crate::channels::ringcentral;
use crate::words::Fault;
pub use crate::words::{Finding, Verdict};

/// Hands each section to `show` as soon as it is known.
///
/// `proxy` is `ringclaw-proxy`, and `probe` is `ringclaw`.
pub async fn examine(
    home: &Home,
    proxy: &Path,
    probe: &Path,
    show: &mut dyn FnMut(&str, &[Finding]) -> io::Result<()>,
) -> io::Result<()> {
    let config = match Config::load(home) {
        Ok(config) => config,
        Err(why) => return show("Files", &[Finding::problem("config", why, "correct that line")]),
    };
    let mut files = files::check(home, &config, ringcentral::checks::judge_warning);
    if let Err(error) = create_private(home.workspace()) {
        let text = format!("cannot write in {}: {error}", home.path().display());
        files.push(Finding::problem("home", text, "fix that, or set RINGCLAW_HOME"));
    }
    if !proxy.is_file() {
        let fix = "install RingClaw's three programs in one folder";
        files.push(Finding::problem("proxy", format!("cannot find {}", proxy.display()), fix));
        return show("Files", &files);
    }
    show("Files", &files)?;
    let agent = AgentSpec::new(home, &config, config.default_agent.as_deref());
    let policy = agent.map(|it| it.agent.policy).unwrap_or_default();
    let backends: Vec<_> = explain::every_backend(proxy, &policy).collect();
    let one_works = backends.iter().any(|(_, tried)| tried.is_ok());
    let backends = backends.into_iter().map(|(name, tried)| match tried {
        Ok(()) => Finding::good(&name, "works"),
        // Only note the failure: an agent that needs this backend reports it in its own section.
        Err(broken) if one_works => Finding::warning(&name, broken.cause, broken.fix).noted(),
        Err(broken) => Finding::warning(&name, broken.cause, broken.fix),
    });
    show("Sandbox backends", &backends.collect::<Vec<_>>())?;
    show("RingCentral", &ringcentral::checks::check(config.ringcentral.as_ref()).await)?;

    let others = config.agents.iter().map(|agent| Some(agent.name.as_str()));
    let has_guests = ringcentral::checks::admits_guests(config.ringcentral.as_ref());
    let (mut seen, mut compared) = (Vec::new(), Vec::new());
    for name in [config.default_agent.as_deref()].into_iter().chain(others) {
        let spec = AgentSpec::new(home, &config, name).and_then(AgentSpec::usable);
        let subject = spec.map(Subject::of);
        // The default agent is usually listed again by name, so skip repeats.
        let identity = subject.as_ref().map(|subject| subject.name.clone()).map_err(Fault::clone);
        if seen.contains(&identity) {
            continue;
        }
        seen.push(identity);
        match subject {
            Ok(subject) => {
                let case = subject.case(home, proxy, Role::Owner);
                let (mut findings, tools) = tokio::join!(
                    agents::check(&subject, home, proxy, probe, has_guests),
                    tools(&subject.name, &case, &mut compared),
                );
                findings.extend(tools);
                for project in config.agents.projects().iter().filter(|it| it.guests_read) {
                    findings
                        .extend(agents::check_project(&subject, project, home, proxy, probe).await);
                }
                findings.extend(project_settings::check(&subject, &config, home, proxy));
                if has_several_owners(&config) {
                    findings.extend(other_owners(&subject, home, proxy));
                }
                show(&format!("Agent {}", subject.name), &findings)?;
            }
            Err(why) => {
                let title = name.map_or("Default agent".into(), |name| format!("Agent {name}"));
                show(&title, &[Finding::fault("program", why)])?;
            }
        }
    }
    Ok(())
}

/// Names the agent's settings that stay on the host, and compares the toolchains, unless a sandbox
/// with the same ones is among those `compared`.
async fn tools(agent: &str, case: &explain::Case<'_>, compared: &mut Vec<String>) -> Vec<Finding> {
    let sandbox = Explanation::of(case).sandbox;
    let shown = sandbox
        .workspace_mounts
        .iter()
        .filter(|it| ["toolchain", "readPaths"].contains(&it.source));
    let shown = Vec::from_iter(shown.map(|mount| &mount.host_root));
    let kind =
        format!("{:?}", (case.policy.env.get("PATH"), &sandbox.image, case.workspace, shown));
    let mut findings = match compared.contains(&kind) {
        true => Vec::new(),
        false => toolchains::compare(agent, case, &sandbox).await,
    };
    compared.push(kind);
    let left = sandbox.imported_settings.left_behind.join(", ");
    let text = format!("these settings of the agent's stay on the host: {left}");
    findings.extend((!left.is_empty()).then(|| Finding::note("left behind", text)));
    findings
}

/// Opens one real session as the operator's, and tries the toolchains meanwhile. The first finding
/// says how the session went.
pub async fn first_session(home: &Home, proxy: &Path) -> Vec<Finding> {
    let config = match Config::load(home) {
        Ok(config) => config,
        Err(why) => return vec![Finding::problem("config", why, "correct that line")],
    };
    // If this fails and the folder is the workspace, the check below reports it.
    _ = create_private(home.workspace());
    let spec = AgentSpec::new(home, &config, config.default_agent.as_deref());
    match spec.and_then(AgentSpec::usable).map(Subject::of) {
        Ok(subject) => {
            let case = subject.case(home, proxy, Role::Owner);
            let (told, mut compared) = (Explanation::of(&case), Vec::new());
            let ((opened, _), tools) = tokio::join!(
                agents::start(&subject.name, &case, &told),
                tools(&subject.name, &case, &mut compared),
            );
            [opened].into_iter().chain(tools).collect()
        }
        Err(why) => vec![Finding::fault("program", why)],
    }
}

/// The default agent's folder, if its sandbox has that folder and may write there.
pub fn sandboxed_folder(home: &Home) -> Option<PathBuf> {
    let config = Config::load(home).ok()?;
    let spec = AgentSpec::new(home, &config, config.default_agent.as_deref()).ok()?;
    let permits = spec.permits(&folders::main_session(Caller::Operator, home, &spec.workspace));
    (permits.is_sandboxed() && permits.has_workspace() && permits.may_write())
        .then_some(spec.workspace)
}

/// The folders in which the default agent works on a branch.
pub fn branch_folders(home: &Home) -> Vec<(PathBuf, Permits)> {
    let Ok(config) = Config::load(home) else { return Vec::new() };
    let Ok(spec) = AgentSpec::new(home, &config, config.default_agent.as_deref()) else {
        return Vec::new();
    };
    let projects = config.agents.projects().iter().map(|project| project.path.clone());
    let on_branch = |folder: PathBuf| {
        let permits = spec.permits(&folders::main_session(Caller::Operator, home, &folder));
        permits.is_on_branch().then_some((folder, permits))
    };
    [spec.workspace.clone()].into_iter().chain(projects).filter_map(on_branch).collect()
}

/// Whether the default agent has neither a key nor a login, and `ringclaw sandbox login` can mend that.
pub fn needs_login(home: &Home, proxy: &Path) -> bool {
    let Ok(config) = Config::load(home) else { return false };
    let spec = AgentSpec::new(home, &config, config.default_agent.as_deref());
    spec.map(Subject::of).is_ok_and(|subject| {
        let case = subject.case(home, proxy, Role::Owner);
        case.can_log_in() && matches!(case.credential(), Credential::Missing(_))
    })
}

fn has_several_owners(config: &Config) -> bool {
    let mut sections = config.ringcentral.iter();
    sections.any(|it| it.source_user_ids.len() + usize::from(it.private_app.is_some()) > 1)
}

/// Warns if the operator's subscription would serve the other owners, or if nothing would.
fn other_owners(subject: &Subject, home: &Home, proxy: &Path) -> Option<Finding> {
    let key = Some(SessionKey::named(&subject.name, "doctor"));
    let context =
        SessionContext { key, ..folders::main_session(Caller::Owner, home, &subject.workspace) };
    let case = explain::Case { context, ..subject.case(home, proxy, Role::Owner) };
    let gap = match case.credential() {
        Credential::Missing(lack) => Some(lack),
        _ => case.lent_subscription(),
    };
    gap.map(|gap| Finding::warning("other owners", gap.text, gap.fix))
}
