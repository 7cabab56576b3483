//! The questions of `ringclaw setup`. Nothing is written until the last one is answered.

use std::error::Error;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::{fs, io};

use ringclaw_proxy::config::expand_tilde;
use ringclaw_proxy::{Home, Permits, Role};

use crate::channels::ringcentral;
use crate::config::{self, Config};
pub use crate::dialogue::Dialogue;
use crate::discovery;

/// Asks, checks the answers with RingCentral, and changes only those values in the config.
pub async fn run(home: &Home, dialogue: &mut dyn Dialogue) -> Result<(), Box<dyn Error>> {
    let config = Config::load(home)?;
    let channel = ringcentral::setup::ask(dialogue, config.ringcentral.as_ref()).await?;
    let present = config.agent_workspace.clone().unwrap_or(home.workspace());
    let workspace = workspace(dialogue, &present)?;

    let name = default_agent(dialogue, &config)?;
    // With no agent yet, the answers hold for whichever one comes.
    let entry = name.as_deref().unwrap_or("defaults");
    let agent = config.agents.named(entry).cloned();
    let policy = agent.unwrap_or_else(|| config.agents.running(entry, "", &[])).policy;
    let permits = Permits::of(&policy, &[], Role::Owner, None);
    let write = dialogue.change("May your agent edit files there?", permits.may_write())?;
    let question = "Run your own sessions in the sandbox? It needs Linux and a model's API key.";
    let sandbox = dialogue.change(question, permits.is_sandboxed())?;

    DirBuilder::new().recursive(true).mode(0o700).create(home.path())?;
    config::edit(home, |settings, now| {
        channel.save(settings);
        workspace.iter().for_each(|path| settings.set("agent_workspace", path.as_str()));
        // Otherwise an agent that is added or installed later would take this one's place.
        if let (Some(name), None) = (&name, &now.default_agent) {
            settings.set("default_agent", name.as_str());
        }
        let agent = || settings.section("agents").section(entry);
        write.into_iter().for_each(|write| agent().set("allow_write", write));
        if let Some(on) = sandbox {
            agent().section("sandbox").set("mode", if on { "all" } else { "off" });
        }
    })?;
    let path = home.config();
    let next = "Run `ringclaw start`, then send the bot a direct message.";
    Ok(dialogue.tell(&format!("Saved {}. {next}", path.display()))?)
}

/// `None` keeps the present one.
fn workspace(dialogue: &mut dyn Dialogue, present: &Path) -> io::Result<Option<String>> {
    loop {
        let answer = dialogue.ask(&format!("The agent's folder [{}]", present.display()))?;
        if answer.is_empty() {
            return Ok(None);
        }
        match fs::canonicalize(expand_tilde(answer.trim_matches(['"', '\'']).into())) {
            Ok(path) if path.is_dir() => return Ok(Some(path.display().to_string())),
            _ => dialogue.tell("There is no such folder.")?,
        }
    }
}

