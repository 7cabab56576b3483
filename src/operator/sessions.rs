//! `ringclaw sessions`.

use ringclaw::program::Outcome;
use ringclaw_bot::api::{Client, Error, Listed};
use ringclaw_proxy::Home;

use super::{print, print_json, print_table};

pub(crate) async fn run(json: bool) -> Outcome<()> {
    let home = Home::locate()?;
    let listed = match Client::find(&home) {
        Err(Error::NotRunning(_)) => ringclaw_bot::host::sessions::stored(&home)?,
        bot => bot?.sessions().await?,
    };
    if json {
        return Ok(print_json(&listed)?);
    } else if listed.is_empty() {
        return Ok(print("There is no session yet.")?);
    }
    let heading =
        ["SESSION", "PERSON", "AGENT", "PROJECT", "BRANCH", "CHANGE", "AGE", "STATE", "TITLE"];
    Ok(print_table([heading.map(String::from)].into_iter().chain(listed.iter().map(row)))?)
}

fn row(session: &Listed) -> [String; 9] {
    let or_dash = |cell: Option<String>| cell.unwrap_or("-".into());
    [
        session.number.to_string(),
        session.person.clone(),
        session.agent.clone(),
        session.project.clone(),
        or_dash(session.branch.clone()),
        or_dash(session.size()),
        or_dash(session.age()),
        session
            .pull_request
            .iter()
            .fold(session.state.to_string(), |state, it| format!("{state}, {it}")),
        or_dash(session.title.clone()),
    ]
}
