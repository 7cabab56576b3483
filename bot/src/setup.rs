//! The questions of `ringclaw setup`. Nothing is written until the last one is answered.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::{fs, io};

use ringclaw_proxy::config::expand_tilde;
use ringclaw_proxy::{Home, Role};
use secrecy::{ExposeSecret, SecretString};

use crate::channels::ringcentral::Rest;
use crate::config::{self, BotCredentials, Person, PrivateApp, RingCentral, Settings};
use crate::{Config, discovery};

/// The person who answers.
pub trait Dialogue {
    fn tell(&mut self, text: &str) -> io::Result<()>;

    /// Gives a line without the spaces around it. The end of input is an error.
    fn ask(&mut self, question: &str) -> io::Result<String>;

    /// The same, without showing what is typed.
    fn ask_secret(&mut self, question: &str) -> io::Result<String>;
}

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Asks, checks the answers with RingCentral, and changes only those values in the config.
pub async fn run(home: &Home, dialogue: &mut dyn Dialogue) -> Outcome<()> {
    let config = Config::load(home)?;
    let (mut setup, known) = (Setup(dialogue), config.ringcentral.as_ref());
    let (bot, rest) = setup.bot(known.and_then(|known| known.bot.as_ref())).await?;
    let app = setup.app(&bot, known.and_then(|known| known.private_app.as_ref())).await?;
    let owned = app.is_some() || known.is_some_and(|known| !known.source_user_ids.is_empty());
    let owner = if owned { None } else { Some(setup.owner(&rest).await?) };
    let chats = setup.chats(&rest, known).await?;
    let workspace = setup.workspace(config.agent_workspace.clone().unwrap_or(home.workspace()))?;

    let agent = match discovery::choose(&config.agents, config.default_agent.as_deref()) {
        Ok((agent, _)) => agent,
        Err(missing) => {
            setup.0.tell(&format!("Still to do: {missing}."))?;
            let name = config.default_agent.as_deref().unwrap_or("defaults");
            let entry = config.agents.named(name).cloned();
            entry.unwrap_or_else(|| config.agents.running(name, "", &[]))
        }
    };
    let write = setup.change("May your agent edit files there?", agent.policy.allow_write)?;
    let question = "Run your own sessions in the sandbox? It needs Linux and a model's API key.";
    let sandbox = setup.change(question, agent.policy.is_sandboxed(Role::Owner, None))?;

    DirBuilder::new().recursive(true).mode(0o700).create(home.path())?;
    config::edit(home, |settings, _| {
        let section = settings.section("ringcentral");
        save_credentials(&section, &bot, app.as_ref());
        owner.iter().for_each(|id| section.push("source_user_ids", id));
        chats.iter().for_each(|id| section.push("chat_ids", id));
        workspace.iter().for_each(|path| settings.set("agent_workspace", path.as_str()));
        let agent = || settings.section("agents").section(&agent.name);
        write.into_iter().for_each(|write| agent().set("allow_write", write));
        if let Some(on) = sandbox {
            agent().section("sandbox").set("mode", if on { "all" } else { "off" });
        }
    })?;
    let path = home.config();
    let next = "Run `ringclaw start`, then send the bot a direct message.";
    Ok(setup.0.tell(&format!("Saved {}. {next}", path.display()))?)
}

fn save_credentials(section: &Settings, bot: &BotCredentials, app: Option<&PrivateApp>) {
    // The flat spelling of a credential would contradict the nested one.
    for flat in ["bot_token", "client_id", "client_secret", "jwt_token"] {
        section.remove(flat);
    }
    let nested = section.section("bot");
    nested.set("server_url", bot.server_url.as_str());
    nested.set("token", bot.token.expose_secret());
    let Some(app) = app else { return section.remove("private_app") };
    let nested = section.section("private_app");
    nested.set("server_url", app.server_url.as_str());
    nested.set("client_id", app.client_id.as_str());
    nested.set("client_secret", app.client_secret.expose_secret());
    nested.set("jwt", app.jwt.expose_secret());
}

/// Each question is asked until its answer is good.
struct Setup<'a>(&'a mut dyn Dialogue);

