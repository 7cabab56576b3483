//! Every public item of `ringclaw-bot` 0.1.0. It only has to compile.
#![expect(dead_code)]

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{StatusCode, Url};
use ringclaw_bot::config::{
    BotCredentials, LogFormat, LogLevel, Logging, Person, PrivateApp, RingCentral,
};
use ringclaw_bot::ringcentral::Connection;
use ringclaw_bot::{Config, StartError};
use ringclaw_proxy::config::{Agents, Problem};
use ringclaw_proxy::control::Level;
use ringclaw_proxy::explain::Explanation;
use ringclaw_proxy::{Home, Role};
use secrecy::SecretString;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{fields, functions, implements, local, sendable, variants};

type Text = Option<String>;

fn root(home: &Home, config: ringclaw_bot::config::Config, proxy: PathBuf) {
    use ringclaw_bot::actions::{Action, Parsed, parse};

    local::<Result<(), StartError>>(ringclaw_bot::serve(home, config, proxy, async {}));
    functions! {
        ringclaw_bot::audit_files => fn(&Home) -> (PathBuf, Vec<PathBuf>);
        ringclaw_bot::duration::format => fn(Duration) -> String;
        parse => fn(&str, &jiff::tz::TimeZone) -> Parsed;
    }
    fields!(Parsed { text: String, actions: Vec<Action>, faults: Vec<String> });
    implements! {
        StartError => [std::error::Error + Send + Sync];
        Action => [Clone + Debug + Eq];
        Parsed => [Debug + Default + Eq];
    }
}

fn config(config: &Config, level: LogLevel, format: LogFormat, person: Person) {
    functions!(Config::load => fn(&Home) -> Result<Config, Problem>;);
    let _: Option<&str> = config.secrets().next();
    let (LogLevel::Debug | LogLevel::Info | LogLevel::Warn | LogLevel::Error) = level;
    let (LogFormat::Text | LogFormat::Color | LogFormat::Json) = format;
    let (Person::Id(text) | Person::Email(text) | Person::Phone(text)) = person;
    let _: String = text;
    fields!(Config {
        agents: Agents, default_agent: Text, agent_workspace: Option<PathBuf>,
        agent_allow_workspace_list: Vec<PathBuf>, api_addr: SocketAddr, logging: Logging,
        ringcentral: Option<RingCentral>, warnings: Vec<Problem>, ..
    });
    fields!(Logging { level: LogLevel, format: LogFormat });
    fields!(RingCentral {
        bot: Option<BotCredentials>, private_app: Option<PrivateApp>, chat_ids: Vec<String>,
        source_user_ids: Vec<Person>, chat_user_allow: BTreeMap<String, Vec<Person>>,
        group_mention_only: bool, allow_group_mention_authorize: bool,
        group_summary_group_id: Text, group_summary_message_limit: u32, ..
    });
    fields!(BotCredentials { server_url: Url, token: SecretString });
    fields!(PrivateApp {
        server_url: Url,
        client_id: String,
        client_secret: SecretString,
        jwt: SecretString,
    });
    implements! {
        Config => [Send + Sync];
        Logging, LogLevel, LogFormat => [Copy + Debug + Default + Eq];
        LogLevel, LogFormat => [DeserializeOwned];
        LogLevel => [clap::ValueEnum];
        RingCentral, BotCredentials, PrivateApp => [Debug];
        Person => [Clone + Debug + Eq];
    }
}

