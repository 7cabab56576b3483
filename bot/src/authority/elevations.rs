//! How far each session may leave its sandbox. No I/O; the time is an argument.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use ringclaw_proxy::control::Level;
use serde::{Deserialize, Serialize};

use crate::identity::{SeatId, Session};

pub(crate) const TTL: Duration = Duration::from_secs(24 * 60 * 60);

/// A level above `off`, and when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Elevation {
    pub(crate) level: Level,
    pub(crate) deadline: Duration,
}

/// The settings that `/exec` was given. They can only narrow an elevation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Exec {
    host: Option<ExecPlace>,
    /// `security=deny`.
    denies: Option<bool>,
    /// `ask=always`.
    always_asks: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ExecPlace {
    Auto,
    Sandbox,
    Gateway,
}

/// What `/elevated` has set in each session, and `/exec` in each conversation.
#[derive(Default)]
pub(super) struct Elevations {
    raised: HashMap<Session, Elevation>,
    execs: HashMap<SeatId, Exec>,
}

impl Exec {
    pub(crate) const USAGE: &str =
        "/exec [host=auto|sandbox|gateway] [security=deny|full] [ask=off|always]";

    pub(crate) fn read(text: &str) -> Option<Self> {
        let separates = |c: char| c.is_whitespace() || "=:,＝：".contains(c);
        let mut words = text.split(separates).filter(|word| !word.is_empty());
        let mut exec = Self::default();
        while let Some(key) = words.next() {
            match (key, words.next()?) {
                ("host", "auto") => exec.host = Some(ExecPlace::Auto),
                ("host", "sandbox") => exec.host = Some(ExecPlace::Sandbox),
                ("host", "gateway") => exec.host = Some(ExecPlace::Gateway),
                ("security", "deny") => exec.denies = Some(true),
                ("security", "full") => exec.denies = Some(false),
                ("ask", "always") => exec.always_asks = Some(true),
                ("ask", "off") => exec.always_asks = Some(false),
                _ => return None,
            }
        }
        Some(exec)
    }

    /// Whether this change sets a limit, and lifts none.
    pub(crate) fn only_narrows(self) -> bool {
        let limits = [self.host.map(|it| it == ExecPlace::Sandbox), self.denies, self.always_asks];
        limits.contains(&Some(true)) && !limits.contains(&Some(false))
    }

    /// Only those of its settings that take something away.
    pub(crate) fn narrowing(self) -> Self {
        Self {
            host: self.host.filter(|&it| it == ExecPlace::Sandbox),
            denies: self.denies.filter(|&it| it),
            always_asks: self.always_asks.filter(|&it| it),
        }
    }

    fn limit(self, level: Level) -> Level {
        match level {
            _ if self.host == Some(ExecPlace::Sandbox) || self.denies == Some(true) => Level::Off,
            Level::Full if self.always_asks == Some(true) => Level::Ask,
            _ => level,
        }
    }
}

impl fmt::Display for Exec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.host {
            None | Some(ExecPlace::Auto) => "auto",
            Some(ExecPlace::Sandbox) => "sandbox",
            Some(ExecPlace::Gateway) => "gateway",
        };
        let security = if self.denies == Some(true) { "deny" } else { "full" };
        let ask = if self.always_asks == Some(true) { "always" } else { "off" };
        write!(f, "host={host} security={security} ask={ask}")
    }
}

impl Elevations {
    pub(super) fn narrowed_by(execs: HashMap<SeatId, Exec>) -> Self {
        Self { raised: HashMap::new(), execs }
    }

    pub(super) fn raise(&mut self, of: &Session, level: Level, now: Duration) {
        self.raised.insert(of.clone(), Elevation { level, deadline: now.saturating_add(TTL) });
    }

    /// Ends these elevations. What `/exec` set stays, since it only narrows.
    pub(super) fn end_if(&mut self, ends: impl Fn(&Session) -> bool) -> Vec<Session> {
        self.raised.extract_if(|of, _| ends(of)).map(|(of, _)| of).collect()
    }

    pub(super) fn exec(&self, of: &Session) -> Exec {
        self.execs.get(&of.seat()).copied().unwrap_or_default()
    }

    pub(super) fn change_exec(&mut self, of: &Session, change: Exec) {
        let old = self.execs.entry(of.seat()).or_default();
        *old = Exec {
            host: change.host.or(old.host),
            denies: change.denies.or(old.denies),
            always_asks: change.always_asks.or(old.always_asks),
        };
    }

    pub(super) fn reset_exec(&mut self, of: &Session) {
        self.execs.remove(&of.seat());
    }

    /// Returns the elevation that `/elevated` gave, as narrowed by `/exec`.
    pub(super) fn get(&self, of: &Session, now: Duration) -> Option<Elevation> {
        let raised = self.raised.get(of).filter(|raised| now < raised.deadline)?;
        let level = self.exec(of).limit(raised.level);
        (level != Level::Off).then_some(Elevation { level, ..*raised })
    }

    pub(super) fn all(&self, now: Duration) -> Vec<(Session, Elevation)> {
        self.raised.keys().filter_map(|of| Some((of.clone(), self.get(of, now)?))).collect()
    }

    pub(super) fn due(&self, now: Duration) -> Vec<Session> {
        let due = self.raised.iter().filter(|(_, raised)| raised.deadline <= now);
        due.map(|(of, _)| of.clone()).collect()
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.raised.values().map(|raised| raised.deadline).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exec_only_ever_lowers_the_level() {
        use Level::{Ask, Full, Off};
        let cases = [
            ("", [Off, Ask, Full]),
            ("host=gateway security=full ask=off", [Off, Ask, Full]),
            ("host:gateway, ask = always", [Off, Ask, Ask]),
            ("host=sandbox", [Off; 3]),
            ("security=deny ask=always", [Off; 3]),
        ];
        for (typed, levels) in cases {
            let exec = Exec::read(typed).unwrap();
            assert_eq!([Off, Ask, Full].map(|level| exec.limit(level)), levels, "{typed}");
        }
        for typed in ["host", "host=node", "security=allowlist", "ask=on-miss", "node=a", "ls -l"] {
            assert_eq!(Exec::read(typed), None, "{typed}");
        }
    }
}
