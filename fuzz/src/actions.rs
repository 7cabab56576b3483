//! The action parser: it loses no text, and acts only on a block that stands in the open.
#![no_main]

use std::collections::HashSet;

use jiff::tz::TimeZone;
use ringclaw_bot::actions::{Parsed, parse};

libfuzzer_sys::fuzz_target!(|reply: &str| {
    let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
    let Parsed { text, actions, .. } = parse(reply, &zone);

    assert!(is_without_blocks(reply, &text, actions.len()), "{text:?}");
    assert!(actions.len() <= 10);

    if !reply.contains('\r') {
        assert_eq!(parse(&reply.replace('\n', "\r\n"), &zone).actions, actions);
    }
    let fence = "~".repeat(reply.matches('~').count() + 3);
    assert_eq!(parse(&format!("{fence}\n{reply}\n{fence}"), &zone).actions, []);
    assert_eq!(parse(&format!("> {}", reply.replace('\n', "\n> ")), &zone).actions, []);
});

/// Whether `text` is `reply` less so many runs of lines, each from a header to an end.
fn is_without_blocks(reply: &str, text: &str, blocks: usize) -> bool {
    // Each way to get this far: the bytes of `text` matched, the blocks cut, and if one is open.
    let mut ways = HashSet::from([(0, 0, false)]);
    for line in reply.split_inclusive('\n') {
        let is_end = line.trim_end().eq_ignore_ascii_case("END_ACTION");
        let onward = |(at, cut, open): (usize, usize, bool)| {
            let keeps = !open && text.as_bytes()[at..].starts_with(line.as_bytes());
            [
                keeps.then_some((at + line.len(), cut, false)),
                (open || cut < blocks && line.starts_with("ACTION:")).then_some((at, cut, true)),
                (open && is_end).then_some((at, cut + 1, false)),
            ]
        };
        ways = ways.into_iter().flat_map(onward).flatten().collect();
    }
    ways.contains(&(text.len(), blocks, false))
}
