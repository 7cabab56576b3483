use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use ringclaw_proxy::Role;

use super::cooldowns::COOLDOWN;
use super::*;
use crate::channels::Chat;

const START: Duration = Duration::ZERO;
const HOUR: Duration = Duration::from_secs(60 * 60);

fn sender(n: usize) -> Sender {
    let chat = Chat { id: "chat".into(), direct: true };
    Sender { channel: "test", chat, id: n.to_string(), role: Role::Owner, is_sole_operator: false }
}

fn session(n: usize) -> Session {
    Session::main_of(sender(n))
}

fn knock(chat: &str, user: usize) -> ChallengeKind {
    ChallengeKind::Admission(Knock { channel: "test", chat: chat.into(), user: user.to_string() })
}

fn grant() -> ChallengeKind {
    ChallengeKind::Grant { requester: sender(0), ttl: HOUR }
}

fn asked(id: impl ToString, kind: ChallengeKind) -> Event<'static> {
    let challenge = Challenge::new(id.to_string(), String::new(), kind.person(), None);
    Event::Asked { challenge, kind: kind.into() }
}

impl Authority {
    fn ask(
        &mut self,
        id: impl ToString,
        kind: ChallengeKind,
        now: Duration,
    ) -> Result<(), Declined> {
        self.handle(asked(id, kind), now).map(drop)
    }
}

#[test]
fn a_cooldown_lasts_a_day_and_holds_one_person_in_one_chat() {
    let mut authority = Authority::default();
    assert_eq!(authority.ask(1, knock("a", 1), START), Ok(()));
    assert_eq!(authority.ask(2, knock("a", 1), START), Err(Declined::KnockPending));
    authority.handle(Event::Resolved { id: "1", verdict: Verdict::Deny }, START).unwrap();
    assert_eq!(authority.ask(3, knock("b", 1), START), Ok(()));
    assert_eq!(authority.ask(4, knock("a", 2), START), Ok(()));
    let just_before = COOLDOWN - Duration::from_nanos(1);
    assert_eq!(authority.ask(5, knock("a", 1), just_before), Err(Declined::Cooldown));
    assert_eq!(authority.ask(6, knock("a", 1), COOLDOWN), Ok(()));
}

#[test]
fn only_so_many_strangers_wait_and_a_withdrawal_starts_no_cooldown() {
    let mut authority = Authority::default();
    assert!((0..16).all(|user| authority.ask(user, knock("a", user), START).is_ok()));
    let crowded = NoRoom::ForThisKind { limit: 16, what: "strangers" };
    assert_eq!(authority.ask(16, knock("b", 0), START), Err(crowded.into()));
    authority.handle(Event::Unshown { id: "0" }, START).unwrap();
    assert_eq!(authority.ask(17, knock("a", 0), START), Ok(()));
}

#[test]
fn only_so_many_wait_until_they_expire() {
    let mut authority = Authority::default();
    assert!((0..32).all(|n| authority.ask(n, grant(), START).is_ok()));
    assert!(authority.ask(32, grant(), START).is_err());
    assert_eq!(authority.handle(Event::TimePassed, CHALLENGE_TTL).unwrap().len(), 32);
    assert_eq!(authority.ask(32, grant(), CHALLENGE_TTL), Ok(()));
}

#[test]
fn a_grant_can_be_asked_for_when_every_other_quota_is_full() {
    type NthAsk = fn(usize) -> ChallengeKind;
    let kinds: [(NthAsk, usize); 4] = [
        (|n| knock("a", n), 16),
        (|n| ChallengeKind::Action(sender(n)), 8),
        (|n| ChallengeKind::HostCommand(session(n)), 8),
        (|n| ChallengeKind::Elevation(session(n)), 32),
    ];
    let mut authority = Authority::default();
    for n in 0..100 {
        authority.handle(Event::ElevatedOn(&session(n)), START).unwrap();
    }
    for (row, (kind, limit)) in kinds.into_iter().enumerate() {
        let issued = (0..100).filter(|&n| authority.ask(row * 100 + n, kind(n), START).is_ok());
        assert_eq!(issued.count(), limit);
    }
    assert_eq!(authority.ask("grant", grant(), START), Ok(()));
}

