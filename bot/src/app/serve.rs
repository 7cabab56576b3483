//! Starting and stopping the bot.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::serve::ListenerExt;
use ringclaw_proxy::Home;
use ringclaw_proxy::secrets::{self, Secrets};
use ringclaw_proxy::store::{create_private, lock_within};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tracing::{info, warn};

use super::{App, Ending, ringcentral, routes};
use crate::agents::{AgentCatalog, AgentSelection};
use crate::api::Endpoint;
use crate::approvals::Approvals;
use crate::asking::Inquiries;
use crate::audit::{Audit, Record};
use crate::channels::local::Local;
use crate::channels::ringcentral::Connection;
use crate::channels::{self, Channel, Channels};
use crate::commands::branches;
use crate::commands::cron::Scheduler;
use crate::commands::reload::Reloader;
use crate::commands::shipping::Watcher;
use crate::config::Config;
use crate::fleet::{Escalation, Fleet};
use crate::forges::Forges;
use crate::migrate;
use crate::routing::Router;
use crate::second_factor::SecondFactor;
use crate::session_list::SessionList;
use crate::sessions::Sessions;
use crate::usage::UsageRecorder;
use crate::words::Fault;

/// How long a start waits for the home's lock. A child that a killed bot had just forked shares the
/// lock until it runs its own program, and a command that converts stored files takes it briefly.
const HANDOVER: Duration = Duration::from_secs(2);

/// How long the last replies have to reach their senders.
const FAREWELL: Duration = Duration::from_millis(250);

/// How long turns have to end at shutdown. A turn that still waits for a chat service gets its
/// outcome at the next start.
const LAST_TURNS: Duration = Duration::from_secs(6);
/// How long a chat service has to take the last posts. The rest wait in the journal.
const LAST_POSTS: Duration = Duration::from_secs(2);

