//! Durations as people write them.

use std::time::Duration;

pub(crate) use ringclaw_proxy::config::parse_duration as parse;

/// Writes `24h`, `1h30m` or `45s`.
pub fn format(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let shown = parts.into_iter().filter(|&(n, unit)| n > 0 || (seconds == 0 && unit == 's'));
    shown.map(|(n, unit)| format!("{n}{unit}")).collect()
}

/// How long ago that was, in its largest unit.
pub fn since(time: jiff::Timestamp) -> String {
    let age = jiff::Timestamp::now().duration_since(time).as_secs().max(1).unsigned_abs();
    let unit = [86_400, 3600, 60].into_iter().find(|&unit| age >= unit).unwrap_or(1);
    format(Duration::from_secs(age / unit * unit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_needs_a_unit_and_a_length() {
        let read = [
            ("30m", "30m"),
            ("1H30M", "1h30m"),
            ("1.5h", "1h30m"),
            ("7d", "168h"),
            ("2 hours", "2h"),
            ("90s", "1m30s"),
        ];
        for (written, meant) in read {
            assert_eq!(parse(written).map(format).as_deref(), Some(meant), "{written}");
        }
        for written in ["30", "0s", "-5m", "5m ago", "1 month", "soon", "99999999999999999999h"] {
            assert_eq!(parse(written), None, "{written}");
        }
    }
}
