//! The WebSocket's protocol across connections, with no I/O: subscribing, and recovery.

use std::mem;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Error;
use super::error::reason;
use super::posts::Posted;
use crate::channels::Link;

const FILTER: &str = "/team-messaging/v1/posts";
const SUBSCRIBE_ID: &str = "subscribe";
/// How many events the server replays, unless it says otherwise.
const REPLAY: usize = 100;
const MAX_HELD: usize = 4096;

#[derive(Default)]
pub(super) struct Session {
    phase: Phase,
    wsc: Option<Wsc>,
    /// Whether there is a subscription to recover.
    subscribed: bool,
    /// Whether posts may have been missed.
    gap: bool,
    /// Posts that wait until we know whether older ones are missing.
    held: Vec<Posted>,
    /// How many more events would show that the replay buffer was full, and so lost its oldest.
    until_full: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Greeting,
    Subscribing,
    Replaying,
    Live,
}

#[derive(Deserialize)]
struct Wsc {
    token: String,
    sequence: u64,
}

#[derive(Debug, PartialEq)]
pub(super) enum Output {
    Send(String),
    Ping,
    Tell(Event),
}

#[derive(Debug, PartialEq)]
pub(super) enum Event {
    /// The subscription began, at this time by the server's clock.
    Subscribed(Option<Timestamp>),
    /// Posts before the next one may have been missed.
    Gap,
    Post(Box<Posted>),
    Edit(Box<Posted>),
    /// The posts that follow come as they are made.
    Live(Link),
    /// The answer to the link's ping of this number.
    Pong(u64),
}

impl Session {
    /// Begins a connection, and gives the token that recovers the last one.
    pub(super) fn begin(&mut self) -> Option<&str> {
        self.gap |= self.phase == Phase::Replaying;
        (self.phase, self.until_full) = (Phase::Greeting, None);
        self.held.clear();
        self.wsc.take_if(|_| !self.subscribed);
        self.wsc.as_ref().map(|wsc| wsc.token.as_str())
    }

    pub(super) fn is_live(&self) -> bool {
        self.phase == Phase::Live
    }

