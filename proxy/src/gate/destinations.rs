//! When the agent connects to a destination that is not listed, the connection waits while the
//! controller, or else the client, is asked.
//!
//! The sessions of one proxy share a sandbox, so an answer holds for them all.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use serde_json::json;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::elevation::DECIDE_WITHIN;
use super::permission::chosen_option;
use super::{FromAgent, Gate, Peer};
use crate::audit::{Event, Kind};
use crate::wire::{Frame, Id};

/// Destinations that may wait for an answer.
const MAX_QUESTIONS: usize = 8;
/// Connections that may wait, which leaves half of the gateway's for model calls.
const MAX_WAITING: usize = 128;
/// Destinations that may be refused in one turn, after which nobody is asked again in that turn.
const MAX_REFUSED: usize = 32;
const ALLOW: &str = "allow";

/// A connection to a destination that is not listed.
pub(crate) struct NewDestination {
    /// The narrowest rule that would allow it.
    pub(crate) host: String,
    pub(crate) reply: oneshot::Sender<Admission>,
}

/// A token that is cancelled when the approval ends, or what to tell the agent.
type Admission = Result<CancellationToken, String>;

#[derive(Default)]
pub(super) struct Destinations {
    questions: BTreeMap<u64, Question>,
    approved: HashSet<String>,
    /// The destinations refused in this turn, each with the reason, so that a program's retries ask
    /// nobody again.
    refused: HashMap<String, String>,
    lease: CancellationToken,
    has_lost_controller: bool,
}

struct Question {
    host: String,
    waiting: Vec<oneshot::Sender<Admission>>,
    deadline: Duration,
    /// If the client was asked: the session, and our request.
    shown: Option<(String, Id)>,
}

impl Destinations {
    pub(super) fn begin_turn(&mut self) {
        self.refused.clear();
    }

    pub(super) fn awaits(&self, request: u64) -> bool {
        self.questions.contains_key(&request)
    }
}

impl Gate {
    pub(crate) fn new_destination(&mut self, NewDestination { host, reply }: NewDestination) {
        let destinations = &mut self.destinations;
        destinations
            .questions
            .values_mut()
            .for_each(|asked| asked.waiting.retain(|it| !it.is_closed()));
        let waiting: usize = destinations.questions.values().map(|asked| asked.waiting.len()).sum();
        let answer = if destinations.approved.contains(&host) {
            Ok(destinations.lease.clone())
        } else if let Some(reason) = destinations.refused.get(&host) {
            Err(reason.clone())
        } else if waiting >= MAX_WAITING {
            Err(format!("{host} must wait: {MAX_WAITING} connections wait for approval already"))
        } else if let Some(asked) =
            destinations.questions.values_mut().find(|asked| asked.host == host)
        {
            return asked.waiting.push(reply);
        } else {
            match self.whom_to_ask() {
                Ok(session) => return self.ask_about(host, session, reply),
                Err(why) => {
                    Err(self.refuse_destination(&host, &format!("was not asked for, as {why}")))
                }
            }
        };
        _ = reply.send(answer);
    }

    /// The session in which to ask the client, or `None` for the controller.
    fn whom_to_ask(&self) -> Result<Option<String>, String> {
        let assigned = || self.sessions.values().filter(|session| session.permits().is_some());
        if assigned().any(|session| !session.may_ask()) {
            Err("a guest shares this sandbox".into())
        } else if self.destinations.questions.len() >= MAX_QUESTIONS {
            Err(format!("{MAX_QUESTIONS} hosts wait for approval already"))
        } else if self.destinations.refused.len() >= MAX_REFUSED {
            Err(format!("{MAX_REFUSED} hosts were refused in this turn"))
        } else if self.destinations.has_lost_controller {
            Err("the controller has gone".into())
        } else if self.rules.controlled {
            Ok(None)
        } else {
            let known = assigned().filter(|session| !self.openings.has(&session.id));
            let busiest = known.max_by_key(|session| (session.turns > 0, session.number));
            Ok(Some(busiest.ok_or("no session is open yet")?.id.clone()))
        }
    }

