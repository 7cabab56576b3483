use proptest::prelude::*;

use super::*;

const START: u64 = 1_800_000_000;

fn code_at(time: u64) -> String {
    format!("{:06}", (time / 30).wrapping_mul(7919) % 1_000_000)
}

fn see(ledger: &mut Ledger, now: u64, post: &str, text: &str, is_edited: bool) {
    ledger.see(&Codes::around(now, code_at), Sighting { post, text, is_edited });
}

fn approve(ledger: &mut Ledger, now: u64, post: &str, code: &str) -> Result<(), BadCode> {
    see(ledger, now, post, &format!("/approve a {code}"), false);
    ledger.claim(&Codes::around(now, code_at), code, post)
}

#[test]
fn the_codes_are_those_of_the_rfc() {
    let mut enrolment = Enrolment::new(Kind::USUAL.into()).unwrap();
    enrolment.secret = "GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ".into();
    for (time, code) in [(59, "287082"), (1_111_111_109, "081804"), (2_000_000_000, "279037")] {
        assert!(enrolment.codes(time).unwrap().age(code) == Some(codes::Age::Current));
    }
}

#[test]
fn a_code_is_spent_however_and_whenever_it_is_shown() {
    let code = code_at(START);
    let (a, b) = code.split_at(3);
    let wide =
        String::from_iter(code.bytes().flat_map(|it| char::from_u32(0xfee0 + u32::from(it))));
    for text in [format!("{a} {b}"), format!("/aprove abc1{code}."), format!("**{a}**-{b}"), wide] {
        for seen_at in [START, START - 600] {
            let mut ledger = Ledger::default();
            see(&mut ledger, seen_at, "first", &text, false);
            assert_eq!(approve(&mut ledger, START, "second", &code), Err(BadCode::Reused));
        }
    }
    assert_eq!(approve(&mut Ledger::default(), START, "second", &code), Ok(()));
}

#[test]
fn a_post_that_comes_twice_is_one_post_unless_it_has_changed() {
    let (mut ledger, code) = (Ledger::default(), code_at(START));
    assert_eq!(approve(&mut ledger, START, "a", &code), Ok(()));
    see(&mut ledger, START, "a", &format!("/approve a {code}"), true);
    assert_eq!(ledger.holds(&code, "a"), Ok(()));
    see(&mut ledger, START, "a", "/approve b", true);
    assert_eq!(ledger.holds(&code, "a"), Err(BadCode::Edited));
}

#[test]
fn three_reuses_in_a_day_or_five_wrong_codes_lock_until_a_new_epoch() {
    for (apart, locks) in [(3600, true), (13 * 3600, false)] {
        let mut ledger = Ledger::default();
        for now in [0, 1, 2].map(|count| START + count * apart) {
            assert_eq!(approve(&mut ledger, now, &format!("a{now}"), &code_at(now)), Ok(()));
            assert!(approve(&mut ledger, now, &format!("b{now}"), &code_at(now)).is_err());
        }
        assert_eq!(ledger.is_locked, locks);
    }
    let mut ledger = Ledger::default();
    for (count, now) in (0..5).map(|count| (count, START + count * 86_400)) {
        assert_eq!(approve(&mut ledger, now, &format!("a{count}"), &code_at(now)), Ok(()));
        assert!(approve(&mut ledger, now, &format!("b{count}"), "000001").is_err());
    }
    let later = START + 9 * 86_400;
    assert_eq!(approve(&mut ledger, later, "c", &code_at(later)), Err(BadCode::Locked));
    ledger.follow("unlocked");
    assert_eq!(approve(&mut ledger, later, "d", &code_at(later)), Err(BadCode::Reused));
    assert_eq!(approve(&mut ledger, later, "e", &code_at(later + 30)), Ok(()));
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// The bot may miss the operator's post, but then hears the thief's only once it has settled.
    #[test]
    fn a_code_that_was_missed_is_dead_once_a_connection_has_settled(
        second in 0..30_u64, drift in 0..3_u64, later in 0..600_u64,
    ) {
        let code = code_at(START + second + drift * 30 - 30);
        let now = START + second + SETTLING.as_secs() + later;
        prop_assert!(approve(&mut Ledger::default(), now, "thief", &code).is_err());
    }
}