/// The name of the agent that the bot runs, or will run once its program is installed.
fn default_agent(dialogue: &mut dyn Dialogue, config: &Config) -> io::Result<Option<String>> {
    let (agents, default) = (&config.agents, config.default_agent.as_deref());
    match discovery::choose(agents, default) {
        Ok((agent, _)) => Ok(Some(agent.name)),
        Err(missing) => {
            dialogue.tell(&format!("Still to do: {missing}."))?;
            let entry = match default {
                Some(name) => agents.named(name),
                None => agents.iter().find(|agent| agent.command.is_some()),
            };
            Ok(entry.map(|agent| agent.name.as_str()).or(default).map(String::from))
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderMap, StatusCode};
    use axum::routing::get;
    use axum::{Json, Router};
    use serde_json::json;
    use tokio::net::TcpListener;

    use super::*;
    use crate::config::Person;

    impl Dialogue for std::str::Split<'_, char> {
        fn tell(&mut self, _: &str) -> io::Result<()> {
            Ok(())
        }

        fn ask(&mut self, question: &str) -> io::Result<String> {
            Ok(self.next().ok_or(io::Error::other(question))?.into())
        }

        fn ask_secret(&mut self, question: &str) -> io::Result<String> {
            self.ask(question)
        }
    }

    /// Knows one token and two teams.
    async fn server() -> String {
        let me = |headers: HeaderMap| async move {
            let known = headers["authorization"] == "Bearer good";
            known.then(|| Json(json!({"id": 9}))).ok_or(StatusCode::UNAUTHORIZED)
        };
        let teams = json!({"records": [{"id": "51", "name": "A"}, {"id": "52", "name": "B"}]});
        let routes = Router::new()
            .route("/restapi/v1.0/account/~/extension/~", get(me))
            .route("/team-messaging/v1/chats", get(Json(teams)));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        url
    }

    #[tokio::test]
    async fn bad_answers_are_asked_again_and_only_a_finished_setup_is_saved() {
        let folder = tempfile::tempdir().unwrap();
        let (home, url) = (Home::at(folder.path()), server().await);
        let old = "// Mine.\n{agents: {a: {command: 'sh'}}, ringcentral: {bot_token: 'stale'}}";
        fs::write(home.config(), old).unwrap();
        let workspace = folder.path().canonicalize().unwrap();
        let answers =
            format!("{url}||{url}|good|eh|N|me|7|3|2, 2|/no/such|{}|YES", workspace.display());

        assert!(run(&home, &mut answers.split('|')).await.is_err());
        assert_eq!(fs::read_to_string(home.config()).unwrap(), old);

        run(&home, &mut format!("{answers}|y").split('|')).await.unwrap();
        let (config, new) =
            (Config::load(&home).unwrap(), fs::read_to_string(home.config()).unwrap());
        assert!(new.starts_with("// Mine.\n") && config.warnings.is_empty(), "{new}");
        assert_eq!(config.secrets().collect::<Vec<_>>(), ["good"]);
        let policy = &config.agents.named("a").unwrap().policy;
        assert!(policy.allow_write && policy.is_sandboxed(Role::Owner, None));
        assert_eq!(config.agent_workspace, Some(workspace));
        let section = config.ringcentral.unwrap();
        assert_eq!(section.chat_ids, ["52"]);
        assert_eq!(section.source_user_ids, [Person::Id("7".into())]);

        run(&home, &mut format!("{url}||||||").split('|')).await.unwrap();
        assert_eq!(fs::read_to_string(home.config()).unwrap(), new);
    }

    #[tokio::test]
    async fn an_agent_that_is_added_later_does_not_take_over() {
        let (folder, url) = (tempfile::tempdir().unwrap(), server().await);
        let (home, bin) = (Home::at(folder.path()), folder.path());
        std::os::unix::fs::symlink("/bin/sh", bin.join("codex-acp")).unwrap();
        let on_path = json!({"defaults": {"env": {"PATH": bin}}});
        for (agents, chosen) in [
            (on_path, "codex"),
            (json!({"mine": {"command": "/bin/sh"}}), "mine"),
            (json!({"mine": {"command": "/not/yet/installed"}}), "mine"),
        ] {
            fs::write(home.config(), json!({"agents": agents}).to_string()).unwrap();
            run(&home, &mut format!("{url}|good|n|7|||y|").split('|')).await.unwrap();
            let saved = fs::read_to_string(home.config()).unwrap();
            run(&home, &mut format!("{url}||||||").split('|')).await.unwrap();
            assert_eq!(fs::read_to_string(home.config()).unwrap(), saved);

            let mut grown: serde_json::Value = serde_json::from_str(&saved).unwrap();
            grown["agents"]["added"] = json!({"command": "/bin/sh"});
            let runs = |config: &serde_json::Value| {
                let config = config::tests::read(&config.to_string()).unwrap();
                assert!(config.agents.named(chosen).unwrap().policy.allow_write);
                let found = discovery::choose(&config.agents, config.default_agent.as_deref());
                found.map_or(chosen.into(), |(agent, _)| agent.name)
            };
            assert_eq!((grown["default_agent"].as_str(), &*runs(&grown)), (Some(chosen), chosen));
            grown["default_agent"].take();
            assert_eq!(runs(&grown), "added");
        }
    }
}
