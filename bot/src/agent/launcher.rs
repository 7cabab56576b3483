//! Starts a proxy, and becomes its controller.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ringclaw_proxy::Home;
use ringclaw_proxy::audit::Kind;
use ringclaw_proxy::control::{Controller, Events};
use tempfile::{NamedTempFile, TempPath};
use tokio::process::Command;
use tokio_util::task::TaskTracker;

use super::process::Process;
use super::wire::Wire;
use super::{Confinement, Failure, Identity, Leases, Place, Session};
use crate::audit::Audit;
use crate::bot::Question;
use crate::lock;
use crate::roster::Recipe;
use crate::secrets::{self, Secrets};

const CONNECT_INTERVAL: Duration = Duration::from_millis(2);

/// What every start of an agent shares.
pub(crate) struct Launcher {
    pub(crate) home: Home,
    pub(crate) proxy: PathBuf,
    /// The home's `run/`.
    pub(crate) run: PathBuf,
    pub(crate) leases: Arc<Leases>,
    pub(crate) audit: Arc<Audit>,
    pub(crate) secrets: Arc<Secrets>,
    /// What must finish before the bot exits.
    pub(crate) tasks: TaskTracker,
}

impl Launcher {
    /// A fresh path for a control socket, kept short: the kernel allows about 100 bytes.
    pub(crate) fn socket(run: &Path) -> io::Result<PathBuf> {
        let path = run.join(secrets::random::<4>()?);
        std::os::unix::net::SocketAddr::from_pathname(&path).map(|_| path)
    }

    pub(super) async fn launch(
        &self,
        identity: &Identity,
        place: &Place,
    ) -> Result<Session, Failure> {
        let Recipe { agent, program, workspace, .. } = &*identity.recipe;
        // Both are removed on return. The policy holds the agent's keys, so it is not an argument.
        let socket = TempPath::try_from_path(Self::socket(&self.run)?)?;
        let mut policy = NamedTempFile::new_in(&self.run)?;
        let mut settings = agent.policy.clone();
        settings.may_elevate = identity.elevatable.is_some();
        policy.write_all(&serde_json::to_vec(&settings).map_err(io::Error::from)?)?;

        let mut command = Command::new(&self.proxy);
        // Ours may be relative, and the proxy would then hide another folder.
        command.env("RINGCLAW_HOME", self.home.path());
        command.current_dir(workspace).arg("--policy").arg(policy.path());
        command.args(["--role", &identity.role.to_string()]);
        // With no key, the proxy keeps no home for the agent.
        if !identity.throw_away {
            command.args(["--session", &identity.key]);
        }
        command.arg("--control").arg(&socket).arg("--").arg(program).args(&agent.args);
        let (process, stdin, stdout) = Process::spawn(command, place, &self.secrets, &self.tasks)?;

        let (controller, mut events) = tokio::select! {
            connected = connect(&socket) => connected,
            exit = process.exit() => return Err(Failure::Ended(exit)),
        };
        let controller = Arc::new(controller);
        let (keeper, leased) = self.leases.enrol(identity.role, Arc::clone(&controller));
        // An agent that can no longer be demoted or audited must not go on.
        let guard = process.end_token().drop_guard();
        tokio::spawn(async move {
            keeper.run().await;
            drop(guard);
        });
        let (audit, guard) = (Arc::clone(&self.audit), process.end_token().drop_guard());
        let confinement = Arc::new(Mutex::new(None));
        let reported = Arc::clone(&confinement);
        let (asker, asked) = (identity.elevatable.clone(), Arc::downgrade(&controller));
        self.tasks.spawn(async move {
            while let Some(event) = events.next().await {
                audit.relay(&event);
                Confinement::note(&mut lock(&reported), &event.kind);
                // Its only session is lost, and the agent may still be in its full-access mode.
                if matches!(event.kind, Kind::Dropped { .. }) {
                    guard.token().cancel();
                }
                if let Kind::HostCommandAsked { request, command, cwd } = event.kind
                    && let Some((asker, controller)) = asker.clone().zip(asked.upgrade())
                {
                    tokio::spawn(asker.ask_host(Question::new(controller, request), command, cwd));
                }
            }
        });
        leased.await;
        let wire = Wire::new(stdin, stdout, identity.role, process.end_token());
        Ok(Session {
            id: String::new(),
            preface: Mutex::default(),
            process,
            wire,
            controller,
            confinement,
        })
    }
}

async fn connect(socket: &Path) -> (Controller, Events) {
    loop {
        match Controller::connect(socket).await {
            Ok(connected) => return connected,
            Err(_) => tokio::time::sleep(CONNECT_INTERVAL).await,
        }
    }
}