    fn ask_about(
        &mut self,
        host: String,
        session: Option<String>,
        reply: oneshot::Sender<Admission>,
    ) {
        let (id, request) = (self.own_id(), self.serial);
        if let Some(session) = &session {
            let call = json!({
                "toolCallId": call_id(request),
                "title": format!("Let the sandbox connect to {host}"),
                "kind": "fetch",
                "rawInput": {"host": host},
            });
            let options = json!([
                {"optionId": ALLOW, "name": "Allow for this session", "kind": "allow_once"},
                {"optionId": "deny", "name": "Deny", "kind": "reject_once"},
            ]);
            let params = json!({"sessionId": session, "toolCall": call, "options": options});
            self.out.client.request(&id, "session/request_permission", &params);
            self.from_agent.insert(id.clone(), (Peer::Client, FromAgent::NewDestination(request)));
        }
        self.audit_destination(Kind::NetworkAsked { request, host: host.clone() });
        let (deadline, shown) = (self.arm(DECIDE_WITHIN), session.zip(Some(id)));
        let question = Question { host, waiting: vec![reply], deadline, shown };
        self.destinations.questions.insert(request, question);
    }

    pub(super) fn client_decided(&mut self, request: u64, frame: &Frame<'_>) {
        self.decide_host(request, chosen_option(frame).is_some_and(|option| option == ALLOW));
    }

    pub(super) fn decide_host(&mut self, request: u64, allow: bool) {
        self.answer_destination(request, (!allow).then_some("was not approved"));
    }

    fn answer_destination(&mut self, request: u64, objection: Option<&str>) {
        let Some(Question { host, waiting, shown, .. }) =
            self.destinations.questions.remove(&request)
        else {
            return;
        };
        if let Some((session, id)) = shown {
            self.from_agent.remove(&id);
            let status = if objection.is_none() { "completed" } else { "failed" };
            let update = json!({"sessionUpdate": "tool_call_update", "toolCallId": call_id(request), "status": status});
            let params = json!({"sessionId": session, "update": update});
            self.out.client.notify("session/update", &params);
        }
        let answer = match objection {
            Some(objection) => Err(self.refuse_destination(&host, objection)),
            None => {
                self.audit_destination(Kind::NetworkAllowed { host: host.clone() });
                self.destinations.approved.insert(host);
                Ok(self.destinations.lease.clone())
            }
        };
        waiting.into_iter().for_each(|reply| _ = reply.send(answer.clone()));
    }

    /// Refuses a destination, and returns what to tell the agent.
    fn refuse_destination(&mut self, host: &str, objection: &str) -> String {
        let key = self.rules.permits.key("sandbox.network.allow");
        let reason = format!("{host} {objection}; to allow it, add \"{host}\" to {key}");
        // One refusal past the limit is still reported, so that the log shows that the limit was reached.
        if self.destinations.refused.len() <= MAX_REFUSED {
            self.destinations.refused.insert(host.into(), reason.clone());
            let (target, reason) = (host.into(), reason.clone());
            self.audit_destination(Kind::NetworkDenied { target, reason, key: Some(key) });
        }
        reason
    }

    fn audit_destination(&mut self, kind: Kind) {
        self.out.events.push(Event { subject: self.subject(), kind });
    }

    /// Ends every approval, with its connections, and every question.
    pub(super) fn end_destinations(&mut self) {
        self.destinations.approved.clear();
        std::mem::take(&mut self.destinations.lease).cancel();
        let open: Vec<u64> = self.destinations.questions.keys().copied().collect();
        open.into_iter().for_each(|request| self.decide_host(request, false));
    }

    /// Ends all access that the controller gave, since it has gone.
    pub(crate) fn lose_controller(&mut self) {
        self.destinations.has_lost_controller = true;
        self.end_destinations();
        self.end_elevations();
        self.end_grant();
    }

    /// Refuses the questions whose time is up, and gives the next deadline.
    pub(super) fn expire_destinations(&mut self) -> Option<Duration> {
        let late =
            self.destinations.questions.iter().filter(|(_, asked)| asked.deadline <= self.now);
        for request in late.map(|(request, _)| *request).collect::<Vec<_>>() {
            self.answer_destination(request, Some("was not approved in time"));
        }
        self.destinations.questions.values().map(|asked| asked.deadline).min()
    }
}

fn call_id(request: u64) -> String {
    format!("ringclaw-host-{request}")
}
