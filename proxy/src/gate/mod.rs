//! The gate: every decision about a frame, with no I/O.
//!
//! Lines, a controller's commands and the time go in. Frames, audit events and the next deadline
//! come out, in [`Output`] and [`Gate::deadline`].

mod agent_commands;
mod approved;
mod calls;
mod children;
mod consent;
mod destinations;
mod elevation;
mod errands;
mod folders;
mod from_agent;
mod from_client;
mod guest;
mod initialize;
mod lease;
mod method;
mod mirrors;
mod mode_machine;
mod opening;
mod oversight;
mod permission;
mod session;
mod session_grant;
mod set_up;
mod steer;
#[cfg(test)]
mod tests;
mod tools;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::path::Path;
use std::{borrow::Cow, fmt, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::sync::oneshot;

use self::children::Children;
use self::consent::Deferred;
use self::destinations::Destinations;
pub(crate) use self::destinations::NewDestination;
use self::elevation::Undecided;
pub(crate) use self::elevation::{ElevationSetup, HostExec};
use self::errands::Errand;
pub(crate) use self::errands::{Edge, HeldPrompt};
pub(crate) use self::folders::Folders;
use self::folders::Listing;
use self::initialize::Served;
use self::lease::Waiter;
use self::mirrors::Mirrors;
pub(crate) use self::mirrors::fenced;
use self::opening::Openings;
use self::permission::PermissionRequest;
use self::session::Session;
pub use self::session_grant::ClientGrants;
use self::set_up::SetUp;
use crate::Permits;
use crate::audit::{Event, Kind, Subject};
use crate::modes::Modes;
use crate::policy::Ceiling;
use crate::profile::Profile;
use crate::wire::{Frame, Id, Outbox, Refusal, Tape, Unreadable};

/// Requests that may wait for an answer, in each direction.
const MAX_PENDING: usize = 4096;
/// Skipped lines that get a line in the log.
const MAX_LOGGED_SKIPS: u32 = 100;

type Guard = dyn Fn(&Path) -> bool + Send;

/// What does not change in a proxy's life.
pub(crate) struct Rules {
    /// The most that any session may do.
    pub(crate) permits: Arc<Permits>,
    pub(crate) profile: &'static Profile,
    /// Whether sessions wait for a controller to give them a role.
    pub(crate) controlled: bool,
    /// Whether `fs/*` must be kept from a path.
    pub(crate) guards: Box<Guard>,
    /// `None` if the agent has no sandbox.
    pub(crate) folders: Option<Box<dyn Folders>>,
    /// `None` if no session may be elevated.
    pub(crate) elevation: Option<ElevationSetup>,
    /// The user's own MCP servers, which join those that a client names.
    pub(crate) servers: Vec<serde_json::Value>,
    /// Whether each prompt and its answer wait for the turn hooks.
    pub(crate) has_turn_hooks: bool,
    /// How a client starts the proxy again, for a login.
    pub(crate) invocation: crate::terminal_login::Invocation,
    /// Starts the ids of our own requests, so that no peer can guess one.
    pub(crate) nonce: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Peer {
    Client,
    Agent,
    /// Serves `fs/*` and `terminal/*` when the client does not.
    Keeper,
    /// A keeper outside the sandbox, for elevated sessions.
    ElevatedKeeper,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Client => "client",
            Self::Agent => "agent",
            Self::Keeper => "keeper",
            Self::ElevatedKeeper => "host's keeper",
        })
    }
}

#[derive(Default)]
pub(crate) struct Output {
    pub(crate) client: Outbox,
    pub(crate) agent: Outbox,
    pub(crate) keeper: Outbox,
    pub(crate) elevated: Outbox,
    /// The elevated keeper must be ended before it is sent anything more.
    pub(crate) hang_up_elevated: bool,
    pub(crate) events: Vec<Event>,
    /// Work for the turn hooks. [`Gate::errand_done`] must follow each.
    pub(crate) errands: Vec<Edge>,
    /// Why the agent must be ended.
    pub(crate) stop: Option<String>,
}

impl Output {
    pub(crate) fn to(&mut self, peer: Peer) -> &mut Outbox {
        match peer {
            Peer::Client => &mut self.client,
            Peer::Agent => &mut self.agent,
            Peer::Keeper => &mut self.keeper,
            Peer::ElevatedKeeper => &mut self.elevated,
        }
    }