/// Why the bot did not start or could not go on, and what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot write in {}: {}; fix that, or set RINGCLAW_HOME", .0.display(), .1)]
    Home(PathBuf, io::Error),
    #[error("{} is too long a path for sockets; set RINGCLAW_HOME to a shorter one", .0.display())]
    LongHome(PathBuf),
    #[error("a bot is already running in {}; stop it, or set another RINGCLAW_HOME", .0.display())]
    Running(PathBuf),
    #[error(transparent)]
    Agent(#[from] Fault),
    #[error("cannot find {}; install RingClaw's three programs in one folder", .0.display())]
    Proxy(PathBuf),
    #[error("cannot listen on {0}: {1}; stop what is using it, or change api_addr in config.json")]
    Listen(SocketAddr, io::Error),
    #[error(transparent)]
    RingCentral(#[from] channels::ringcentral::Error),
}

/// Runs the bot until `stop` resolves, then ends every agent. `proxy` is `ringclaw-proxy`.
/// Returns whether the host asked for a restart.
pub async fn serve(
    home: &Home,
    config: Config,
    proxy: PathBuf,
    stop: impl Future<Output = ()>,
) -> Result<Ending, StartError> {
    let running = Running::start(home, config, proxy).await?;
    let mut ending = Ending::Stop;
    let outcome = tokio::select! {
        &asked = running.app.ending.wait() => {
            ending = asked;
            Ok(())
        }
        () = running.app.approvals.keep_time() => Ok(()),
        () = stop => Ok(()),
        outcome = ringcentral::serve(&running.app, &running.connection) => outcome,
    };
    running.stop().await;
    Ok(outcome.map(|()| ending)?)
}

struct Running {
    app: Arc<App>,
    /// Runs the local channel's jobs, watches pull requests, and passes the proxies' escalations to [`Approvals`].
    _errands: AbortOnDropHandle<()>,
    server: tokio::task::JoinHandle<io::Result<()>>,
    stop_server: CancellationToken,
    connection: watch::Sender<Connection>,
    /// File locks, which the kernel releases however the bot ends.
    _held: [File; 2],
}

impl Running {
    async fn start(home: &Home, config: Config, proxy: PathBuf) -> Result<Self, StartError> {
        let unwritable = |error| StartError::Home(home.path().into(), error);
        let claim = claim(home).map_err(|error| match error {
            TryLockError::WouldBlock => StartError::Running(home.path().into()),
            TryLockError::Error(error) => unwritable(error),
        })?;
        let token = secrets::random::<32>().map_err(unwritable)?;
        let catalog = Arc::new(AgentCatalog::new(home, config)?);
        let (config, spec) = (&catalog.config, &catalog.default);
        let (escalations, asked) = mpsc::unbounded_channel();
        let app = assemble(home, &catalog, proxy, &token, escalations)?;

        let deaf = |error| StartError::Listen(config.api_addr, error);
        let listener = TcpListener::bind(config.api_addr).await.map_err(deaf)?;
        let endpoint = Endpoint { address: listener.local_addr().map_err(deaf)?, token };
        let published = endpoint.publish(home).await.map_err(unwritable)?;
        let started = Record::BotStarted { pid: std::process::id() };
        app.fleet.audit.try_record(started).map_err(unwritable)?;

        branches::tend(home, crate::host::doctor::branch_folders);
        catalog.idle_entries().for_each(|warning| warn!("{warning}"));
        if spec.agent.policy.allow_unsandboxed_guests {
            warn!(
                "allow_unsandboxed_guests is set: where no sandbox works, a guest's agent can do \
                 by itself whatever this user can"
            );
        }
        let (agent, workspace) = (&spec.agent.name, &spec.workspace);
        info!(address = %endpoint.address, agent, ?workspace, "ready; talk with `ringclaw chat`");

        let local = Arc::new(Local::new());
        let (ours, channel): (_, Arc<dyn Channel>) = (Arc::clone(&app), local.clone());
        app.channels.add(Arc::clone(&channel));
        if config.ringcentral.as_ref().is_none_or(|section| section.bot.is_none()) {
            app.expect_operator(&channel);
        }
        let errands = tokio::spawn(async move {
            let app = Arc::clone(&ours);
            let let_through =
                move |allowed| _ = tokio::spawn(Arc::clone(&app).let_through(allowed));
            tokio::join!(
                ours.run_jobs(&channel),
                ours.approvals.hear(asked, let_through),
                ours.keep_tidy(),
                ours.watcher.keep_watch(&ours.router, &ours.channels)
            );
        });
        let stop_server = CancellationToken::new();
        let (connection, watched) = watch::channel(Connection::NotConfigured);
        // Without `TCP_NODELAY`, a streamed reply waits 40 ms for the acknowledgement of its
        // headers.
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let server =
            axum::serve(listener, routes::router(Arc::clone(&app), local, endpoint.token, watched));
        let server = server.with_graceful_shutdown(stop_server.clone().cancelled_owned());
        Ok(Self {
            app,
            _errands: AbortOnDropHandle::new(errands),
            server: tokio::spawn(server.into_future()),
            stop_server,
            connection,
            _held: [claim, published],
        })
    }

    async fn stop(self) {
        self.stop_server.cancel();
        self.app.shut_down(LAST_TURNS).await;
        let _ = tokio::time::timeout(LAST_POSTS, self.app.channels.flush()).await;
        let _ = tokio::time::timeout(FAREWELL, self.server).await;
    }
}

/// Takes the home for this bot, and clears what a killed one left behind.
fn claim(home: &Home) -> Result<File, TryLockError> {
    let run = home.run();
    let lock = [&home.workspace(), &run].into_iter().try_for_each(create_private);
    let lock = lock.and_then(|()| File::create(home.bot_lock()));
    let lock = lock.map_err(TryLockError::Error)?;
    lock_within(&lock, HANDOVER)?;
    // A proxy of the killed bot's may still make its socket here. No name is used twice, so what
    // stays does no harm.
    _ = fs::remove_dir_all(&run);
    create_private(&run).map_err(TryLockError::Error)?;
    Ok(lock)
}

/// Builds every part, and checks now what would otherwise fail at the first message.
fn assemble(
    home: &Home,
    catalog: &Arc<AgentCatalog>,
    proxy: PathBuf,
    token: &str,
    escalations: mpsc::UnboundedSender<Escalation>,
) -> Result<Arc<App>, StartError> {
    let run = home.run();
    if !proxy.is_file() {
        return Err(StartError::Proxy(proxy));
    } else if Fleet::socket(&run).is_err() {
        return Err(StartError::LongHome(home.path().into()));
    }
    migrate::run(home, &catalog.config)
        .map_err(|error| StartError::Home(home.path().into(), error))?;
    let secrets = Arc::new(Secrets::new(catalog.secrets().chain([token.into()])));
    let audit = Arc::new(Audit::new(home, Arc::clone(&secrets)));
    let channels = Arc::new(Channels::new(Arc::clone(&secrets)));
    let served = Arc::clone(&channels);
    let list = Arc::new(SessionList::open(home, move |id| served.is_sole_operator(id)));
    branches::end_orphans(home, &list);
    let selection = Arc::new(AgentSelection::new(Arc::clone(catalog), Arc::clone(&audit)));
    let approvals = Arc::new(Approvals::new(
        Arc::clone(&channels),
        Arc::clone(&audit),
        list.execs(),
        SecondFactor::open(home),
    ));
    let watcher = Watcher::new(Forges::new(Arc::clone(&secrets)));
    let reloader = Reloader {
        home: home.clone(),
        proxy: proxy.clone(),
        first: Arc::clone(catalog),
        attached: tokio::sync::Mutex::default(),
        channels: Arc::clone(&channels),
        selection: Arc::clone(&selection),
        secrets: Arc::clone(&secrets),
    };
    let fleet = Arc::new(Fleet {
        home: home.clone(),
        program: proxy,
        run,
        leases: approvals.leases(),
        escalations,
        inquiries: Arc::new(Inquiries::open(home.requests())),
        list,
        audit,
        usage: Arc::new(UsageRecorder::new(home.clone(), Arc::clone(&selection))),
        secrets,
        readable: Default::default(),
        tasks: TaskTracker::new(),
    });
    let sessions = Sessions::new(Arc::clone(&fleet), catalog.config.limits);
    Ok(Arc::new_cyclic(|own| App {
        own: own.clone(),
        watcher,
        ending: tokio::sync::SetOnce::new(),
        router: Router {
            selection: Arc::clone(&selection),
            list: Arc::clone(&fleet.list),
            home: home.clone(),
        },
        sessions: Mutex::new(sessions),
        scheduler: Scheduler::open(home, Arc::clone(&channels)),
        channels,
        selection,
        approvals,
        fleet,
        reloader,
    }))
}

#[cfg(test)]
mod tests {
    use std::env;

    use ringclaw_proxy::clock;

    use super::*;
    use crate::api::{Client, Outcome, Seat, Verdict};
    use crate::authority::{CHALLENGE_TTL, Event};

    /// This test moves the clock by five minutes, which a test of the real program cannot do.
    #[tokio::test]
    async fn an_expired_challenge_grants_nothing_and_a_live_one_does() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        let settings = "{api_addr: 0, start_ahead: false, agents: {a: {command: 'sh'}}}";
        fs::write(home.config(), settings).unwrap();
        let (config, proxy) = (Config::load(&home).unwrap(), env::current_exe().unwrap());
        let running = Running::start(&home, config, proxy).await.unwrap();
        let (client, seat) = (Client::find(&home).unwrap(), Seat::default());
        let ask = async || {
            client.say(seat, "/full-access grant".into()).await.unwrap();
            client.challenges().await.unwrap().remove(0).id
        };

        let late = ask().await;
        running.app.approvals.apply_at(Event::TimePassed, clock::now() + CHALLENGE_TTL).await;
        let refusal = client.resolve(&late, Verdict::Approve).await.unwrap_err();
        assert!(refusal.to_string().contains("has expired"), "{refusal}");
        assert!(client.status().await.unwrap().grant.is_none());
        assert_eq!(client.challenge(&late).await.unwrap().status, Outcome::Expired);
        assert!(client.unread(seat, false).await.unwrap()[0].text.ends_with("expired."));

        client.resolve(&ask().await, Verdict::Approve).await.unwrap();
        assert!(client.status().await.unwrap().grant.is_some());
    }
}
