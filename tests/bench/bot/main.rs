//! What the bot costs, measured on the programs on `PATH`.
#![cfg(test)]

mod faults;
mod office;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../ringcentral/mod.rs"]
mod ringcentral;
mod start;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use serde_json::json;

use self::office::Office;
use self::ringcentral::OWNER;

const SESSIONS: usize = 100;
/// Ten is linear, and the rest is for noise.
const LINEAR: f64 = 13.0;

#[derive(Default)]
struct Report {
    missed: bool,
}

impl Report {
    fn show(&mut self, what: &str, value: f64, unit: &str, at_most: impl Into<Option<f64>>) {
        let at_most = at_most.into();
        let missed = at_most.is_some_and(|limit| value > limit);
        let target = at_most.map(|limit| format!("at most {limit}")).unwrap_or_default();
        let line = format!("{what:66}{value:10.2} {unit:8}{target}");
        println!("{}{}", line.trim_end(), if missed { "  MISSED" } else { "" });
        self.missed |= missed;
    }
}

/// Arguments choose among the parts.
fn main() -> ExitCode {
    let (mut report, chosen) = (Report::default(), std::env::args().skip(1).collect::<Vec<_>>());
    let parts: [(_, fn(&mut Report)); _] = [
        ("idle", idle),
        ("reply", reply),
        ("revoke", revoke),
        ("revoke-under-faults", faults::revoke_under_faults),
        ("growth", growth),
        ("heap", heap),
        ("start", start::start),
    ];
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            part(&mut report);
        }
    }
    u8::from(report.missed).into()
}

/// The time at this fraction of the way from the shortest to the longest, in milliseconds.
fn quantile(times: &[Duration], fraction: f64) -> f64 {
    let mut times = times.to_vec();
    times.sort();
    times[((times.len() - 1) as f64 * fraction).round() as usize].as_secs_f64() * 1e3
}

fn idle(report: &mut Report) {
    let (office, watched) = (Office::new(1, 8), Duration::from_secs(30));
    office.exchange(&office.chats[0], "hello");
    // A proxy looks at the clock each second while a deadline is set, as one is for a new session.
    std::thread::sleep(Duration::from_secs(35));
    let (_, before) = office.activity(true);
    std::thread::sleep(watched);
    let rate = (office.activity(true).1 - before) / watched.as_secs_f64();
    report.show("bot: memory, idle and connected", office.mib("VmRSS"), "MiB", 20.0);
    report.show("bot, proxy, keeper and agent: wake-ups when idle", rate, "/s", 0.5);
}

fn reply(report: &mut Report) {
    let office = Office::new(2, 8);
    let times = |chat: &str, count| -> Vec<_> {
        (0..count).map(|n| office.exchange(chat, &format!("message {n}"))).collect()
    };
    times(&office.chats[0], 1);
    let first = times(&office.chats[1], 1);
    let later = times(&office.chats[1], 1000);
    report.show("bot: event to post, median", quantile(&later, 0.5), "ms", 5.0);
    report.show("bot: event to post, 99th percentile", quantile(&later, 0.99), "ms", None);
    report.show("bot: event to post, starting the agent", quantile(&first, 0.5), "ms", None);
    let (start, lines) = (Instant::now(), 1000);
    office.run(&["chat"], &"hello\n".repeat(lines));
    let each = start.elapsed().as_secs_f64() * 1e3 / lines as f64;
    report.show("bot: a line of `ringclaw chat`, mean", each, "ms", 5.0);
}

fn revoke(report: &mut Report) {
    let office = Office::new(SESSIONS, 2 * SESSIONS);
    for chat in &office.chats {
        office.exchange(chat, "hello");
    }
    let mut measure = |what: &str| {
        let once = || {
            office.grant();
            assert_eq!(office.sessions("mode", json!("full-access")), SESSIONS);
            let start = Instant::now();
            let said = office.run(&["revoke"], "");
            let time = start.elapsed();
            assert!(said.contains(&format!("Sessions demoted: {SESSIONS}.")), "{said}");
            assert_eq!(office.sessions("mode", json!("default")), SESSIONS);
            time
        };
        let times: Vec<_> = std::iter::repeat_with(once).take(21).collect();
        report.show(&format!("revoke: {what}, median"), quantile(&times, 0.5), "ms", 25.0);
        report.show(&format!("revoke: {what}, slowest"), quantile(&times, 1.0), "ms", None);
    };
    measure("100 idle sessions");
    for chat in &office.chats {
        office.server.world().mention(OWNER, chat, "stream 50");
    }
    let streaming = || office.sessions("busy", json!(true)) == SESSIONS;
    office.until("every agent streams", streaming);
    // Until then the stand-in is busy with a hundred placeholders.
    std::thread::sleep(Duration::from_secs(3));
    measure("100 sessions, each streaming 50 frames a second");
    assert!(streaming());
}

fn growth(report: &mut Report) {
    let cost = |conversations| {
        let office = Office::new(conversations, 8);
        let (start, (before, _)) = (Instant::now(), office.activity(false));
        for chat in &office.chats {
            office.exchange(chat, "hello");
        }
        (start.elapsed().as_secs_f64(), office.activity(false).0 - before)
    };
    let (few, many) = (cost(100), cost(1000));
    report.show("bot: time for 1,000 conversations over 100", many.0 / few.0, "x", LINEAR);
    report.show("bot: CPU time for 1,000 conversations over 100", many.1 / few.1, "x", LINEAR);
}

fn heap(report: &mut Report) {
    let office = Office::new(1, 8);
    let work = |turns| {
        assert_eq!(office.run(&["chat"], &"hello\n".repeat(turns)).matches("hello").count(), turns);
        office.mib("RssAnon")
    };
    let before = work(100);
    report.show("bot: heap added by 100,000 turns", work(100_000) - before, "MiB", 1.0);
}
