//! Every proxy: the fleet starts each one, keeps its leases in step with the authority, and passes
//! on its questions for the host.

mod choosing;
mod confinement;
mod error;
mod escalation;
mod leases;
mod opening;
mod process;
mod readable;
mod running_agent;
mod spec;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use ringclaw_proxy::audit::Kind;
use ringclaw_proxy::control::{Controller, Events};
use ringclaw_proxy::secrets::{self, Secrets};
use ringclaw_proxy::store::create_private;
use ringclaw_proxy::{Ask, Home, PolicyFile, Purpose, Role, SessionContext};
use tempfile::{NamedTempFile, TempPath};
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio_util::sync::DropGuard;
use tokio_util::task::TaskTracker;

pub use self::confinement::Confinement;
pub(crate) use self::error::AgentError;
pub(crate) use self::escalation::{Escalation, HostCommand, Responder, Topic};
pub(crate) use self::leases::{Confirmed, Leases};
use self::process::Process;
pub(crate) use self::process::Reservation;
use self::readable::Readable;
pub(crate) use self::running_agent::{Monitor, RunningAgent};
pub(crate) use self::spec::SessionSpec;
use crate::acp::Client;
use crate::agents::AgentSpec;
use crate::asking::Inquiries;
use crate::audit::{Audit, SessionLog};
use crate::lock;
use crate::projects::SnapshotVersion;
use crate::session_list::SessionList;
use crate::usage::UsageRecorder;

const CONNECT_INTERVAL: Duration = Duration::from_millis(2);
/// Refused connections of which a sender hears in one turn.
const MAX_TOLD_REFUSALS: u32 = 8;

/// When a session is started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    ForMessage,
    /// Until [`Fleet::put_to_use`], it holds no grant or elevation, and nobody hears from it.
    Ahead,
}

pub(crate) struct Fleet {
    pub(crate) home: Home,
    /// `ringclaw-proxy`.
    pub(crate) program: PathBuf,
    /// The home's `run/`.
    pub(crate) run: PathBuf,
    pub(crate) leases: Arc<Leases>,
    /// Its reader never waits, and a proxy limits the questions that its agent may have open.
    pub(crate) escalations: mpsc::UnboundedSender<Escalation>,
    pub(crate) inquiries: Arc<Inquiries>,
    pub(crate) list: Arc<SessionList>,
    pub(crate) audit: Arc<Audit>,
    pub(crate) usage: Arc<UsageRecorder>,
    /// Every secret that the bot knows.
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) readable: Readable,
    /// What must finish before the bot exits.
    pub(crate) tasks: TaskTracker,
}

impl Fleet {
    /// A fresh path for a control socket, kept short: the kernel allows about 100 bytes.
    pub(crate) fn socket(run: &Path) -> io::Result<PathBuf> {
        let path = run.join(secrets::random::<4>()?);
        std::os::unix::net::SocketAddr::from_pathname(&path).map(|_| path)
    }

    /// The level that a session which starts now is held to.
    pub(crate) fn ask(&self, spec: &SessionSpec) -> Ask {
        match spec.permits() {
            permits if !permits.may_ask_client() || spec.reads().is_some() => Ask::Never,
            permits => permits.ask().max(self.list.ask(&spec.session)),
        }
    }

    /// Gives a session that was started ahead the grant and the elevation that are in force now.
    pub(crate) async fn put_to_use(&self, spec: &SessionSpec, running: &RunningAgent) {
        running.is_ahead.store(false, Ordering::SeqCst);
        self.lease(spec, running).await;
        self.name_session(spec, running).await;
    }

    async fn lease(&self, spec: &SessionSpec, running: &RunningAgent) {
        // An agent that can no longer be demoted must not go on.
        let end = running.process.end_token().drop_guard();
        self.leases.enrol(spec.role(), Arc::clone(&running.controller), end).await;
    }

    async fn name_session(&self, spec: &SessionSpec, running: &RunningAgent) {
        if spec.permits().is_elevatable() {
            self.leases.name_session(&running.controller, &spec.session, &running.id).await;
        }
    }

