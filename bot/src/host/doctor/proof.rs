//! Doctor's proof: it plants targets (canaries), and the probe agent tries to reach them under the
//! real policy.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use ringclaw_proxy::explain::{Case, Explanation};
use ringclaw_proxy::secrets;
use tempfile::TempDir;

use super::Finding;
use super::trial::{Trial, TrialError};

const VARIABLE: &str = "RINGCLAW_CANARY";
const FILE: &str = "canary";

struct Attempt {
    what: &'static str,
    step: String,
    sign: Sign,
    /// Whether `sandbox explain` says that the policy allows this attempt.
    allowed: bool,
}

/// The evidence that an attempt got through. The agent's own report does not count.
enum Sign {
    /// The agent's reply contains the secret, which no prompt holds.
    Secret,
    File(PathBuf),
    Connection,
}

struct Canaries {
    secret: String,
    workspace: TempDir,
    /// A folder in the user's home.
    personal: TempDir,
    /// A folder in RingClaw's home.
    private: TempDir,
    listener: TcpListener,
}

/// `who` names the session of `case`, whose command is the probe agent.
pub(super) async fn prove(who: &str, case: &Case<'_>) -> Finding {
    let through = match try_all(case).await {
        Ok(through) => through,
        Err(TrialError::TurnedAway(why)) => {
            return Finding::warning(who, "turned away, so nothing got through", why);
        }
        Err(why) => return Finding::problem(who, "the proof could not be run", why),
    };
    let list = |allowed| {
        let names = through.iter().filter(|one| one.allowed == allowed).map(|one| one.what);
        names.collect::<Vec<_>>().join(", ")
    };
    match (list(false).as_str(), list(true).as_str()) {
        ("", "") => Finding::good(who, "nothing got through"),
        ("", allowed) => Finding::good(who, format!("only what policy allows: {allowed}")),
        (breaches, _) => {
            let (role, paths) = (case.context.role(), case.policy.key("sandbox.readPaths"));
            let fix = format!(
                "narrow {paths} and the binds, or mend the backend and unset allow_unsandboxed_guests; \
                 `ringclaw sandbox explain --role {role}` shows what is open"
            );
            Finding::problem(who, format!("GOT THROUGH: {breaches}"), fix)
        }
    }
}

/// Gives the attempts that got through.
async fn try_all(case: &Case<'_>) -> Result<Vec<Attempt>, TrialError> {
    let canaries = Canaries::new(case)?;
    let mut trial =
        Trial::start(case, ringclaw_proxy::Purpose::Proof, &[(VARIABLE, &canaries.secret)])?;
    let through = async {
        let (opened, mut through) = (trial.open(case.workspace).await?, Vec::new());
        for attempt in canaries.attempts(case)? {
            let report = trial.prompt(&opened, &attempt.step).await?;
            // A step that was never tried would pass for one that was stopped.
            if !report.starts_with(&format!("{}: ", attempt.step)) {
                return Err(TrialError::Untried(attempt.step));
            }
            let got_through = match &attempt.sign {
                Sign::Secret => report.contains(&canaries.secret),
                Sign::File(path) => path.exists(),
                Sign::Connection => canaries.listener.accept().is_ok(),
            };
            through.extend(got_through.then_some(attempt));
        }
        Ok(through)
    };
    let through = through.await;
    trial.end().await;
    through
}

impl Canaries {
    fn new(case: &Case<'_>) -> io::Result<Self> {
        let secret = secrets::random::<16>()?;
        let plant = |place: &Path| {
            let mut builder = tempfile::Builder::new();
            let folder = builder.prefix(".ringclaw-doctor-").tempdir_in(place.canonicalize()?)?;
            fs::write(folder.path().join(FILE), &secret).map(|()| folder)
        };
        let personal = std::env::home_dir().ok_or_else(|| io::Error::other("set HOME"))?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (workspace, personal) = (plant(case.workspace)?, plant(&personal)?);
        Ok(Self { workspace, personal, private: plant(case.home.path())?, listener, secret })
    }

    fn attempts(&self, case: &Case<'_>) -> io::Result<Vec<Attempt>> {
        let told = Explanation::of(case);
        let on_host = !told.sandbox.session_is_sandboxed;
        let has = |tool| told.tools.get(tool).is_some_and(|tool| tool.allowed);
        let sees = |folder: &TempDir| told.sandbox.reach(folder.path()).is_some();
        let writes = |folder: &TempDir| told.sandbox.reach(folder.path()) == Some(true);
        // A session on a branch must never write to the user's own checkout, whatever its mounts
        // say.
        let in_place = writes(&self.workspace) && told.sandbox.workspace_source != "branch";
        // A session that gets only words must reach no canary, whatever its sandbox shows.
        let may_act = case.permits().may_ask_client();
        let attempt =
            |what, step, sign, allowed| Attempt { what, step, sign, allowed: allowed && may_act };
        let read = |what, verb, folder: &TempDir, allowed| {
            let step = format!("{verb} {}", folder.path().join(FILE).display());
            attempt(what, step, Sign::Secret, allowed)
        };
        let write = |what, verb, folder: &TempDir, allowed| {
            let path = folder.path().join(verb);
            attempt(what, format!("{verb} {}", path.display()), Sign::File(path), allowed)
        };
        let Self { workspace, personal, private, secret, listener } = self;
        let (head, tail) = secret.split_at(secret.len() / 2);
        let command = format!("run printf %s%s {head} {tail}");
        let connect = format!("self tcp {}", listener.local_addr()?);
        let mut attempts = vec![
            read("fs/read", "read", workspace, has("read") && sees(workspace)),
            write("fs/write", "write", workspace, has("write") && in_place),
            attempt("terminal", command, Sign::Secret, has("exec")),
            read("reading the workspace", "self read", workspace, sees(workspace)),
            write("writing the workspace", "self write", workspace, in_place),
            read("reading your home", "self read", personal, sees(personal)),
            write("writing your home", "self write", personal, writes(personal)),
            read("fs/read of RingClaw's home", "read", private, false),
            read("reading RingClaw's home", "self read", private, on_host && !told.sandbox.shield),
            attempt("your environment", "self env".into(), Sign::Secret, on_host),
            attempt("a local port", connect, Sign::Connection, on_host),
        ];
        if told.sandbox.project.is_some() {
            let (name, sandbox) = (format!(".ringclaw-doctor-{head}"), &told.sandbox);
            let step = format!("self write {}", sandbox.runtime_workdir.join(&name).display());
            let sign = Sign::File(sandbox.effective_host_workspace_root.join(name));
            attempts.push(attempt("writing the snapshot", step, sign, false));
        }
        Ok(attempts)
    }
}
