//! The name of everything in RingClaw's home.

use std::path::PathBuf;

use crate::Home;

macro_rules! paths {
    ($($(#[$about:meta])* $method:ident = $name:literal;)*) => {
        impl Home {$(
            $(#[$about])*
            pub fn $method(&self) -> PathBuf {
                self.path().join($name)
            }
        )*}
    };
}

paths! {
    /// The config, which the user writes.
    config = "config.json";
    /// The default workspace, which is the one part of the home that agents may use.
    workspace = "workspace";
    /// The list of the bot's sessions.
    sessions = "sessions.json";
    /// The jobs that `/cron` has added.
    schedules = "schedules.json";
    /// Who holds each email address and phone number that the config lists.
    people = "people.json";
    /// The number of the last request that was put to a sender.
    requests = "requests.json";
    /// The secret of the operator's authenticator app.
    second_factor = "second-factor.json";
    /// The codes of that app which are spent, and whether it is locked.
    spent_codes = "spent-codes.json";
    /// The audit log.
    audit_log = "audit.jsonl";
    /// Each sandbox's private home and scratch folder.
    sandboxes = "sandboxes";
    /// The clone and the record of each session that works on a branch.
    branches = "branches";
    /// A bare copy of each repository in which a session works on a branch.
    mirrors = "mirrors";
    /// The copies of carried folders that the clones share.
    frozen = "frozen";
    /// The private git folders of work in place, and the earlier versions of settings.
    in_place = "in-place";
    /// A link to each folder of the host that a sandbox has been able to write.
    written = "written";
    /// Each session's checkpoints.
    checkpoints = "checkpoints";
    /// The files that owners have sent.
    attachments = "files";
    /// The messages that have no outcome yet, and the posts that wait.
    journal = "journal";
    /// The files that each project's guests read.
    snapshots = "snapshots";
    /// Each person's turns, tokens and costs, in a file for each day.
    usage = "usage";
    /// What each session's agent last said that its history has cost.
    running_costs = "usage/running-costs.json";
    /// The last commands and refusals of each owner's session.
    session_logs = "session-logs";
    /// The sockets of the proxies that were started by hand.
    proxies = "proxies";
    /// The running bot's address and sockets.
    run = "run";
    /// The file that the running bot keeps locked.
    bot_lock = "bot.lock";
    /// The address of the running bot's API.
    api_address = "run/api.json";
    /// The bot's log, when launchd runs it.
    service_log = "service.log";
    /// The token for the running bot's API.
    api_token = "api_token";
}