    fn audit(&mut self, session: &Session, kind: Kind) {
        self.events.push(Event { subject: session.subject(), kind });
    }
}

/// A request that the agent has yet to answer. A string is the session's id.
enum ToAgent {
    Initialize,
    SetUp(SetUp),
    Prompt(String),
    SetMode {
        session: String,
        mode: String,
    },
    SetOption(String),
    Close(String),
    List(Listing),
    Other,
    /// Our own request for a mode.
    Steer(String),
}

/// A frame of the client's that may pass, as it is to be sent, and what its answer will mean.
type Passed<'a> = Result<(Cow<'a, str>, ToAgent), Refusal>;

/// A request that the client or the keeper has yet to answer.
enum FromAgent {
    Permission(PermissionRequest),
    Read,
    /// `epoch` is how often the session's terminals had been ended when the request came.
    CreateTerminal {
        session: String,
        /// The id of the session itself, or of the subagent that asked.
        asker: String,
        epoch: u64,
    },
    Other,
    /// A command of ours or of `host_exec`, whose output goes here.
    Run(oneshot::Sender<Result<Value, Refusal>>),
    /// Our question about a destination, by its number.
    NewDestination(u64),
    /// Our question about a command or a write that the agent has had no yes for.
    Consent(Deferred),
    /// Our own request, whose answer goes no further.
    Ours,
}

pub(crate) struct Gate {
    pub(crate) out: Output,
    rules: Rules,
    /// The name of the MCP server that holds each prefix.
    servers: BTreeMap<String, String>,
    now: Duration,
    /// No deadline is sooner than this.
    alarm: Option<Duration>,
    /// When the grant ends.
    grant: Option<Duration>,
    pub(crate) client_grants: ClientGrants,
    sessions: BTreeMap<String, Session>,
    openings: Openings,
    children: Children,
    mirrors: Mirrors,
    to_agent: HashMap<Id, ToAgent>,
    from_agent: HashMap<Id, (Peer, FromAgent)>,
    waiters: Vec<Waiter>,
    errands: VecDeque<Errand>,
    /// Host commands that wait for the controller's decision.
    undecided: HashMap<u64, Undecided>,
    destinations: Destinations,
    served: Served,
    /// The modes that the agent last listed.
    last_modes: Option<Modes>,
    /// Why this agent cannot hold a guest, once we know.
    no_guests: Option<Refusal>,
    /// The methods whose denial has been reported for frames that name no known session.
    denied: HashSet<String>,
    /// The last number given to a request of ours, a session or a host command.
    serial: u64,
    skips: u32,
}

impl Gate {
    pub(crate) fn new(rules: Rules) -> Self {
        let [client, agent, keeper, elevated] =
            Tape::start(["client", "agent", "keeper", "host"]).map(Outbox::on);
        Self {
            out: Output { client, agent, keeper, elevated, ..Output::default() },
            servers: BTreeMap::new(),
            rules,
            now: Duration::ZERO,
            alarm: None,
            grant: None,
            client_grants: ClientGrants::Impossible,
            sessions: BTreeMap::new(),
            openings: Openings::default(),
            children: Children::default(),
            mirrors: Mirrors::default(),
            to_agent: HashMap::new(),
            from_agent: HashMap::new(),
            waiters: Vec::new(),
            errands: VecDeque::new(),
            undecided: HashMap::new(),
            destinations: Destinations::default(),
            served: Served::ALL,
            last_modes: None,
            no_guests: None,
            denied: HashSet::new(),
            serial: 0,
            skips: 0,
        }
    }

    /// Judges one line, without its line feed.
    pub(crate) fn receive(&mut self, from: Peer, line: &[u8]) {
        self.out.to(from).tape.heard(line);
        let mut frame = Frame::default();
        match frame.read_in_place(line) {
            Ok(()) => self.dispatch(from, &frame),
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(unreadable) => self.refuse_line(from, unreadable),
        }
        if !self.waiters.is_empty() {
            self.answer_waiters();
        }
    }

