//! How far each session may leave its sandbox. No I/O; the time is an argument.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use ringclaw_proxy::control::Level;

use crate::conversation::Key;

pub(crate) const TTL: Duration = Duration::from_secs(24 * 60 * 60);

/// One sender's session with one agent. Several operators share a session key, so that is not enough.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Holder {
    pub(crate) key: Key,
    pub(crate) agent: String,
    pub(crate) session_key: String,
}

/// A level above `off`, and when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lift {
    pub(crate) level: Level,
    pub(crate) deadline: Duration,
}

/// Each of `/exec`'s settings and its values, the default first.
const EXEC: [(&str, &[&str]); 3] = [
    ("host", &["auto", "sandbox", "gateway"]),
    ("security", &["full", "deny"]),
    ("ask", &["off", "always"]),
];

/// The settings that `/exec` was given, in the order of [`EXEC`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Exec([Option<&'static str>; 3]);

/// What the senders chose, each with a `T`: whom to tell when it ends.
pub(crate) struct Elevations<T> {
    lifts: HashMap<Holder, (Lift, T)>,
    execs: HashMap<Holder, Exec>,
}

/// Reads a level, in any of OpenClaw's spellings.
pub(crate) fn level(word: &str) -> Option<Level> {
    match word {
        "off" | "false" | "no" | "0" => Some(Level::Off),
        "on" | "true" | "yes" | "1" | "ask" | "prompt" | "approval" | "approve" => Some(Level::Ask),
        "full" | "auto" | "auto-approve" | "autoapprove" => Some(Level::Full),
        _ => None,
    }
}

impl Exec {
    pub(crate) const USAGE: &str =
        "/exec [host=auto|sandbox|gateway] [security=deny|full] [ask=off|always]";

    pub(crate) fn read(text: &str) -> Option<Self> {
        let separates = |c: char| c.is_whitespace() || "=:,＝：".contains(c);
        let mut words = text.split(separates).filter(|word| !word.is_empty());
        let mut exec = Self::default();
        while let Some(word) = words.next() {
            let (slot, (_, values)) =
                exec.0.iter_mut().zip(EXEC).find(|(_, (key, _))| *key == word)?;
            let value = words.next()?;
            *slot = Some(values.iter().find(|known| **known == value)?);
        }
        Some(exec)
    }

    /// It can only take away.
    fn limit(self, level: Level) -> Level {
        match (self.0, level) {
            ([Some("sandbox"), ..] | [_, Some("deny"), _], _) => Level::Off,
            ([.., Some("always")], Level::Full) => Level::Ask,
            _ => level,
        }
    }
}

impl fmt::Display for Exec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.0.iter().zip(EXEC).filter_map(|(chosen, (key, values))| {
            Some(format!("{key}={}", chosen.as_ref().or(values.first())?))
        });
        f.write_str(&settings.collect::<Vec<_>>().join(" "))
    }
}

impl<T> Elevations<T> {
    pub(crate) fn new() -> Self {
        Self { lifts: HashMap::new(), execs: HashMap::new() }
    }

    pub(crate) fn raise(&mut self, holder: Holder, level: Level, told: T, now: Duration) {
        self.lifts.insert(holder, (Lift { level, deadline: now.saturating_add(TTL) }, told));
    }

    /// Ends these elevations. What `/exec` set stays, since it only takes away.
    pub(crate) fn end_if(&mut self, ends: impl Fn(&Holder) -> bool) -> Vec<(Holder, T)> {
        let ended = self.lifts.extract_if(|holder, _| ends(holder));
        ended.map(|(holder, (_, told))| (holder, told)).collect()
    }

    pub(crate) fn exec(&self, holder: &Holder) -> Exec {
        self.execs.get(holder).copied().unwrap_or_default()
    }

    pub(crate) fn change_exec(&mut self, holder: Holder, change: Exec) {
        for (old, new) in self.execs.entry(holder).or_default().0.iter_mut().zip(change.0) {
            *old = new.or(*old);
        }
    }

    pub(crate) fn reset_exec(&mut self, holder: &Holder) {
        self.execs.remove(holder);
    }

    /// What `/elevated` gave, less what `/exec` takes away.
    pub(crate) fn lift(&self, holder: &Holder) -> Option<Lift> {
        let (lift, _) = self.lifts.get(holder)?;
        let level = self.exec(holder).limit(lift.level);
        (level != Level::Off).then_some(Lift { level, ..*lift })
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&Holder, Lift)> {
        self.lifts.keys().filter_map(|holder| Some((holder, self.lift(holder)?)))
    }

    pub(crate) fn due(&self, now: Duration) -> Vec<Holder> {
        let due = self.lifts.iter().filter(|(_, (lift, _))| lift.deadline <= now);
        due.map(|(holder, _)| holder.clone()).collect()
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.lifts.values().map(|(lift, _)| lift.deadline).min()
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