    /// An error ends the connection.
    pub(super) fn receive(&mut self, text: &str) -> Result<Vec<Output>, Error> {
        let Ok(Value::Array(parts)) = super::lenient::parse(text.as_bytes()) else {
            tracing::debug!("ignoring a WebSocket message that is not a JSON array");
            return Ok(Vec::new());
        };
        let [header, body] = [0, 1].map(|index| parts.get(index).unwrap_or_default());
        let kind = header["type"].as_str().unwrap_or_default();
        if let Ok(wsc) = Wsc::deserialize(&header["wsc"])
            && (kind == "ConnectionDetails"
                || self.wsc.as_ref().is_none_or(|kept| kept.sequence <= wsc.sequence))
        {
            self.wsc = Some(wsc);
        }
        match (kind, self.phase) {
            ("ConnectionDetails", Phase::Greeting) => Ok(vec![self.greeted(body)]),
            ("ClientRequest" | "Error", Phase::Subscribing)
                if header["messageId"] == SUBSCRIBE_ID =>
            {
                self.answered(header, body)
            }
            ("ServerNotification", _) => self.notified(&body["body"]),
            ("Error", phase) => {
                // A refusal during the greeting may be about the recovery token, so try next
                // without it.
                self.subscribed &= phase != Phase::Greeting;
                Err(Error::Network(format!("the WebSocket reported {}", reason(body))))
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Treats the pong as the end of a replay, which has no marker. If the pong comes early, only
    /// the order is lost.
    pub(super) fn pong(&mut self) -> Vec<Output> {
        if self.phase == Phase::Replaying { self.go_live().collect() } else { Vec::new() }
    }

    fn greeted(&mut self, details: &Value) -> Output {
        if self.subscribed && details["recoveryState"] == "Successful" {
            let capacity = usize::deserialize(&details["recoveryBufferSize"]).unwrap_or(REPLAY);
            (self.phase, self.until_full) = (Phase::Replaying, Some(capacity));
            return Output::Ping;
        }
        (self.phase, self.subscribed) = (Phase::Subscribing, false);
        let request = json!([
            {"type": "ClientRequest", "messageId": SUBSCRIBE_ID, "method": "POST",
             "path": "/restapi/v1.0/subscription/"},
            {"eventFilters": [FILTER], "deliveryMode": {"transportType": "WebSocket"}},
        ]);
        Output::Send(request.to_string())
    }

    fn answered(&mut self, header: &Value, body: &Value) -> Result<Vec<Output>, Error> {
        let disabled = body["disabledFilters"].as_array().is_some_and(|list| !list.is_empty());
        match (header["status"].as_u64(), reason(body)) {
            (Some(200..300), _) if disabled => Err(Error::Scope("posts are disabled".into())),
            (Some(200..300), _) if header["type"] == "ClientRequest" => {
                self.subscribed = true;
                let at = Timestamp::deserialize(&body["creationTime"]).ok();
                let mut outputs = vec![Output::Tell(Event::Subscribed(at))];
                outputs.extend(self.go_live());
                Ok(outputs)
            }
            // SUB-505 means too many subscriptions. That passes, since abandoned ones lapse.
            (Some(400 | 403), code) if code != "SUB-505" => Err(Error::Scope(code)),
            (_, code) => Err(Error::Network(format!("the subscription failed with {code}"))),
        }
    }

    fn notified(&mut self, event: &Value) -> Result<Vec<Output>, Error> {
        self.until_full = self.until_full.and_then(|count| count.checked_sub(1));
        self.gap |= self.until_full == Some(0);
        if event["eventType"] == "PostAdded" {
            match Posted::deserialize(event) {
                Ok(post) if self.held.len() < MAX_HELD => self.held.push(post),
                Ok(_) => return Err(Error::Malformed("the replay does not end")),
                Err(_) => tracing::warn!("ignoring a post that is not as documented"),
            }
        }
        let edited = (event["eventType"] == "PostChanged").then(|| Posted::deserialize(event).ok());
        let edit = edited.flatten().map(|post| Output::Tell(Event::Edit(post.into())));
        let posts = self.is_live().then(|| self.go_live());
        Ok(posts.into_iter().flatten().chain(edit).collect())
    }

    fn go_live(&mut self) -> impl Iterator<Item = Output> {
        self.phase = Phase::Live;
        let gap = mem::take(&mut self.gap).then_some(Event::Gap);
        let posts = self.held.drain(..).map(|post| Event::Post(post.into()));
        gap.into_iter().chain(posts).map(Output::Tell)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hear(session: &mut Session, header: Value, body: Value) -> Result<Vec<Output>, Error> {
        session.receive(&json!([header, body]).to_string())
    }

    fn greet(session: &mut Session, state: Option<&str>) -> Vec<Output> {
        let header = json!({"type": "ConnectionDetails", "wsc": {"token": "a", "sequence": 1}});
        hear(session, header, json!({"recoveryState": state, "recoveryBufferSize": 2})).unwrap()
    }

    fn answer(session: &mut Session, status: u16, body: Value) -> Result<Vec<Output>, Error> {
        let header = json!({"type": "ClientRequest", "messageId": SUBSCRIBE_ID, "status": status});
        hear(session, header, body)
    }

    fn post(session: &mut Session, token: &str, sequence: u64) -> Vec<Output> {
        let wsc = json!({"token": token, "sequence": sequence});
        let event = json!({"body": {"eventType": "PostAdded", "id": token, "groupId": "5"}});
        hear(session, json!({"type": "ServerNotification", "wsc": wsc}), event).unwrap()
    }

    fn live() -> Session {
        let mut session = Session::default();
        assert_eq!(session.begin(), None);
        assert!(matches!(greet(&mut session, None)[..], [Output::Send(_)]));
        answer(&mut session, 200, json!({})).unwrap();
        session
    }

    #[test]
    fn recovery_uses_the_token_with_the_highest_sequence() {
        let mut session = live();
        assert_eq!(post(&mut session, "c", 3).len(), 1);
        post(&mut session, "b", 2);
        assert_eq!(session.begin(), Some("c"));
        hear(&mut session, json!({"type": "Error"}), json!({"errorCode": "WSG-400"})).unwrap_err();
        assert_eq!(session.begin(), None);
    }

    #[test]
    fn a_full_or_interrupted_replay_is_a_gap_before_its_posts() {
        for (replays, gap) in [(&[1][..], false), (&[2], true), (&[1, 1], true)] {
            let mut session = live();
            for &count in replays {
                session.begin();
                assert_eq!(greet(&mut session, Some("Successful")), [Output::Ping]);
                (0..count).for_each(|_| assert_eq!(post(&mut session, "b", 2), []));
            }
            let outputs = session.pong();
            assert_eq!(outputs[0] == Output::Tell(Event::Gap), gap);
            assert!(matches!(outputs.last(), Some(Output::Tell(Event::Post(_)))));
        }
    }

    #[test]
    fn a_full_replay_is_a_gap_even_if_the_pong_overtakes_it() {
        let mut session = live();
        session.begin();
        greet(&mut session, Some("Successful"));
        assert_eq!(session.pong(), []);
        let gaps =
            [2, 3, 4].map(|n| post(&mut session, "b", n).contains(&Output::Tell(Event::Gap)));
        assert_eq!(gaps, [false, true, false]);
    }

    #[test]
    fn a_failed_recovery_subscribes_again() {
        let mut session = live();
        session.begin();
        assert!(matches!(greet(&mut session, Some("Failed"))[..], [Output::Send(_)]));
        assert_eq!(session.begin(), None);
    }

    #[test]
    fn a_refused_subscription_is_fatal_unless_waiting_can_help() {
        for (status, body, transient) in [
            (403, json!({"errorCode": "SUB-528"}), false),
            (200, json!({"disabledFilters": [{"filter": FILTER}]}), false),
            (403, json!({"errorCode": "SUB-505"}), true),
            (503, Value::Null, true),
        ] {
            let mut session = Session::default();
            greet(&mut session, None);
            assert_eq!(answer(&mut session, status, body).unwrap_err().is_transient(), transient);
        }
    }
}