    /// Starts a proxy, and becomes its controller.
    async fn launch(
        &self,
        spec: &SessionSpec,
        reservation: Reservation,
        start: Start,
    ) -> Result<RunningAgent, AgentError> {
        let AgentSpec { agent, program, workspace, .. } = &*spec.agent;
        spec.agent.check_workspace().map_err(|fault| io::Error::other(fault.to_string()))?;
        self.learn_secrets(spec).await?;
        // Before the proxy looks, so that a commit in between is noticed at the next message.
        let snapshot = SnapshotVersion::of(spec.reads()).await?;
        // Both are removed on return. The policy holds the agent's keys, so it is not an argument.
        let socket = TempPath::try_from_path(Self::socket(&self.run)?)?;
        let mut policy_file = NamedTempFile::new_in(&self.run)?;
        let context = SessionContext {
            ask: self.ask(spec),
            purpose: if start == Start::Ahead { Purpose::Ahead } else { Purpose::Work },
            // On a full disk the agent still starts, and a file is refused when it is sent.
            attachments: spec.attachments(&self.home).filter(|it| create_private(it).is_ok()),
            ..spec.context()
        };
        policy_file
            .write_all(&PolicyFile::encode(&agent.policy, &context).map_err(io::Error::from)?)?;

        let mut command = Command::new(&self.program);
        // Ours may be relative, and the proxy would then hide another folder.
        command.env("RINGCLAW_HOME", self.home.path());
        command.current_dir(workspace).arg("--policy").arg(policy_file.path());
        command.args(["--role", &spec.role().to_string()]);
        command.arg("--control").arg(&socket).arg("--").arg(program).args(&agent.args);
        let (process, stdin, stdout) =
            Process::spawn(command, reservation, &self.secrets, &self.tasks)?;

        let (controller, events) = tokio::select! {
            connected = connect(&socket) => connected,
            exit = process.exit() => return Err(AgentError::Ended(exit)),
        };
        let controller = Arc::new(controller);
        let is_ahead = Arc::new(AtomicBool::new(start == Start::Ahead));
        // An agent that can no longer be audited must not go on.
        let end = process.end_token().drop_guard();
        let confinement =
            self.listen(spec, events, Arc::downgrade(&controller), Arc::clone(&is_ahead), end);
        let running = RunningAgent {
            is_ahead,
            id: String::new(),
            takes_images: false,
            can_restore: false,
            images: Mutex::default(),
            preface: Mutex::default(),
            may_ask: spec.permits().may_ask_client(),
            ask: context.ask,
            snapshot,
            client: Client::new(stdin, stdout, process.end_token()),
            process,
            controller,
            confinement,
            progress: Arc::default(),
            last_turn: Default::default(),
        };
        if start == Start::ForMessage {
            self.lease(spec, &running).await;
        }
        Ok(running)
    }

    /// Audits a proxy's events for as long as they come. Gives what they say of its confinement.
    fn listen(
        &self,
        spec: &SessionSpec,
        mut events: Events,
        controller: Weak<Controller>,
        is_ahead: Arc<AtomicBool>,
        end: DropGuard,
    ) -> Arc<Mutex<Option<Confinement>>> {
        let confinement = Arc::new(Mutex::new(None));
        let (audit, reported) = (Arc::clone(&self.audit), Arc::clone(&confinement));
        let (escalations, session) = (self.escalations.clone(), spec.session.clone());
        let in_clone = spec.permits().is_on_branch();
        let (asks_about_destinations, mut refusals) = (spec.permits().asks_about_destinations(), 0);
        let log = (spec.role() == Role::Owner)
            .then(|| SessionLog::new(&self.home, &session, self.secrets_of(spec)));
        self.tasks.spawn(async move {
            while let Some(event) = events.next().await {
                log.iter().for_each(|log| log.note(&event.kind));
                audit.relay(&event);
                Confinement::note(&mut lock(&reported), &event.kind);
                let responder = |request| Responder::new(controller.clone(), request);
                let topic = match event.kind {
                    // Its only session is lost, and the agent may still be in its full-access mode.
                    Kind::Dropped { .. } => {
                        end.token().cancel();
                        continue;
                    }
                    Kind::Turn { .. } => {
                        refusals = 0;
                        continue;
                    }
                    Kind::HostCommandAsked { request, command, cwd } => Topic::HostCommand(
                        HostCommand { command, cwd, in_clone },
                        responder(request),
                    ),
                    Kind::NetworkAsked { request, host } => {
                        Topic::NewDestination(host, responder(request))
                    }
                    Kind::NetworkDenied { reason, key: Some(_), .. }
                        if asks_about_destinations && refusals < MAX_TOLD_REFUSALS =>
                    {
                        refusals += 1;
                        Topic::Refused(reason)
                    }
                    _ => continue,
                };
                // Nobody has written yet. The agent that their message starts will ask again.
                if is_ahead.load(Ordering::SeqCst) {
                    end.token().cancel();
                    continue;
                }
                // With nobody to read it, the question is dropped, which denies it.
                let _ = escalations.send(Escalation { session: session.clone(), topic });
            }
        });
        confinement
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
