//! The action parser: it loses no text, and acts only on a block that stands in the open.
#![no_main]

use jiff::tz::TimeZone;
use ringclaw_bot::actions::{Parsed, parse};

libfuzzer_sys::fuzz_target!(|reply: &str| {
    let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
    let Parsed { text, actions, .. } = parse(reply, &zone);

    let headers = |text: &str| text.lines().filter(|line| line.starts_with("ACTION:")).count();
    // A block's body may quote further headers.
    assert!(headers(&text) + actions.len() <= headers(reply));
    assert!(actions.len() <= 10 && (!actions.is_empty() || text == reply));
    let mut written = reply.lines();
    assert!(text.lines().all(|kept| written.any(|line| line == kept)), "{text:?}");

    if !reply.contains('\r') {
        assert_eq!(parse(&reply.replace('\n', "\r\n"), &zone).actions, actions);
    }
    let fence = "~".repeat(reply.matches('~').count() + 3);
    assert_eq!(parse(&format!("{fence}\n{reply}\n{fence}"), &zone).actions, []);
    assert_eq!(parse(&format!("> {}", reply.replace('\n', "\n> ")), &zone).actions, []);
});