#[test]
fn a_grant_that_expires_or_is_replaced_touches_no_elevation() {
    let (mut authority, ours) = (Authority::default(), session(1));
    authority.handle(Event::ElevatedOn(&ours), START).unwrap();
    let mut effects = Vec::new();
    for id in ["1", "2"] {
        authority.ask(id, grant(), START).unwrap();
        let approved = Event::Resolved { id, verdict: Verdict::Approve };
        effects.extend(authority.handle(approved, START).unwrap());
    }
    effects.extend(authority.handle(Event::TimePassed, HOUR).unwrap());
    effects.retain(|effect| matches!(effect, Effect::Lease(_)));
    let started = Lease::Grant { deadline: HOUR };
    assert_eq!(effects, [started.clone(), started, Lease::EndGrant].map(Effect::Lease));
    assert!(authority.elevation(&ours, HOUR).is_some());
}

#[test]
fn a_request_for_elevation_outlives_the_expiry_of_the_last_one() {
    let (mut authority, ours) = (Authority::default(), session(1));
    authority.handle(Event::ElevatedOn(&ours), START).unwrap();
    let end = authority.deadline().unwrap();
    authority.ask(1, ChallengeKind::Elevation(ours.clone()), end).unwrap();
    authority.handle(Event::TimePassed, end).unwrap();
    authority.handle(Event::Resolved { id: "1", verdict: Verdict::Approve }, end).unwrap();
    assert_eq!(authority.elevation(&ours, end).map(|elevation| elevation.level), Some(Level::Full));
}

/// The test's own model of what the host has allowed and nothing has ended since.
#[derive(Default)]
struct Allowed {
    grant_until: Duration,
    elevations: HashMap<Session, (Level, Duration)>,
    /// The challenges that may still be approved, and until when.
    open: HashMap<String, (ChallengeKind, Duration)>,
}

impl Allowed {
    fn lower(&mut self, ours: &Session) {
        self.elevations.remove(ours);
        let theirs =
            [ChallengeKind::Elevation(ours.clone()), ChallengeKind::HostCommand(ours.clone())];
        self.open.retain(|_, (kind, _)| !theirs.contains(kind));
    }

    fn level(&self, of: &Session, now: Duration) -> Option<Level> {
        self.elevations.get(of).filter(|(_, until)| now < *until).map(|(level, _)| *level)
    }
}

/// What a proxy would hold after these effects.
#[derive(Default)]
struct Leased {
    grant_until: Duration,
    elevations: HashMap<Session, Elevation>,
    unended: HashSet<String>,
}

