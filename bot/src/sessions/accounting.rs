//! Puts the end of a turn on record: in the audit log, and in the record of usage.

use ringclaw_proxy::Role;
use ringclaw_proxy::usage::Spender;

use crate::acp::{Spent, StopReason};
use crate::audit::{Record, TurnEnd};
use crate::fleet::{AgentError, Fleet, RunningAgent, SessionSpec};
use crate::identity::Source;
use crate::usage::Report;

/// How many of a turn's changed files the audit log names, and how many characters of each.
const MAX_NAMED: usize = 20;
const MAX_PATH: usize = 200;

pub(super) struct EndedTurn<'a> {
    pub(super) spec: &'a SessionSpec,
    pub(super) source: Source,
    pub(super) end: &'a Result<StopReason, AgentError>,
    /// The files that it changed, if that is known.
    pub(super) files: Option<&'a [Vec<u8>]>,
}

impl EndedTurn<'_> {
    pub(super) fn record(&self, running: &RunningAgent, fleet: &Fleet) {
        let (spec, Spent { tokens, cost }) = (self.spec, running.take_spent());
        let (session, role) = (&spec.session, spec.role());
        let name = |path: &Vec<u8>| {
            let path = String::from_utf8_lossy(path);
            fleet.secrets.remove(&path).chars().take(MAX_PATH).collect()
        };
        fleet.audit.record(Record::TurnEnded(&TurnEnd {
            session_number: session.id,
            conversation: session.key.to_string(),
            sender_id: &session.sender.id,
            role,
            by_job: self.source == Source::Job,
            cause: self.cause(),
            seconds: running.monitor().elapsed().as_secs(),
            files: self.files.map(<[_]>::len),
            paths: self.files.unwrap_or_default().iter().take(MAX_NAMED).map(name).collect(),
        }));

        let (project, tokens) = match role {
            Role::Owner => (Some(fleet.usage.project_of(&session.folder)), tokens),
            // In a sandbox, the gateway has counted a guest's tokens.
            Role::Guest => (
                spec.reads().map(|project| project.name.clone()),
                if spec.permits().is_sandboxed() { 0 } else { tokens },
            ),
        };
        if role == Role::Owner || tokens > 0 || cost.is_some() {
            let (person, session) = (session.sender.person(), Some(session.id));
            // A summary has its sender's session number, but a history that lasts for one turn.
            let history = (!spec.throw_away).then(|| running.id().into());
            let spender = Spender { person, role, project, session };
            fleet.tasks.spawn(fleet.usage.add(Report { spender, history, tokens, cost }));
        }
    }

    fn cause(&self) -> &str {
        match self.end {
            Ok(StopReason::Finished) => "finished",
            Ok(StopReason::Cancelled) => "stopped",
            Ok(StopReason::Early(reason)) => match reason.as_str() {
                known @ ("max_tokens" | "max_turn_requests" | "refusal") => known,
                _ => "early",
            },
            Err(AgentError::Ended(_)) => "agent_ended",
            Err(AgentError::Silent) => "silent",
            Err(AgentError::LoggedOut) => "logged_out",
            Err(AgentError::OverLimit(_)) => "guest_limit",
            Err(_) => "error",
        }
    }
}
