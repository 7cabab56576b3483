//! `ringclaw revoke`.

use ringclaw::program::Outcome;
use ringclaw_bot::api::{Client, Error, Revoked};
use ringclaw_proxy::Home;
use ringclaw_proxy::control::oversight::{self, Answer, Narrowed};

use super::{nothing_runs, print, print_json};

/// Reaches the bot and every proxy at once, so that one failure does not keep the others from being
/// revoked.
pub(crate) async fn run(stop: bool, json: bool) -> Outcome<()> {
    let home = Home::locate()?;
    let bot = async { Client::find(&home)?.revoke(stop).await };
    let (bot, proxies) = tokio::join!(bot, oversight::revoke(&home, stop));
    let (mut total, mut failures) = (None, Vec::new());
    match bot {
        Ok(revoked) => total = Some(revoked),
        Err(Error::NotRunning(_)) => {}
        Err(error) => failures.push(error.to_string()),
    }
    let proxies = proxies.unwrap_or_else(|error| {
        failures.push(super::unlisted(&home, &error));
        Vec::new()
    });
    for Answer { pid, outcome, .. } in proxies {
        match outcome {
            Ok(narrowed) => total = Some(add(total, &narrowed)),
            Err(error) => failures.push(format!(
                "the proxy with pid {pid} did not confirm the revoke ({error}); end it with `kill -KILL {pid}`"
            )),
        }
    }
    match total {
        None if failures.is_empty() => return Err(nothing_runs(&home)),
        // After a failure, do not say "No grant was active": whatever did not answer may still have
        // one.
        Some(total) if total.was_granted || failures.is_empty() => {
            if json { print_json(&total) } else { print(total) }?;
        }
        _ => {}
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("; also, ").into()) }
}

fn add(total: Option<Revoked>, more: &Narrowed) -> Revoked {
    let nothing = Revoked { was_granted: false, demoted: 0, dropped: 0, lowered: 0, stopped: 0 };
    let total = total.unwrap_or(nothing);
    Revoked {
        was_granted: total.was_granted || more.was_granted,
        demoted: total.demoted + more.demoted,
        dropped: total.dropped + more.dropped,
        lowered: total.lowered + more.lowered,
        stopped: total.stopped + more.stopped,
    }
}
