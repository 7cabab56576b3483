//! Running scheduled jobs, each as a message from its creator.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use jiff::{Timestamp, ZonedDateTime};
use tracing::{info, warn};

use super::{Bot, Caller};
use crate::channels::{Channel, Message, Outlet, Post};
use crate::cron::{Due, Job, Order, Origin};
use crate::lock;

/// Timers stand still while the host sleeps, and its clock can be set.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

/// The chat as a run posts to it. The run lasts until this is dropped.
struct Report {
    name: String,
    chat: Box<dyn Outlet>,
    _running: Option<Arc<()>>,
}

impl Bot {
    pub(super) fn cron(&self, order: Order, caller: &Caller<'_>) -> Post {
        if matches!(order, Order::Add { .. } | Order::Enable(_))
            && let Err(why) = self.use_tool("cron", &caller.holder())
        {
            return Post::failure(format!("Not scheduled: {why}."));
        }
        let key = &caller.key;
        let (chat, creator) = (key.chat.clone(), key.sender.clone());
        let origin = Origin { channel: key.channel.into(), chat, creator };
        let answer = lock(&self.schedule).obey(order, origin, &ZonedDateTime::now());
        self.rescheduled.notify_waiters();
        answer.map_or_else(Post::failure, Post::plain)
    }

    /// Runs the jobs that were added on this channel. Never returns.
    pub(crate) async fn keep_schedule(self: Arc<Self>, channel: Arc<dyn Channel>) {
        let mut starting = FuturesUnordered::new();
        loop {
            let rescheduled = self.rescheduled.notified();
            let due = lock(&self.schedule).take_due(channel.name(), &ZonedDateTime::now());
            starting.extend(due.into_iter().map(|(job, due)| self.run_job(&channel, job, due)));
            let deadline = lock(&self.schedule).deadline(channel.name());
            let left = deadline.map(|at| at.duration_since(Timestamp::now()));
            let pause =
                left.map(|left| Duration::try_from(left).unwrap_or_default().min(LOOK_AGAIN));
            tokio::select! {
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                () = rescheduled => {}
                Some(()) = starting.next() => {}
            }
        }
    }

    async fn run_job(self: &Arc<Self>, channel: &Arc<dyn Channel>, job: Job, due: Due) {
        let Job { name, prompt: text, origin: Origin { chat, creator: sender, .. }, .. } = job;
        let (_running, skipped) = match due {
            Due::Run(running) => (Some(running), None),
            Due::Skip(why) => (None, Some(why)),
        };
        let reply = Box::new(Report { name: name.clone(), chat: channel.outlet(&chat), _running });
        let message = Message { chat, sender, mentions_bot: true, attached: false, text, reply };
        match (Self::admit(&**channel, message), skipped) {
            (Err(_), _) => {
                warn!(job = name, "job not run: its creator is not admitted in its chat")
            }
            (Ok(admitted), Some(why)) => {
                warn!(job = name, why, "job not run");
                self.voice(admitted.into_parts().0.reply).say(Post::failure(why)).await;
            }
            (Ok(admitted), None) => {
                info!(job = name, "running a job");
                self.carry_out(channel, admitted, true).await;
            }
        }
    }
}

impl Outlet for Report {
    fn post(&self, post: Post) -> BoxFuture<'_, io::Result<()>> {
        self.chat.post(Post { text: format!("Job {:?}:\n{}", self.name, post.text), ..post })
    }
}
