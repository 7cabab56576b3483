//! How much of the machine the agents may take.

use std::time::Duration;

use ringclaw_proxy::config::edit::setting;
use ringclaw_proxy::config::{Document, Problem};

use crate::words::duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Limits {
    pub(crate) max_agents: usize,
    pub(crate) agent_idle_timeout: Duration,
    pub(crate) guest_turns_per_hour: usize,
}

impl Limits {
    pub(super) fn take(document: &mut Document) -> Result<Self, Problem> {
        let mut count = |key, default, least, why| match document.take::<Option<usize>>(key)? {
            Some(count) if count < least => {
                Err(document.problem(&[key], format!("must be {least} or more: {why}")))
            }
            count => Ok(count.unwrap_or(default)),
        };
        Ok(Self {
            // An agent takes hundreds of megabytes.
            max_agents: count("max_agents", 8, 2, "one place is kept for owners")?,
            guest_turns_per_hour: count("guest_turns_per_hour", 30, 1, "there is always a limit")?,
            agent_idle_timeout: {
                let key = "agent_idle_timeout";
                let written = setting(document.take(key)?);
                duration::parse(written.as_deref().unwrap_or("30m")).ok_or_else(|| {
                    document.problem(&[key], "expected a duration with a unit: 30m, 1h30m or 7d")
                })?
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::read;

    #[test]
    fn a_limit_that_could_mean_two_things_is_refused_by_name() {
        let limits = read("{max_agents: '3', agent_idle_timeout: ' 2 Hours'}").unwrap().limits;
        assert_eq!((limits.max_agents, limits.agent_idle_timeout.as_secs()), (3, 7200));
        let bad = [("max_agents", 1), ("guest_turns_per_hour", 0), ("agent_idle_timeout", 30)];
        for (key, value) in bad {
            let error = read(&format!("{{{key}: {value}}}")).err().unwrap();
            assert!(error.starts_with(&format!("config.json:1: {key}: ")), "{error}");
        }
    }
}
