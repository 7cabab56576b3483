//! What `ringclaw setup` asks about RingCentral. Each credential is tried before it is accepted.

use std::collections::{BTreeSet, HashMap};
use std::io;

use reqwest::{Method, StatusCode};
use ringclaw_proxy::config::edit::Settings;
use ringclaw_proxy::secrets;
use secrecy::ExposeSecret;

use super::config::{DEFAULT_SERVER, SECTION, server_url};
use super::posts::{POSTS, Posted};
use super::rate::Group;
use super::{BotCredentials, ChatInfo, Error, Person, PrivateApp, Rest, RingCentral};
use crate::words::Dialogue;

/// How many of the direct chats that changed last are searched for the owner's code.
const CHATS_SEARCHED: usize = 10;
/// The most members of groups whose names are looked up, at one call each. The rest are shown by
/// id.
const MAX_NAMES: usize = 40;

pub(crate) struct Answers {
    bot: BotCredentials,
    app: Option<PrivateApp>,
    /// Whether the bot and the app have the same credentials as in the config.
    are_known: bool,
    /// The id to add to `source_user_ids`, if the bot would otherwise have no owner.
    owner: Option<String>,
    /// The teams to add to `chat_ids`.
    chats: Vec<String>,
    /// The id and a label of each team in which the bot will answer.
    pub(crate) teams: Vec<(String, String)>,
}

/// Asks the questions, with defaults from `known`, the current section. Returns `None` if
/// RingCentral is left for later.
pub(crate) async fn ask(
    dialogue: &mut dyn Dialogue,
    known: Option<&RingCentral>,
) -> io::Result<Option<Answers>> {
    let question = "Connect to RingCentral now? It needs a bot's token; `ringclaw chat` does not.";
    if known.is_none_or(|known| known.bot.is_none()) && !dialogue.confirm(question, false)? {
        return Ok(None);
    }
    let mut questions = Questions(dialogue);
    let (bot, rest) = questions.bot(known.and_then(|known| known.bot.as_ref())).await?;
    let app = questions.app(&bot, known.and_then(|known| known.private_app.as_ref())).await?;
    let owned = app.is_some() || known.is_some_and(|known| !known.source_user_ids.is_empty());
    let owner = if owned { None } else { Some(questions.owner(&rest).await?) };
    let are_known = known.is_some_and(|known| {
        spelled(known.bot.as_ref(), known.private_app.as_ref()) == spelled(Some(&bot), app.as_ref())
    });
    let added = questions.chats(&rest, known).await?;
    let chats = added.iter().map(|(id, _)| id.clone()).collect();
    let listed = known.iter().flat_map(|known| &known.chat_ids);
    let teams = listed.map(|id| (id.clone(), format!("chat {id}"))).chain(added).collect();
    Ok(Some(Answers { bot, app, are_known, owner, chats, teams }))
}

fn spelled<'a>(bot: Option<&'a BotCredentials>, app: Option<&'a PrivateApp>) -> Vec<&'a str> {
    let bot = bot.map(|bot| [bot.server_url.as_str(), bot.token.expose_secret()]);
    let app = app
        .map(|app| [&*app.client_id, app.client_secret.expose_secret(), app.jwt.expose_secret()]);
    bot.into_iter().flatten().chain(app.into_iter().flatten()).collect()
}

impl Answers {
    pub(crate) fn save(&self, settings: &Settings) {
        let section = settings.section(SECTION);
        if !self.are_known {
            save_credentials(&section, &self.bot, self.app.as_ref());
        }
        self.owner.iter().for_each(|id| section.push("source_user_ids", id));
        self.chats.iter().for_each(|id| section.push("chat_ids", id));
    }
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
struct Questions<'a>(&'a mut dyn Dialogue);

