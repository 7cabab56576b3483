//! Joins the RingCentral channel to the bot.

use std::io;
use std::sync::Arc;

use tokio::sync::watch;
use tracing::warn;

use super::App;
use super::lookup_queue::{LookupQueue, Passed};
use crate::channels::ringcentral::{Account, Connection, Error};
use crate::channels::{Channel, Message, Post, Step, TOO_MANY, Trust, not_run};
use crate::commands;
use crate::commands::reload::Reloadable;
use crate::config::Config;

/// Brings RingCentral's messages to the bot. It returns only for a fault that no retry can mend.
pub(super) async fn serve(app: &App, state: &watch::Sender<Connection>) -> Result<(), Error> {
    let mut catalog = app.selection.catalog();
    let Some(section) = &catalog.config.ringcentral else { return std::future::pending().await };
    let Some(credentials) = &section.bot else {
        warn!("ringcentral has no bot token; serving the local channel alone");
        return std::future::pending().await;
    };
    let account = Arc::new(Account::connect(&app.fleet.home, section, credentials, state).await?);
    // The host may have reloaded while RingCentral was out of reach.
    while !app.reloader.attach(account.clone(), &catalog).await {
        catalog = app.selection.catalog();
        account.start_over(catalog.config.ringcentral.as_ref());
    }
    let channel: Arc<dyn Channel> = account.clone();
    app.channels.add(Arc::clone(&channel));
    app.expect_operator(&channel);
    let (channel, lookup_queue) = (&channel, &LookupQueue::new(channel.trust()));
    let receive = |message: Message| async move {
        match lookup_queue.pass(message).await {
            Passed::Message(message) => app.receive(channel, message).await,
            Passed::FirstDropped(message, count) => {
                message.reply.note(Step::Heard);
                let chat = message.chat.clone();
                if channel.admit(message).is_ok() {
                    app.channels.tell(
                        channel.name(),
                        &chat,
                        Post::failure(not_run(count, TOO_MANY)),
                    );
                }
            }
            Passed::Counted => {}
        }
    };
    // Jobs wait for the directory, since a job runs only if its creator is admitted.
    let jobs = async {
        lookup_queue.settled().await;
        // Guests may have been removed from the config while the bot was down.
        tokio::join!(app.reloader.sweep(&app.sessions), app.run_jobs(channel));
    };
    let urgency = |text: &str| commands::urgency(&app.selection.catalog(), text);
    tokio::select! {
        ended = account.listen(state, urgency, |post| app.approvals.see(post), receive) => ended,
        () = jobs => Ok(()),
        () = account.keep_books(state, lookup_queue.settled()) => Ok(()),
        () = follow_directory(app, &account, lookup_queue) => Ok(()),
    }
}

/// Keeps the trust in step with whom each listed email and phone number names. It never returns.
async fn follow_directory(app: &App, account: &Account, lookup_queue: &LookupQueue<'_>) {
    let App { selection, reloader, approvals, sessions, fleet, .. } = app;
    loop {
        // A reload may have dropped the last person who was still to be looked up.
        lookup_queue.trust_changed();
        account.fetch_owners_names();
        let rechecked = account.recheck(selection.catalog().config.ringcentral.as_ref()).await;
        if let Some(former) = &rechecked.news {
            reloader.renew_trust(account, former, approvals, sessions, &fleet.audit).await;
            lookup_queue.trust_changed();
            account.fetch_owners_names();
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
