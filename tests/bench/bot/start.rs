//! How soon the bot answers when it starts with 2,000 guests who are listed by email.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::ringcentral::*;
use crate::{Report, quantile};

const GUESTS: usize = 2000;
const ROUNDS: usize = 5;

pub(crate) fn start(report: &mut Report) {
    let round = || {
        let home = tempfile::tempdir().unwrap();
        let server = company(home.path());
        [(); 2].map(|()| first_answers(&server, home.path()))
    };
    let rounds: Vec<_> = std::iter::repeat_with(round).take(ROUNDS).collect();
    for (run, when) in ["first start", "restart"].into_iter().enumerate() {
        for (who, (name, at_most)) in
            [("operator", Some(1000.0)), ("last guest", None)].into_iter().enumerate()
        {
            let times: Vec<_> = rounds.iter().map(|round| round[run][who]).collect();
            let what = format!("bot: 2,000 guests, {when} to the {name}'s answer");
            report.show(&what, quantile(&times, 1.0), "ms", at_most);
        }
    }
}

fn id_of(guest: usize) -> String {
    (800_000 + guest).to_string()
}

fn company(home: &Path) -> StandIn {
    let server = StandIn::start();
    let add = |n| server.world().add_person(&id_of(n), &format!("guest{n}"))["email"].clone();
    let emails: Vec<_> = (1..=GUESTS).map(add).collect();
    let config = json!({
        "api_addr": "127.0.0.1:0",
        "agents": {"probe": {"command": "ringclaw", "args": ["probe-agent"], "sandbox": {"mode": "off"}}},
        "ringcentral": {
            "bot": {"server_url": server.url, "token": BOT_TOKEN},
            "private_app": {
                "server_url": server.url, "client_id": APP_ID, "client_secret": APP_SECRET, "jwt": JWT,
            },
            "chat_ids": [TEAM], "chat_user_allow": {TEAM: emails},
        },
    });
    fs::write(home.join("config.json"), config.to_string()).unwrap();
    server
}

/// The times from the program's start to its answers to the operator and to the last guest.
fn first_answers(server: &StandIn, home: &Path) -> [Duration; 2] {
    server.world().posts.clear();
    server.world().sockets.forget();
    let (log, start) = (File::create(home.join("log")).unwrap(), Instant::now());
    let mut command = Command::new("ringclaw-bot");
    let _bot = Bot(command.env("RINGCLAW_HOME", home).stderr(log).spawn().unwrap());
    let until = |done: &dyn Fn(&World) -> bool| {
        while !done(&server.world()) {
            assert!(start.elapsed().as_secs() < 60, "{:?}", fs::read_to_string(home.join("log")));
            std::thread::sleep(Duration::from_micros(200));
        }
        start.elapsed()
    };
    until(&|world| world.sockets.is_listening());
    [(OPERATOR, DIRECT, "Role: operator"), (&id_of(GUESTS), TEAM, "Role: guest")].map(
        |(sender, chat, role)| {
            server.world().mention(sender, chat, "/status");
            until(&|world| {
                world.bot_posts(chat).iter().any(|post| text_of(&post["text"]).contains(role))
            })
        },
    )
}

struct Bot(Child);

impl Drop for Bot {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM).unwrap();
        self.0.wait().unwrap();
    }
}