impl Leased {
    fn apply(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Issued(challenge) => assert!(self.unended.insert(challenge.id)),
                Effect::Concluded(challenge) | Effect::Withdrawn(challenge) => {
                    assert!(self.unended.remove(&challenge.id), "it ended twice");
                }
                Effect::Lease(Lease::Grant { deadline }) => self.grant_until = deadline,
                Effect::Lease(Lease::EndGrant) => self.grant_until = START,
                Effect::Lease(Lease::EndAll) => {
                    (self.grant_until, self.elevations) = Default::default();
                }
                Effect::Lease(Lease::Elevate(of, elevation)) => {
                    self.elevations.remove(&*of);
                    self.elevations.extend(elevation.map(|elevation| (*of, elevation)));
                }
                _ => {}
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_access_outlives_its_end_in_any_order_of_events(
        steps in prop::collection::vec(
            (0..20, 0..2_usize, prop_oneof![
                12 => Just(0_u64), 4 => 0..200_u64, 1 => Just(3600), 1 => Just(86_300),
            ]),
            0..200,
        ),
    ) {
        let (mut authority, mut now) = (Authority::default(), START);
        let (mut allowed, mut leased) = (Allowed::default(), Leased::default());
        let mut ids = vec!["none".to_owned(); 2];
        for (step, n, seconds) in steps {
            now += Duration::from_secs(seconds);
            let (ours, id) = (session(n), ids[ids.len() - 1 - n].clone());
            let (demoted, barred) = (|who: &Sender| *who == ours.sender, |of: &_| *of == ours);
            let event = match step {
                0..6 => {
                    let kind = match step {
                        0 | 1 => ChallengeKind::Grant { requester: sender(n), ttl: HOUR },
                        2 | 3 => ChallengeKind::Elevation(ours.clone()),
                        _ => ChallengeKind::HostCommand(ours.clone()),
                    };
                    let id = ids.len().to_string();
                    ids.push(id.clone());
                    allowed.open.insert(id.clone(), (kind.clone(), now + CHALLENGE_TTL));
                    asked(id, kind)
                }
                6..10 => Event::Resolved { id: &id, verdict: Verdict::Approve },
                10 => {
                    allowed.open.remove(&id);
                    Event::Resolved { id: &id, verdict: Verdict::Deny }
                }
                11 => {
                    allowed.open.remove(&id);
                    Event::Unshown { id: &id }
                }
                12 => {
                    allowed.elevations.insert(ours.clone(), (Level::Ask, now + elevations::TTL));
                    Event::ElevatedOn(&ours)
                }
                13 => {
                    allowed.lower(&ours);
                    if seconds == 0 { Event::ElevatedOff(&ours) } else { Event::Restarted(&ours) }
                }
                14 => {
                    (0..2).for_each(|n| allowed.lower(&session(n)));
                    allowed.grant_until = START;
                    Event::Revoked { by: None }
                }
                15 => {
                    allowed.lower(&ours);
                    allowed.open.retain(|_, (kind, _)| kind.sender() != Some(&ours.sender));
                    Event::Reloaded { demotes: &demoted, bars_elevation: &|_| false }
                }
                16 => {
                    allowed.lower(&ours);
                    Event::Reloaded { demotes: &|_| false, bars_elevation: &barred }
                }
                17 => {
                    allowed.open.retain(|_, (kind, _)| *kind != ChallengeKind::HostCommand(ours.clone()));
                    Event::Stopped(&ours)
                }
                _ => Event::TimePassed,
            };
            let approving = matches!(event, Event::Resolved { verdict: Verdict::Approve, .. });
            let on_time = matches!(event, Event::TimePassed);
            let handled = authority.handle(event, now);
            if approving && handled.is_ok() {
                let open = allowed.open.remove(&id).filter(|(_, until)| now < *until);
                match open.expect("a challenge was approved after its end").0 {
                    ChallengeKind::Grant { ttl, .. } => allowed.grant_until = now + ttl,
                    ChallengeKind::Elevation(of) => {
                        allowed.elevations.insert(of, (Level::Full, now + elevations::TTL));
                    }
                    ChallengeKind::HostCommand(of) => prop_assert!(allowed.level(&of, now).is_some()),
                    ChallengeKind::Network(..) | ChallengeKind::Action(_) | ChallengeKind::Admission(_) | ChallengeKind::Push(_) | ChallengeKind::Merge(_) => {}
                }
            }
            leased.apply(handled.unwrap_or_default());

            let granted = now < allowed.grant_until;
            prop_assert_eq!(authority.grant_left(now).is_some(), granted);
            prop_assert_eq!(now < leased.grant_until, granted);
            for of in (0..2).map(session) {
                let level = allowed.level(&of, now);
                prop_assert_eq!(authority.elevation(&of, now).map(|held| held.level), level);
                let held = leased.elevations.get(&of).filter(|held| on_time || now < held.deadline);
                prop_assert_eq!(held.map(|held| held.level), level);
            }
        }
        leased.apply(authority.handle(Event::TimePassed, now + grant::MAX_TTL).unwrap());
        prop_assert!(leased.unended.is_empty() && leased.elevations.is_empty());
        prop_assert_eq!((leased.grant_until, authority.deadline()), (START, None));
    }
}
