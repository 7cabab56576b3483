//! The bot in a thread of the test, where time can be moved by hand. Its proxies are real.

use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ringclaw_bot::Config;
use ringclaw_proxy::Home;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::{Host, eventually};
use crate::support::PROXY;

/// Dropping it stops the bot.
pub(super) struct Clock {
    runtime: Handle,
    bot: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Host {
    pub(super) fn start_with_clock(&self) -> Clock {
        self.start_with_proxy(PROXY.into())
    }

    pub(super) fn start_with_proxy(&self, proxy: PathBuf) -> Clock {
        std::fs::write(self.path("log"), "").unwrap();
        let home = Home::at(self.home.path());
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        let bot = thread::spawn(move || {
            let (config, stopped) =
                (Config::load(&home).unwrap(), async { stopped.await.unwrap() });
            runtime.block_on(ringclaw_bot::serve(&home, config, proxy, stopped)).unwrap();
        });
        eventually("the bot is ready", || self.run(&["status"]).ok);
        Clock { runtime: handle, bot: Some((stop, bot)) }
    }
}

impl Clock {
    pub(super) fn pass(&self, minutes: u64) {
        self.pass_seconds(minutes * 60);
    }

    pub(super) fn pass_seconds(&self, seconds: u64) {
        let passed = self.runtime.spawn(async move {
            tokio::time::pause();
            // A stopped clock runs ahead by itself whenever no task is ready, but this one is.
            tokio::time::advance(Duration::from_secs(seconds)).await;
            tokio::time::resume();
        });
        self.runtime.block_on(passed).unwrap();
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        if let Some((stop, bot)) = self.bot.take() {
            let _ = (stop.send(()), bot.join());
        }
    }
}
