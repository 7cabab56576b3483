//! What depends on time or size, with both given by hand.

use jiff::Timestamp;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::super::etags::{Etags, Tagged};
use super::super::gitea::Doubts;
use super::super::rate::{Pauses, pause};
use super::super::reply::Reply;
use super::*;

#[test]
fn each_form_of_a_rate_limit_gives_its_pause() {
    let seconds = |status: u16, headers: &[(&'static str, u64)], message: &str| {
        let headers = headers.iter().map(|it| (HeaderName::from_static(it.0), it.1.into()));
        let (headers, body) =
            (HeaderMap::from_iter(headers), format!("{{\"message\": {message:?}}}"));
        let reply = Reply::new(status.try_into().unwrap(), &headers, body.into());
        pause(&reply, &headers, Timestamp::from_second(1000).unwrap()).map(|it| it.as_secs())
    };
    let spent = [("x-ratelimit-remaining", 0), ("x-ratelimit-reset", 1300)];
    let unspent = [("x-ratelimit-remaining", 9), ("x-ratelimit-reset", 1300)];
    assert_eq!(seconds(403, &spent, ""), Some(300));
    assert_eq!(seconds(403, &[("retry-after", 7)], ""), Some(7));
    assert_eq!(seconds(403, &unspent, "You have exceeded a secondary rate limit."), Some(60));
    assert_eq!(
        seconds(429, &[("ratelimit-remaining", 0), ("ratelimit-reset", 1020)], ""),
        Some(20)
    );
    assert_eq!(seconds(429, &[("retry-after", u64::MAX)], ""), Some(3600));
    assert_eq!(seconds(429, &[], ""), Some(60));
    assert_eq!(seconds(403, &unspent, "Forbidden"), None);
    assert_eq!(seconds(200, &spent, ""), None);
}

#[test]
fn a_pause_holds_for_its_own_forge_until_it_ends() {
    let [one, other] =
        ["https://a.test", "https://b.test"].map(|it| Url::parse(it).unwrap().origin());
    let (pauses, at) = (Pauses::default(), Duration::from_secs);
    pauses.start(one.clone(), at(100), at(60));
    pauses.start(one.clone(), at(100), at(1));
    assert_eq!(pauses.left(&one, at(130)), Some(at(30)));
    assert_eq!([pauses.left(&one, at(160)), pauses.left(&other, at(130))], [None; 2]);
}

#[test]
fn the_answer_that_was_used_longest_ago_makes_room() {
    let url = |number: usize| Url::parse(&format!("https://a.test/{number}")).unwrap();
    for (size, room) in [(1, 1024), (1 << 20, 16)] {
        let reply = Reply::new(reqwest::StatusCode::OK, &HeaderMap::new(), vec![0; size]);
        let (etags, tagged) = (Etags::default(), Tagged { tag: HeaderValue::from(1), reply });
        (0..room).chain([0, room]).for_each(|number| etags.keep(url(number), tagged.clone()));
        assert_eq!([0, 1, 2].map(|number| etags.get(&url(number)).is_some()), [true, false, true]);
    }
}

#[test]
fn on_gitea_only_a_doubt_that_lasts_is_a_conflict() {
    let doubts = Doubts::default();
    let looks = [
        (0, Some("a"), false),
        (9, Some("a"), false),
        (10, Some("a"), true),
        (30, Some("b"), false),
        (50, None, false),
        (70, Some("b"), false),
    ];
    for (second, commits, expected) in looks {
        let now = Duration::from_secs(second);
        assert_eq!(doubts.has_lasted(1, commits.map(Into::into), now), expected, "{second}");
    }
}