impl Setup<'_> {
    async fn bot(&mut self, known: Option<&BotCredentials>) -> Outcome<(BotCredentials, Rest)> {
        let mut server =
            known.map_or(config::DEFAULT_SERVER, |bot| bot.server_url.as_str()).to_owned();
        loop {
            let Some(server_url) = config::server_url(&self.text("RingCentral server", &server)?)
            else {
                self.0.tell("Write an address that begins with https://.")?;
                continue;
            };
            server = server_url.to_string();
            let token = self.secret("Bot token", known.map(|bot| &bot.token))?;
            let bot = BotCredentials { server_url, token };
            let rest = Rest::bot(&bot)?;
            if self.check("The bot is", &rest).await? {
                return Ok((bot, rest));
            }
        }
    }

    async fn app(
        &mut self,
        bot: &BotCredentials,
        known: Option<&PrivateApp>,
    ) -> Outcome<Option<PrivateApp>> {
        while self.confirm("Use a Private App? It lets you approve guests.", known.is_some())? {
            let app = PrivateApp {
                server_url: bot.server_url.clone(),
                client_id: self.text("Client id", known.map_or("", |app| &app.client_id))?,
                client_secret: self.secret("Client secret", known.map(|app| &app.client_secret))?,
                jwt: self.secret("JWT", known.map(|app| &app.jwt))?,
            };
            if self.check("The operator is", &Rest::app(&app)?).await? {
                return Ok(Some(app));
            }
        }
        Ok(None)
    }

    async fn check(&mut self, lead: &str, rest: &Rest) -> io::Result<bool> {
        let me = rest.me().await;
        self.0.tell(&match &me {
            Ok(me) => format!("{lead} {:?}, id {}.", me.name.as_deref().unwrap_or_default(), me.id),
            Err(error) => format!("{error}."),
        })?;
        Ok(me.is_ok())
    }

    async fn owner(&mut self, rest: &Rest) -> io::Result<String> {
        loop {
            let answer = self.text("Your RingCentral email, or numeric user id", "")?;
            let Some(person) = Person::parse(&answer) else {
                self.0.tell("That is neither an email nor a number.")?;
                continue;
            };
            let why = match rest.find(&person).await.as_deref() {
                Ok([id]) => return Ok(id.clone()),
                Ok(ids) => format!("That names {} people", ids.len()),
                Err(error) => format!("The directory cannot be searched: {error}"),
            };
            self.0.tell(&format!("{why}. A numeric id always works."))?;
        }
    }

    /// The teams to add to `chat_ids`.
    async fn chats(&mut self, rest: &Rest, known: Option<&RingCentral>) -> Outcome<Vec<String>> {
        let mut teams = match rest.chats().await {
            Ok(chats) => chats,
            Err(error) => {
                self.0.tell(&format!("Cannot list the bot's teams: {error}."))?;
                Vec::new()
            }
        };
        let listed = |id| known.is_some_and(|known| known.chat_ids.contains(&id));
        teams.retain(|team| team.name.is_some() && !team.is_direct() && !listed(team.id.clone()));
        if teams.is_empty() {
            return Ok(Vec::new());
        }
        for (number, team) in (1..).zip(&teams) {
            self.0.tell(&format!("{number:3}  {:?}", team.name.as_deref().unwrap_or_default()))?;
        }
        let pick =
            |word: &str| Some(teams.get(word.parse::<usize>().ok()?.checked_sub(1)?)?.id.clone());
        loop {
            let answer = self.0.ask("Teams in which the bot answers, by number [none]")?;
            let words = answer.split(|c: char| c == ',' || c.is_whitespace());
            let words = words.filter(|word| !word.is_empty() && !word.eq_ignore_ascii_case("none"));
            match words.map(pick).collect::<Option<BTreeSet<_>>>() {
                Some(ids) => return Ok(ids.into_iter().collect()),
                None => self.0.tell(&format!("Write numbers from 1 to {}.", teams.len()))?,
            }
        }
    }

    /// `None` keeps the present one.
    fn workspace(&mut self, present: PathBuf) -> io::Result<Option<String>> {
        loop {
            let answer = self.0.ask(&format!("The agent's folder [{}]", present.display()))?;
            if answer.is_empty() {
                return Ok(None);
            }
            match fs::canonicalize(expand_tilde(answer.trim_matches(['"', '\'']).into())) {
                Ok(path) if path.is_dir() => return Ok(Some(path.display().to_string())),
                _ => self.0.tell("There is no such folder.")?,
            }
        }
    }

    fn text(&mut self, question: &str, default: &str) -> io::Result<String> {
        let hint = if default.is_empty() { String::new() } else { format!(" [{default}]") };
        let answer = self.0.ask(&format!("{question}{hint}"))?;
        Ok(if answer.is_empty() { default.into() } else { answer })
    }

    fn secret(&mut self, question: &str, known: Option<&SecretString>) -> io::Result<SecretString> {
        let hint = if known.is_some() { " [as before]" } else { "" };
        let answer = self.0.ask_secret(&format!("{question}{hint}"))?;
        Ok(known.filter(|_| answer.is_empty()).cloned().unwrap_or(answer.into()))
    }

    fn confirm(&mut self, question: &str, default: bool) -> io::Result<bool> {
        loop {
            match self.text(question, if default { "yes" } else { "no" })?.to_lowercase().as_str() {
                "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                _ => self.0.tell("Write yes or no.")?,
            }
        }
    }

    /// The answer, if it differs from what holds now.
    fn change(&mut self, question: &str, present: bool) -> io::Result<Option<bool>> {
        Ok(Some(self.confirm(question, present)?).filter(|&answer| answer != present))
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
}
