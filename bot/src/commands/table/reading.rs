//! Reads a message against the table: whom it is for, and which command it is.

use std::sync::Arc;

use ringclaw_proxy::control::Level;

use super::{APPROVAL, BY_CODE, Command, CommandError, Entry, RESERVED, SWITCH, Seat, TABLE, tidy};
use crate::agents::{AgentCatalog, AgentSpec};
use crate::channels::{Post, Standing, Urgency};
use crate::commands::cron::Order;
use crate::commands::invocation::Invocation;
use crate::commands::summarize::Scope;
use crate::identity::Source;

/// Splits a command into its tidied name and the rest as it was typed.
fn split(text: &str) -> Option<(String, &str)> {
    let line = text.trim().strip_prefix(['/', '／'])?.trim_start();
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (!name.is_empty()).then(|| (tidy(name.trim_end_matches([',', ':'])), rest.trim_start()))
}

fn entry(name: &str) -> Option<&'static Entry> {
    TABLE.iter().find(|entry| entry.name == name || entry.alias == Some(name))
}

/// Splits off a leading word that may be an agent's name.
fn addressee(text: &str) -> Option<(String, &str)> {
    let (name, rest) = split(text)?;
    (!RESERVED.contains(&&*name)).then_some((name, rest))
}

/// Reads a message. A leading `/NAME` is taken off the text, and gives the agent that it is for.
pub(crate) fn read_for(
    catalog: &AgentCatalog,
    text: &mut String,
    seat @ (standing, ..): Seat,
) -> (Option<Arc<AgentSpec>>, Result<Option<Command>, CommandError>) {
    let named = addressee(text).and_then(|(name, rest)| Some((catalog.find(&name)?, name, rest)));
    match named {
        None => (None, read_or_pass(text, seat)),
        Some((Err(_), ..)) if standing == Standing::Guest => {
            (None, Err(CommandError::AgentNotSetUp))
        }
        Some((Err(why), ..)) => (None, Err(CommandError::Agent(why.clone()))),
        Some((Ok(_), name, "")) => (None, SWITCH.read(&name, seat).map(Some)),
        Some((Ok(agent), _, rest)) => {
            *text = rest.into();
            (Some(Arc::clone(agent)), read_or_pass(text, seat))
        }
    }
}

/// If the command adds a job, this says why each of its runs would be refused.
pub(crate) fn never_runs(
    command: &Command,
    catalog: &AgentCatalog,
    from: &Invocation,
) -> Option<String> {
    let Command::Cron(Order::Add { prompt, .. }) = command else { return None };
    let (chat, mut text) = (&from.sender().chat, prompt.clone());
    match read_for(catalog, &mut text, (from.standing, chat.direct, Source::Job)).1 {
        Err(why) => Some(why.to_string()),
        Ok(Some(Command::Summarize(_))) if !chat.direct => {
            from.channel.summary_limit(&chat.id).err().map(|off| off.to_string())
        }
        // Nobody would notice a job's mistyped command going to the agent, so the agent's own
        // commands need `//`.
        Ok(None) if !prompt.ends_with(&format!("/{text}")) => {
            let (name, _) = split(&text).filter(|(name, _)| !name.contains('/'))?;
            Some(format!(
                "There is no command /{name}. For one of the agent's own, write //{name}."
            ))
        }
        Ok(_) => None,
    }
}

/// How far the text is a command that can take access away or stop work.
pub(crate) fn urgency(catalog: &AgentCatalog, text: &str) -> Urgency {
    use Command::{Answer, Ask, Cron, Elevated, Exec, FullAccessRevoke, New, Reload, Steer, Stop};
    let (_, read) = read_for(catalog, &mut text.into(), (Standing::Operator, true, Source::Person));
    match read.ok().flatten() {
        Some(
            Stop(_) | Command::Deny(_) | Reload | FullAccessRevoke | Elevated(Some(Level::Off)),
        ) => Urgency::Overtakes,
        Some(Ask(Some(ringclaw_proxy::Ask::Always))) => Urgency::Overtakes,
        Some(Exec(change)) if change.only_narrows() => Urgency::Overtakes,
        Some(
            New
            | Command::Close(_)
            | Ask(Some(_))
            | Exec(_)
            | Elevated(Some(_))
            | Steer(..)
            | Answer(_),
        ) => Urgency::Kept,
        Some(Cron(Order::Disable(_) | Order::Delete(_))) => Urgency::Kept,
        _ => Urgency::Ordinary,
    }
}

/// Reads a command, but passes an owner's `//word` to the agent as `/word`, even if we have such a
/// command.
fn read_or_pass(
    text: &mut String,
    seat @ (standing, ..): Seat,
) -> Result<Option<Command>, CommandError> {
    match text.trim_start().strip_prefix("//").filter(|rest| rest.starts_with(char::is_alphabetic))
    {
        Some(rest) if standing >= Standing::Owner => {
            *text = format!("/{rest}");
            Ok(None)
        }
        _ => read(text, seat),
    }
}