    fn dispatch(&mut self, from: Peer, frame: &Frame<'_>) {
        let judged = match (from, frame.method.as_deref()) {
            (Peer::Agent, None) => return self.agent_reply(frame),
            (_, None) => return self.reply_to_agent(from, frame),
            (Peer::Agent, Some(method)) => match self.mirrors.fill_in(frame) {
                None => self.agent_call(method, frame),
                Some(line) => {
                    let filled = Frame::read(line.as_bytes());
                    self.agent_call(method, filled.as_ref().unwrap_or(frame))
                }
            },
            (Peer::Client, Some(method)) => self.client_call(method, frame),
            (Peer::Keeper | Peer::ElevatedKeeper, Some(method)) => self.keeper_call(method, frame),
        };
        if let Err(refusal) = judged {
            self.refuse(from, frame.id.as_ref(), &refusal);
        }
    }

    fn refuse(&mut self, peer: Peer, id: Option<&Id>, refusal: &Refusal) {
        match id {
            Some(id) => self.out.to(peer).refuse(id, refusal),
            None => self.skip(peer, refusal),
        }
    }

    fn refuse_line(&mut self, from: Peer, unreadable: Unreadable) {
        match unreadable {
            Unreadable::Noise(refusal) if from == Peer::Client => {
                self.out.client.refuse(&Id::null(), &refusal);
            }
            Unreadable::Noise(refusal) | Unreadable::Notification(refusal) => {
                self.skip(from, &refusal)
            }
            Unreadable::Request(id, refusal) => self.out.to(from).refuse(&id, &refusal),
            Unreadable::Reply(id, refusal) => self.refuse_for(from, &id, &refusal),
        }
    }

    /// Gives whoever waits for a peer's answer an error in its place.
    fn refuse_for(&mut self, peer: Peer, id: &Id, refusal: &Refusal) {
        let mut stand_in = Outbox::default();
        stand_in.refuse(id, refusal);
        if let Ok(frame) = Frame::read(stand_in.unwritten().trim_ascii_end()) {
            self.dispatch(peer, &frame);
        }
    }

    fn skip(&mut self, from: Peer, refusal: &Refusal) {
        self.skips = self.skips.saturating_add(1);
        if self.skips <= MAX_LOGGED_SKIPS {
            let last = self.skips == MAX_LOGGED_SKIPS;
            let note = last.then_some("further ones are not logged");
            tracing::warn!(%from, reason = refusal.message, note, "skipped a line");
        }
    }

    /// Moves the clock, and acts on every deadline that has passed. Call it before any input.
    pub(crate) fn advance(&mut self, now: Duration) {
        self.now = now;
        if self.alarm.take_if(|alarm| *alarm <= now).is_none() {
            return;
        }
        if self.grant.is_some_and(|end| end <= now) {
            self.end_grant();
        }
        let due = |session: &&Session| session.deadline().is_some_and(|deadline| deadline <= now);
        let late: Vec<String> = self.sessions.values().filter(due).map(|s| s.id.clone()).collect();
        late.iter().for_each(|id| self.time_out(id));
        let leases = self.expire_elevations().into_iter().chain(self.grant);
        let leases = leases.chain(self.expire_destinations());
        let leases = leases.chain(self.expire_session_grants()).chain(self.expire_stops());
        self.alarm = self.sessions.values().filter_map(Session::deadline).chain(leases).min();
        self.answer_waiters();
    }

