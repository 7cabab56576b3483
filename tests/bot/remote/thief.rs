//! A thief has the operator's chat account. They see each post, and may post, edit, delete and cut the
//! bot's connection.

use std::time::Duration;

use serde_json::{Value, json};

use super::Office;
use crate::bot::second_factor::Phone;
use crate::ringcentral::*;
use crate::support::Suspend;

/// What becomes of the operator's own post.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Heard,
    Twice,
    /// Its event comes after that of the thief's post.
    Overtaken,
    /// It is mistyped, or posted in a team.
    Astray,
    /// It is made while the connection is down. The thief then edits it to name their own challenge.
    Edited,
    /// The same, but the thief deletes it, and the connection cannot be recovered.
    Deleted,
    /// Its event is lost, since the thief cuts the connection once their own post is heard.
    CutOff,
}

const FATES: [Fate; 7] = [
    Fate::Heard,
    Fate::Twice,
    Fate::Overtaken,
    Fate::Astray,
    Fate::Edited,
    Fate::Deleted,
    Fate::CutOff,
];

impl Office {
    fn pass(&self, seconds: u64) {
        let (clock, time) = (self.host.clock.as_ref().unwrap(), Duration::from_secs(seconds));
        clock.pass_date(time);
        clock.pass(time);
    }

    fn ask_for_grant(&self, ttl: &str) -> String {
        let before = self.times_said(DIRECT, "Pending approval");
        self.server.world().say(OPERATOR, DIRECT, &format!("/full-access grant {ttl}"));
        self.until("a challenge", || self.times_said(DIRECT, "Pending approval") > before);
        self.hear(DIRECT, "Pending approval").split('`').nth(1).unwrap().into()
    }

    /// Posts, and holds back the event.
    fn post_unannounced(&self, text: &str) -> Value {
        let mut world = self.server.world();
        let members = std::mem::take(&mut world.chats.get_mut(DIRECT).unwrap()["members"]);
        let post = world.post(OPERATOR, DIRECT, json!({"text": text}));
        world.chats.get_mut(DIRECT).unwrap()["members"] = members;
        post
    }

    fn reconnect(&self, cut: impl FnOnce(&mut World)) {
        let before = self.lines("connected to RingCentral").len();
        cut(&mut self.server.world());
        // The line on the loss has these words too.
        self.until("a new connection", || {
            self.lines("connected to RingCentral").len() > before + 1
        });
        self.catch_up();
    }

    fn count_outcomes(&self) -> usize {
        self.times_said(DIRECT, "Nothing was approved") + self.times_said(DIRECT, "` approved.")
    }

    /// Plays one round, and gives the operator's challenge and the thief's.
    fn play(&self, phone: &Phone, fate: Fate, thief: Option<&mut fastrand::Rng>) -> [String; 2] {
        self.host.ok(&["approval", "unlock"]);
        self.pass(90);
        let [own, theirs] = ["1h", "2h"].map(|ttl| self.ask_for_grant(ttl));
        let (code, before) = (phone.next_code(&self.host), self.count_outcomes());
        let (honest, stolen) =
            (format!("/approve {own} {code}"), format!("/approve {theirs} {code}"));
        let say = |text: &str| self.server.world().post(OPERATOR, DIRECT, json!({"text": text}));
        let mut outcomes = 1;
        let held = match fate {
            Fate::Heard | Fate::Twice => {
                let post = say(&honest);
                (fate == Fate::Twice).then(|| self.server.world().announce("PostAdded", &post));
                None
            }
            Fate::Astray => {
                self.server.world().say(OPERATOR, TEAM, &honest.replace("/approve", "aprove"));
                outcomes = 0;
                None
            }
            Fate::Overtaken | Fate::CutOff => Some(self.post_unannounced(&honest)),
            Fate::Edited => {
                self.reconnect(|world| {
                    world.sockets.forget();
                    world.say(OPERATOR, DIRECT, &honest);
                    let post = world.posts.last_mut().unwrap();
                    post["text"] = json!(stolen);
                    let post = post.clone();
                    world.announce("PostChanged", &post);
                });
                None
            }
            Fate::Deleted => {
                self.reconnect(|world| {
                    world.sockets.forget();
                    world.say(OPERATOR, DIRECT, &honest);
                    world.posts.pop();
                });
                outcomes = 0;
                None
            }
        };
        if let Some(thief) = thief {
            self.catch_up();
            let is_missed = matches!(fate, Fate::Edited | Fate::Deleted);
            self.pass(
                *thief.choice(if is_missed { &[0, 30, 89, 90, 91][..] } else { &[0, 2] }).unwrap(),
            );
            say(&stolen);
            outcomes += 1;
            self.catch_up();
        }
        match held {
            Some(post) if fate == Fate::Overtaken => {
                self.server.world().announce("PostAdded", &post)
            }
            Some(post) => {
                self.reconnect(|world| {
                    world.posts.retain(|it| *it != post);
                    world.sockets.cut();
                });
                outcomes -= 1;
            }
            None => {}
        }
        self.catch_up();
        self.pass(10);
        self.until(&format!("each post has its answer, {fate:?}"), || {
            self.count_outcomes() >= before + outcomes
        });
        [own, theirs]
    }

    fn was_approved(&self, id: &str) -> bool {
        let was = self.host.audited("challenge_approved").iter().any(|it| it["challenge_id"] == id);
        self.host.run(&["approval", "deny", id]);
        was
    }
}

fn enrolled() -> Option<(Office, Phone)> {
    let mut office = Office::new().on_demand();
    office.host.clock = Some(Suspend::new());
    office.server.world().limits.raised = Some(1000);
    let phone = Phone::enrolled(&office.host, &["--for", "grants"])?;
    let office = office.started();
    office.catch_up();
    Some((office, phone))
}

#[test]
fn a_thief_never_gets_a_challenge_of_their_own_approved() {
    let Some((office, phone)) = enrolled() else { return };
    let (mut thief, mut rounds) = (fastrand::Rng::with_seed(1), FATES.repeat(3));
    thief.shuffle(&mut rounds);
    for fate in rounds {
        let [own, theirs] = office.play(&phone, fate, Some(&mut thief));
        assert_eq!(
            [office.was_approved(&own), office.was_approved(&theirs)],
            [false; 2],
            "{fate:?}"
        );
    }
}

#[test]
fn with_no_thief_a_code_counts_in_a_post_that_was_heard_as_it_was_made() {
    let Some((office, phone)) = enrolled() else { return };
    for fate in [Fate::Heard, Fate::Edited, Fate::Twice, Fate::Overtaken] {
        let [own, other] = office.play(&phone, fate, None);
        assert_eq!(
            [office.was_approved(&own), office.was_approved(&other)],
            [fate != Fate::Edited, false],
            "{fate:?}"
        );
    }
}

#[test]
fn a_connection_that_has_gone_silent_approves_nothing() {
    let Some((office, phone)) = enrolled() else { return };
    office.pass(90);
    let id = office.ask_for_grant("1h");
    office.server.world().say(
        OPERATOR,
        DIRECT,
        &format!("/approve {id} {}", phone.next_code(&office.host)),
    );
    office.hear(DIRECT, "Approving in 10s");
    office.server.world().sockets.mute();
    office.pass(10);
    office.hear(DIRECT, "lost its connection");
    assert!(!office.host.is_granted());
}