fn api(client: &ringclaw_bot::api::Client, replies: &mut ringclaw_bot::api::Replies, id: &str) {
    use ringclaw_bot::api::{
        Challenge, Client, Confinement, ElevationStatus, Error, GrantStatus, Outcome, Post,
        Replies, Revoked, Seat, SessionStatus, Speaker, Status, Verdict,
    };

    sendable::<Result<Vec<Challenge>, Error>>(client.challenges());
    sendable::<Result<Challenge, Error>>(client.challenge(id));
    sendable::<Result<Challenge, Error>>(client.resolve(id, Verdict::Deny));
    sendable::<Result<Status, Error>>(client.status());
    sendable::<Result<Revoked, Error>>(client.revoke(true));
    sendable::<Result<Replies, Error>>(client.say(Seat::default(), String::new()));
    sendable::<Result<Vec<Post>, Error>>(client.unread(Seat::default(), true));
    sendable::<Result<Option<Post>, Error>>(replies.next());
    functions! {
        Client::find => fn(&Home) -> Result<Client, Error>;
        Error::NotRunning => fn(PathBuf) -> Error;
        Error::Files => fn(PathBuf, io::Error) -> Error;
        Error::Lost => fn(reqwest::Error) -> Error;
        Error::Garbled => fn(serde_json::Error) -> Error;
        Error::Refused => fn(String) -> Error;
    }
    let _ = |error: Error, outcome: Outcome, verdict: Verdict, speaker: Speaker| {
        let (Error::NotRunning(_)
        | Error::Files(..)
        | Error::Lost(_)
        | Error::Garbled(_)
        | Error::NotAnId
        | Error::Refused(_)) = error;
        let (Outcome::Pending | Outcome::Approved | Outcome::Denied | Outcome::Expired) = outcome;
        let (Verdict::Approve | Verdict::Deny) = verdict;
        let (Speaker::Operator | Speaker::Owner | Speaker::Guest | Speaker::Stranger) = speaker;
    };
    fields!(Status {
        version: String, pid: u32, channels: Vec<String>, ringcentral: Connection, agent: String,
        static_full_access: bool, grant: Option<GrantStatus>, elevations: Vec<ElevationStatus>,
        pending_challenges: usize, sessions: Vec<SessionStatus>,
    });
    fields!(GrantStatus { expires_in: u64, expires_at: jiff::Timestamp });
    fields!(ElevationStatus {
        conversation: String,
        sender_id: String,
        level: Level,
        expires_in: u64,
    });
    fields!(SessionStatus {
        conversation: String, role: Role, mode: Text, sandbox: Option<Confinement>,
        elevated: Option<Level>, busy: bool,
    });
    fields!(Revoked {
        was_granted: bool,
        demoted: usize,
        dropped: usize,
        lowered: usize,
        stopped: usize,
    });
    fields!(Challenge {
        id: String,
        intent: String,
        requester_id: String,
        expires_in: u64,
        status: Outcome,
        details: Text,
    });
    fields!(Confinement { by: String, warning: Text });
    fields!(Seat { speaker: Speaker, group: bool });
    fields!(Post { text: String, failure: bool });
    implements! {
        Error => [std::error::Error + Send + Sync + From<reqwest::Error> + From<serde_json::Error>];
        Status, GrantStatus, ElevationStatus, SessionStatus, Revoked, Challenge, Confinement,
            Outcome, Seat, Speaker, Post => [Clone + Debug + Serialize + DeserializeOwned];
        Challenge, Confinement, Outcome, Verdict, Speaker, Post => [Debug + Eq];
        GrantStatus, ElevationStatus, Revoked, Confinement, Outcome => [Display];
        Outcome, Verdict, Seat, Speaker => [Copy];
        Seat, Speaker => [Default];
        Speaker => [clap::ValueEnum];
    }
}

fn doctor(home: &Home, path: &Path, verdict: ringclaw_bot::doctor::Verdict) {
    use ringclaw_bot::doctor::{Finding, Question, Verdict, examine};

    let show: &mut dyn FnMut(&str, &[Finding]) -> io::Result<()> = &mut |_, _| Ok(());
    local::<io::Result<()>>(examine(home, path, path, show));
    functions! {
        Finding::note => fn(&str, u8) -> Finding;
        Finding::good => fn(&str, u8) -> Finding;
        Finding::warning => fn(&str, u8, char) -> Finding;
        Finding::problem => fn(&str, u8, char) -> Finding;
        Question::answer => fn(&Question, &Home, &Path) -> Result<Explanation, String>;
    }
    let (Verdict::Note | Verdict::Good | Verdict::Warning | Verdict::Problem) = verdict;
    fields!(Finding { verdict: Verdict, label: String, text: String, fix: Text });
    implements! {
        Verdict => [Copy + Eq];
        Question => [clap::Args];
    }
}

fn ringcentral(rest: &ringclaw_bot::ringcentral::Rest, person: &Person, state: Connection) {
    use ringclaw_bot::ringcentral::{ChatInfo, Error, Extension, Rest};

    sendable::<Result<Vec<ChatInfo>, Error>>(rest.chats());
    sendable::<Result<Extension, Error>>(rest.me());
    sendable::<Result<Vec<String>, Error>>(rest.find(person));
    functions! {
        Rest::bot => fn(&BotCredentials) -> Result<Rest, Error>;
        Rest::app => fn(&PrivateApp) -> Result<Rest, Error>;
        Error::Grant => fn(String) -> Error;
        Error::Scope => fn(String) -> Error;
        Error::Network => fn(String) -> Error;
        Error::Request => fn(String) -> Error;
        Error::Malformed => fn(&'static str) -> Error;
        Error::TooLong => fn(usize) -> Error;
    }
    variants! { Error:
        BotToken {}
        Refused { status: StatusCode, reason: String, retry_after: Option<Duration> }
    }
    let _: Text = match state {
        Connection::NotConfigured | Connection::Connecting | Connection::Connected => None,
        Connection::Retrying { reason } => Some(reason),
    };
    fields!(ChatInfo { id: String, name: Text, .. });
    fields!(Extension { id: u64, name: Text, .. });
    implements! {
        Error => [std::error::Error + Send + Sync + From<reqwest::Error>];
        ChatInfo, Extension => [Debug + DeserializeOwned];
        Connection => [Clone + Debug + Display + Default + Eq + Serialize + DeserializeOwned];
    }
}

fn setup(home: &Home) {
    local::<Result<(), Box<dyn std::error::Error>>>(ringclaw_bot::setup::run(home, &mut Silent));
}

/// A new method without a default would break a dialogue like this one.
struct Silent;

impl ringclaw_bot::setup::Dialogue for Silent {
    fn tell(&mut self, _: &str) -> io::Result<()> {
        unreachable!()
    }

    fn ask(&mut self, _: &str) -> io::Result<String> {
        unreachable!()
    }

    fn ask_secret(&mut self, _: &str) -> io::Result<String> {
        unreachable!()
    }
}