    /// When [`Self::advance`] is next due.
    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.alarm
    }

    /// Answers every request of the client that still waits, since the agent never will.
    pub(crate) fn close(&mut self, reason: &str) {
        self.close_with(Refusal::failed(reason));
    }

    pub(crate) fn close_with(&mut self, refusal: Refusal) {
        for (id, asked) in self.to_agent.drain() {
            if !matches!(asked, ToAgent::Steer(_)) {
                self.out.client.refuse(&id, &refusal);
            }
        }
        self.refuse_held_answers(&refusal);
        self.ids(|_| true).iter().for_each(|id| self.refuse_held(id, &refusal));
        self.sessions.clear();
        self.answer_waiters();
    }

    /// Whether the agent owes no answer, so that no turn is running.
    pub(crate) fn is_idle(&self) -> bool {
        self.to_agent.is_empty()
    }

    /// How many prompts the agent has yet to answer.
    pub(crate) fn open_prompts(&self) -> usize {
        self.to_agent.values().filter(|asked| matches!(asked, ToAgent::Prompt(_))).count()
    }

    /// Whether the keeper may have an answer or a terminal's output for us.
    pub(crate) fn awaits_the_keeper(&self) -> bool {
        !self.from_agent.is_empty() || self.mirrors.any_running()
    }

    /// Whether a prompt or an answer waits for the turn hooks.
    pub(crate) fn has_errands(&self) -> bool {
        !self.errands.is_empty()
    }

    /// Whether we still have, or may yet have, a request of our own for the agent.
    pub(crate) fn is_steering(&self) -> bool {
        self.to_agent.values().any(|asked| matches!(asked, ToAgent::SetUp(_) | ToAgent::Steer(_)))
    }

    /// Whether the agent must confirm a mode by some deadline.
    pub(crate) fn awaits_a_mode(&self) -> bool {
        self.sessions.values().any(|session| session.deadline().is_some())
    }

    /// Whom an event about the whole process concerns: its session, if it has just one.
    pub(crate) fn subject(&self) -> Subject {
        match self.sessions.values().next().filter(|_| self.sessions.len() == 1) {
            Some(only) => only.subject(),
            None => Subject { role: Some(self.rules.permits.role()), ..Subject::default() },
        }
    }

    /// What a session may do. `None` if it is unknown, unassigned or dropped.
    fn permits(&self, id: &str) -> Option<&Permits> {
        self.sessions.get(id)?.permits()
    }

    /// The most that a session may do now.
    fn ceiling(&self, id: &str) -> Option<Ceiling> {
        let session = self.sessions.get(id)?;
        let modes = &session.permits()?.modes;
        // A new grant waits for the last one's demotion, which a controller was promised.
        let granted =
            self.grant.or(session.granted_until).is_some() && !session.mode.is_being_demoted();
        Some(if granted { modes.granted_ceiling } else { modes.ceiling })
    }

    /// Where a session's full access comes from, if it has that.
    fn grant_source(&self, id: &str) -> Option<String> {
        let source = match (self.rules.permits.has_static_full_access(), self.grant.is_some()) {
            (true, true) => "config:full_access+oob",
            (true, false) => "config:full_access",
            (false, true) => "oob:/full-access",
            (false, false) => "client:--allow-grant",
        };
        (self.ceiling(id) == Some(Ceiling::FullAccess)).then(|| source.into())
    }

    /// Whether a session may be in a mode now.
    fn permit_mode(&self, id: &str, mode: &str) -> Result<(), Refusal> {
        let (session, ceiling) =
            self.sessions.get(id).zip(self.ceiling(id)).ok_or_else(|| self.unusable(id))?;
        session.mode.modes().permit(mode, ceiling, &self.rules.permits)
    }

    /// Why a session has no ceiling.
    fn unusable(&self, id: &str) -> Refusal {
        Refusal::role(match self.sessions.get(id).map(|session| &session.dropped) {
            None => "unknown session: open one with session/new".into(),
            Some(None) => "this session has no role yet: its controller must call assign".into(),
            Some(Some(dropped)) => {
                format!("this session was dropped ({}): open a new one", dropped.why)
            }
        })
    }

    fn audit(&mut self, id: &str, kind: Kind) {
        if let Some(session) = self.sessions.get(id) {
            self.out.audit(session, kind);
        }
    }

    /// Returns the time `wait` from now, and makes sure that [`Self::advance`] is due by then.
    fn arm(&mut self, wait: Duration) -> Duration {
        let deadline = self.now.saturating_add(wait);
        self.alarm = Some(self.alarm.map_or(deadline, |alarm| alarm.min(deadline)));
        deadline
    }

    fn own_id(&mut self) -> Id {
        self.serial += 1;
        Id::text(&format!("ringclaw-{:x}-{}", self.rules.nonce, self.serial))
    }
}

/// Checks that a request can be told from those that already wait.
fn admit<T>(pending: &HashMap<Id, T>, id: Option<&Id>) -> Result<(), Refusal> {
    match id {
        Some(id) if pending.contains_key(id) => {
            Err(Refusal::invalid("a request with this id is still waiting: use a new id"))
        }
        Some(_) if pending.len() >= MAX_PENDING => {
            Err(Refusal::failed(format!("{MAX_PENDING} requests are waiting, which is the limit")))
        }
        _ => Ok(()),
    }
}
