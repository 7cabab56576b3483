//! Joins the RingCentral channel to the bot.

use std::io;
use std::sync::Arc;

use tokio::sync::watch;
use tracing::warn;

use super::App;
use super::lobby::Lobby;
use crate::channels::ringcentral::{Account, Connection, Error};
use crate::channels::{Channel, Message, Trust};
use crate::commands;
use crate::commands::reload::Reloadable;
use crate::config::Config;

/// Brings RingCentral's messages to the bot. It returns only for a fault that no retry can mend.
pub(super) async fn serve(app: &App, state: &watch::Sender<Connection>) -> Result<(), Error> {
    let mut roster = app.lineup.roster();
    let Some(section) = &roster.config.ringcentral else { return std::future::pending().await };
    let Some(credentials) = &section.bot else {
        warn!("ringcentral has no bot token; serving the local channel alone");
        return std::future::pending().await;
    };
    let account = Arc::new(Account::connect(&app.fleet.home, section, credentials, state).await?);
    // The host may have reloaded while RingCentral was out of reach.
    while !app.reloader.attach(account.clone(), &roster).await {
        roster = app.lineup.roster();
        account.start_over(roster.config.ringcentral.as_ref());
    }
    let channel: Arc<dyn Channel> = account.clone();
    app.channels.add(Arc::clone(&channel));
    app.expect_operator(&channel);
    let (channel, lobby) = (&channel, &Lobby::new(channel.trust()));
    let receive = |message: Message| async move {
        lobby.pass(&message.sender, &message.chat).await;
        app.receive(channel, message).await;
    };
    // A job runs only if its author is heard.
    let jobs = async {
        lobby.settled().await;
        // Guests may have been taken out of the config while the bot was down.
        tokio::join!(app.reloader.sweep(&app.conversations), app.run_jobs(channel));
    };
    let narrows = |text: &str| commands::narrows(&app.lineup.roster(), text);
    tokio::select! {
        ended = account.listen(state, narrows, receive) => ended,
        () = jobs => Ok(()),
        () = account.keep_books(&app.fleet.secrets, state, lobby.settled()) => Ok(()),
        () = follow_directory(app, &account, lobby) => Ok(()),
    }
}

/// Keeps the trust in step with whom each listed email and phone number names. It never returns.
async fn follow_directory(app: &App, account: &Account, lobby: &Lobby<'_>) {
    let App { lineup, reloader, desk, conversations, fleet, .. } = app;
    loop {
        // A reload may have dropped the last person who was still to be looked up.
        lobby.trust_changed();
        let rechecked = account.recheck(lineup.roster().config.ringcentral.as_ref()).await;
        if let Some(former) = &rechecked.news {
            reloader.renew_trust(account, former, desk, conversations, &fleet.audit).await;
            lobby.trust_changed();
        }
        account.until_next(&rechecked).await;
    }
}

impl Reloadable for Account {
    fn trust_under(&self, config: &Config) -> io::Result<Trust> {
        self.renewed_trust(config.ringcentral.as_ref())
    }

    fn reloaded(&self) {
        self.recheck_soon();
    }
}