impl Questions<'_> {
    async fn bot(&mut self, known: Option<&BotCredentials>) -> io::Result<(BotCredentials, Rest)> {
        let mut server = known.map_or(DEFAULT_SERVER, |bot| bot.server_url.as_str()).to_owned();
        loop {
            let Some(server_url) = server_url(&self.0.text("RingCentral server", &server)?) else {
                self.0.tell("Write an address that begins with https://.")?;
                continue;
            };
            server = server_url.to_string();
            let token = self.0.secret("Bot token", known.map(|bot| &bot.token))?;
            let bot = BotCredentials { server_url, token };
            let rest = Rest::bot(&bot).map_err(io::Error::other)?;
            if self.check("The bot is", &rest).await? {
                return Ok((bot, rest));
            }
        }
    }

    async fn app(
        &mut self,
        bot: &BotCredentials,
        known: Option<&PrivateApp>,
    ) -> io::Result<Option<PrivateApp>> {
        while self.0.confirm("Use a Private App? It lets you approve guests.", known.is_some())? {
            let app = PrivateApp {
                server_url: bot.server_url.clone(),
                client_id: self.0.text("Client id", known.map_or("", |app| &app.client_id))?,
                client_secret: self
                    .0
                    .secret("Client secret", known.map(|app| &app.client_secret))?,
                jwt: self.0.secret("JWT", known.map(|app| &app.jwt))?,
            };
            if self.check("The operator is", &Rest::app(&app).map_err(io::Error::other)?).await? {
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

    /// Finds the owner's id. A bot may not search the directory, so the owner identifies themselves
    /// by writing to it.
    async fn owner(&mut self, rest: &Rest) -> io::Result<String> {
        let code = secrets::random::<4>()?;
        self.0
            .tell(&format!("In RingCentral, send the bot this code as a direct message: {code}"))?;
        loop {
            let answer =
                self.0.ask("Press Enter once it is sent, or write your email or user id")?;
            let typed = Person::parse(&answer).filter(|_| !answer.eq_ignore_ascii_case(&code));
            let found = match &typed {
                Some(person) => rest.find(person).await,
                None => senders_of(&code, rest).await,
            };
            let why = match (found.as_deref(), &typed) {
                (Ok([id]), _) => match self.introduce(id, rest, typed.is_some()).await? {
                    true => return Ok(id.clone()),
                    false => continue,
                },
                (Ok([]), None) => "The bot has no direct message with that code yet".into(),
                (Ok(_), None) => "Several people sent that code, so write your user id".into(),
                (Ok(ids), Some(_)) => format!("That names {} people, so send the code", ids.len()),
                (Err(error), None) => format!("The bot's chats cannot be read: {error}"),
                (Err(error), Some(_)) => {
                    format!("The bot cannot search the directory, so send the code: {error}")
                }
            };
            self.0.tell(&format!("{why}."))?;
        }
    }

    /// Shows who would become the owner, since a typo could give a colleague the machine.
    async fn introduce(&mut self, id: &str, rest: &Rest, is_typed: bool) -> io::Result<bool> {
        let name = match rest.profile(id).await {
            Ok(profile) => profile.name.unwrap_or_default(),
            Err(_) if !is_typed => String::new(),
            Err(Error::Refused { status: StatusCode::NOT_FOUND, .. }) => {
                return self.0.tell(&format!("Nobody has the id {id}.")).map(|()| false);
            }
            Err(error) => return self.0.tell(&format!("{error}.")).map(|()| false),
        };
        if is_typed {
            return self.0.confirm(&format!("Are you {name:?}, id {id}?"), false);
        }
        self.0.tell(&format!("The owner is {name:?}, id {id}.")).map(|()| true)
    }

    async fn chats(
        &mut self,
        rest: &Rest,
        known: Option<&RingCentral>,
    ) -> io::Result<Vec<(String, String)>> {
        let listed = known.map(|known| known.chat_ids.as_slice()).unwrap_or_default();
        let teams = match choices(rest, listed).await {
            Ok(teams) => teams,
            Err(error) => {
                self.0.tell(&format!("Cannot list the bot's teams: {error}."))?;
                Vec::new()
            }
        };
        if teams.is_empty() {
            return Ok(Vec::new());
        }
        for (number, team) in (1..).zip(&teams) {
            self.0.tell(&format!("{number:3}  {}", team.label))?;
        }
        let pick = |word: &str| {
            let Choice { id, label } = teams.get(word.parse::<usize>().ok()?.checked_sub(1)?)?;
            Some((id.clone(), label.clone()))
        };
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
}

/// Finds who has sent the bot this code in a direct chat, where nobody else can see it.
async fn senders_of(code: &str, rest: &Rest) -> Result<Vec<String>, Error> {
    let mut senders = BTreeSet::new();
    for chat in rest.recent_direct_chats().await?.iter().take(CHATS_SEARCHED) {
        let call = rest.call(Method::GET, Group::Medium, POSTS, &[&chat.id]);
        let mut posts: Vec<Posted> = rest.pages(call, |_| true).await?;
        posts.retain(|post| post.text.iter().any(|text| text.to_lowercase().contains(code)));
        // Take the oldest post, since a running bot may have answered with the same words.
        senders.extend(posts.pop().and_then(|oldest| oldest.creator_id));
    }
    Ok(senders.into_iter().collect())
}

struct Choice {
    id: String,
    label: String,
}

/// The teams and groups in which the bot can hear, apart from those that are `listed` already.
async fn choices(rest: &Rest, listed: &[String]) -> Result<Vec<Choice>, Error> {
    let (mut chats, mut choices) = (rest.chats().await?, Vec::new());
    chats.retain(|chat| !chat.is_direct() && !listed.contains(&chat.id));
    let membership = rest.membership().await?;
    for chat in &chats {
        if let Some(name) = chat.name.as_ref().filter(|_| !chat.is_group())
            && membership.bars(chat).await?.is_none()
        {
            choices.push(Choice { id: chat.id.clone(), label: format!("{name:?}") });
        }
    }
    if !chats.iter().any(ChatInfo::is_group) {
        return Ok(choices);
    }
    let (bot, mut names) = (rest.me().await?.id.to_string(), HashMap::new());
    for group in rest.groups().await?.into_iter().filter(|group| !listed.contains(&group.id)) {
        let mut members = Vec::new();
        for id in group.members().filter(|id| *id != bot) {
            if names.len() < MAX_NAMES && !names.contains_key(&id) {
                names.insert(id.clone(), rest.profile(&id).await.ok().and_then(|it| it.name));
            }
            members.push(format!("{:?}", names.get(&id).cloned().flatten().unwrap_or(id)));
        }
        choices.push(Choice { id: group.id, label: format!("a group of {}", members.join(", ")) });
    }
    Ok(choices)
}