/// The command that this sender may run here, or `None` for text that goes to the agent.
fn read(text: &str, seat @ (standing, direct, _): Seat) -> Result<Option<Command>, CommandError> {
    let Some((name, rest)) = split(text) else {
        let overheard = Scope::overhear(text)
            .filter(|_| entry("summarize").is_some_and(|it| it.check(standing, direct).is_ok()));
        return Ok(overheard.map(Command::Summarize));
    };
    let name = name.as_str();
    match entry(name) {
        Some(entry) => entry.read(rest, seat).map(Some),
        None if name == APPROVAL => Err(CommandError::HostOnly),
        // Only owners may send the agent's own commands. A path does not count as a command.
        None if standing == Standing::Guest && !name.contains('/') => Err(CommandError::Unknown),
        None => Ok(None),
    }
}

/// `own` has the commands of the sender's agent.
pub(crate) fn help(
    catalog: &AgentCatalog,
    standing: Standing,
    direct: bool,
    takes_codes: bool,
    own: &[String],
) -> Post {
    let is_taken = |name| !RESERVED.contains(&name) && catalog.find(name).is_some();
    let usable = TABLE.iter().filter(|entry| entry.check(standing, direct).is_ok());
    let usable = usable.filter(|entry| entry.name == SWITCH.name || !is_taken(entry.name));
    let usable = usable.filter(|entry| takes_codes || !BY_CODE.contains(&entry.name));
    let lines: String = usable.map(|entry| format!("{}: {}\n", entry.usage, entry.does)).collect();
    let agents = catalog.usable().map(|(name, spec)| match &spec.agent.aliases[..] {
        [] => name.into(),
        aliases => format!("{name} ({})", aliases.join(", ")),
    });
    let agents = agents.collect::<Vec<_>>().join(", ");
    let spell = |name: &String| match entry(name).is_some() || catalog.find(name).is_some() {
        true => format!("`//{name}`"),
        false => format!("`/{name}`"),
    };
    let own = match own.iter().map(spell).collect::<Vec<_>>().join(", ") {
        names if names.is_empty() || standing < Standing::Owner => String::new(),
        names => format!("The agent's own commands: {names}\n"),
    };
    let name = "In /NAME, replace NAME with one of the agents.";
    Post::plain(format!("{lines}Anything else goes to the agent.\n{own}{name}\nAgents: {agents}"))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::channels::Standing::{Guest, Operator, Owner};
    use crate::checkpoint::Request;
    use crate::identity::Source::Person;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_spelling_gets_a_command_past_the_check_or_to_an_agent(
            index in 0..TABLE.len(),
            capitals: u16,
            gap in "[ \t\n\u{a0}\u{3000}]{1,3}",
            rest in "\\PC{0,20}|(grant|add|status) [\"“”0-9a-z: ]{0,20}",
            direct: bool,
        ) {
            let entry = &TABLE[index];
            proptest::prop_assume!(!entry.name.starts_with("NAME"));
            let letters = entry.name.chars().enumerate();
            let name: String = letters.map(|(at, c)| if capitals >> at & 1 == 1 { c.to_ascii_uppercase() } else { c }).collect();
            let typed = format!("{gap}/{name}{gap}{rest}{gap}");
            assert_eq!(addressee(&typed).is_none(), RESERVED.contains(&entry.name));
            assert_eq!(split(&typed), Some((entry.name.into(), rest.trim())));
            for standing in [Guest, Owner, Operator] {
                match entry.check(standing, direct) {
                    Ok(()) => assert_ne!(read(&typed, (standing, direct, Person)), Ok(None)),
                    Err(refusal) => assert_eq!(read(&typed, (standing, direct, Person)), Err(refusal)),
                }
            }
        }
    }

    #[test]
    fn commands_are_read_as_typed_on_a_phone() {
        let minutes = |n: u64| Ok(Some(Command::FullAccessGrant(Duration::from_secs(n * 60))));
        let cases = [
            (" /Full–Access\u{a0} GRANT  30 M.\r\n", minutes(30)),
            ("/full-access grant", minutes(24 * 60)),
            ("/full-access grant 365d", minutes(30 * 24 * 60)),
            ("/full-access grant 30", Err(CommandError::Duration)),
            ("/Elev Auto–Approve.", Ok(Some(Command::Elevated(Some(Level::Full))))),
            ("/elevated YES", Ok(Some(Command::Elevated(Some(Level::Ask))))),
            (
                "/elevated on and build it",
                Err(CommandError::Usage("/elevated [off | on | ask | full]")),
            ),
            ("/Undo  Yes.", Ok(Some(Command::Changes(Request::Undo { is_confirmed: true })))),
            ("/undo the rename", Err(CommandError::Usage("/undo [yes]"))),
            ("/diff All.", Ok(Some(Command::Changes(Request::DiffAll)))),
            ("/diff “My Notes”", Ok(Some(Command::Changes(Request::DiffPath("My Notes".into()))))),
            ("/ clear", Ok(Some(Command::New))),
            ("/new idea for the parser", Err(CommandError::Usage("/new"))),
            ("please /stop", Ok(None)),
        ];
        for (typed, meant) in cases {
            assert_eq!(read(typed, (Operator, true, Person)), meant, "{typed:?}");
        }
    }

    #[test]
    fn only_an_owner_reaches_the_commands_of_the_agent() {
        assert_eq!(read("/init", (Owner, false, Person)), Ok(None));
        assert_eq!(read("/init", (Guest, false, Person)), Err(CommandError::Unknown));
        assert_eq!(read("/etc/hosts is what?", (Guest, false, Person)), Ok(None));
    }
}
