//! Joins the RingCentral channel to the bot.

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tracing::warn;

use super::App;
use crate::channels::ringcentral::{Account, Connection, Error};
use crate::channels::{Channel, Trust};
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
        account.start_over(roster.config.ringcentral.as_ref()).await?;
    }
    let channel: Arc<dyn Channel> = account.clone();
    app.channels.add(Arc::clone(&channel));
    tokio::select! {
        ended = account.listen(state, |message| app.receive(&channel, message)) => ended,
        () = app.run_jobs(&channel) => Ok(()),
    }
}

impl Reloadable for Account {
    fn trust_under<'a>(&'a self, config: &'a Config) -> BoxFuture<'a, io::Result<Trust>> {
        Box::pin(self.renewed_trust(config.ringcentral.as_ref()))
    }
}
