//! `ringclaw approval`.

use std::io;
use std::time::Duration;

use clap::{Args, Subcommand};
use ringclaw::program::Outcome;
use ringclaw_bot::api::{Challenge, Verdict};
use ringclaw_bot::host::second_factor::{self, Kind};
use ringclaw_bot::words::duration;
use ringclaw_proxy::Home;

use super::{bot, enrolment, print, print_json, print_table};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The challenge to approve
    id: Option<String>,
    #[command(subcommand)]
    action: Option<Action>,
    /// When approving a new host, also add it to the config
    #[arg(long, global = true)]
    always: bool,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List the challenges that wait (the default)
    List,
    /// Show who asked for what, and the outcome if there is one
    Show { id: String },
    /// Approve a challenge
    Approve { id: String },
    /// Deny a challenge
    Deny { id: String },
    /// Enrol an authenticator app, whose codes then approve from chat
    Enroll {
        /// The kinds of challenge that a code may approve
        #[arg(long = "for", value_name = "KINDS", value_delimiter = ',', num_args = 1.., ignore_case = true, default_values_t = Kind::USUAL)]
        kinds: Vec<Kind>,
    },
    /// Make approvals on the host only again
    Unenroll,
    /// Accept codes again, after wrong or reused ones have locked them
    Unlock,
}

pub(crate) async fn run(Arguments { id, action, always, json }: Arguments) -> Outcome<()> {
    let action = match (id, action) {
        (Some(id), None) => Action::Approve { id },
        (None, action) => action.unwrap_or(Action::List),
        (Some(_), Some(_)) => {
            return Err("put the id last, as in `ringclaw approval deny ID`".into());
        }
    };
    if always && !matches!(action, Action::Approve { .. }) {
        return Err("--always goes with an approval, as in `ringclaw approval ID --always`".into());
    }
    let challenge = match action {
        Action::List if json => return Ok(print_json(&bot()?.challenges().await?)?),
        Action::List => return Ok(list(bot()?.challenges().await?)?),
        Action::Show { id } => bot()?.challenge(&id).await?,
        Action::Approve { id } if always => bot()?.approve_always(&id).await?,
        Action::Approve { id } => bot()?.resolve(&id, Verdict::Approve).await?,
        Action::Deny { id } => bot()?.resolve(&id, Verdict::Deny).await?,
        Action::Enroll { kinds } => return Ok(enrolment::enroll(&Home::locate()?, &kinds)?),
        Action::Unenroll => return Ok(print(second_factor::unenroll(&Home::locate()?)?)?),
        Action::Unlock => return Ok(print(second_factor::unlock(&Home::locate()?)?)?),
    };
    Ok(if json { print_json(&challenge) } else { show(&challenge) }?)
}

fn list(challenges: Vec<Challenge>) -> io::Result<()> {
    if challenges.is_empty() {
        return print("No challenge is waiting.");
    }
    let heading = ["ID", "EXPIRES IN", "REQUESTER", "INTENT"].map(String::from);
    let rows =
        challenges.into_iter().map(|c| [c.id.clone(), left(c.expires_in), c.requester(), c.intent]);
    print_table([heading].into_iter().chain(rows))
}

fn show(challenge: &Challenge) -> io::Result<()> {
    let Challenge { id, intent, expires_in, status, details, .. } = challenge;
    let requester = challenge.requester();
    let expiry = match expires_in {
        0 => String::new(),
        &seconds => format!(", expires in {}", left(seconds)),
    };
    print_table([[format!("Challenge {id} {status}: {intent} (asked by {requester}{expiry})")]])?;
    details.iter().try_for_each(print)
}

fn left(seconds: u64) -> String {
    duration::format(Duration::from_secs(seconds))
}
