//! The top-level keys that bound a guest's cost.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use super::document::{Document, Problem};
use crate::policy::GuestLimits;

pub(super) fn take(document: &mut Document) -> Result<GuestLimits, Problem> {
    let mut limits = GuestLimits::default();
    for (key, limit) in [
        ("guest_memory_mb", &mut limits.memory_mb),
        ("guest_processes", &mut limits.processes),
        ("guest_disk_mb", &mut limits.disk_mb),
        ("guest_calls_per_turn", &mut limits.calls_per_turn),
        ("guest_tokens_per_day", &mut limits.tokens_per_day),
    ] {
        *limit = document.take::<Option<u64>>(key)?.unwrap_or(*limit);
        if *limit == 0 {
            return Err(document.problem(&[key], "must be 1 or more: there is always a limit"));
        }
    }
    let key = "guest_turn_timeout";
    let written: String = document.take(key)?;
    if !written.trim().is_empty() {
        limits.turn = parse_duration(written.trim()).ok_or_else(|| {
            document.problem(&[key], "expected a duration with a unit: 90s, 30m or 1h30m")
        })?;
    }
    Ok(limits)
}

/// Reads `30m`, `1h30m`, `1.5h`, `7d` or `2 hours`: a second or more, in whole seconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let span: Span = text.to_lowercase().parse().ok()?;
    let seconds = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_secs();
    u64::try_from(seconds).ok().filter(|&seconds| seconds > 0).map(Duration::from_secs)
}

#[test]
fn a_limit_is_read_as_people_write_it_or_refused_by_name() {
    let read = |text: &str| take(&mut Document::parse("c".as_ref(), text).unwrap());
    let limits = read("{guest_disk_mb: ' 5', guest_turn_timeout: '2 Hours'}").unwrap();
    assert_eq!((limits.disk_mb, limits.turn.as_secs(), limits.calls_per_turn), (5, 7200, 200));
    for (key, value) in [("guest_processes", 0), ("guest_disk_mb", -1), ("guest_turn_timeout", 9)] {
        assert_eq!(read(&format!("{{{key}: {value}}}")).unwrap_err().key(), key);
    }
}
