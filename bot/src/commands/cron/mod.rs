//! `/cron`, and the running of its jobs, each as a message from its creator.

mod order;
mod report;
mod schedule;
#[cfg(test)]
pub(crate) mod tests;
mod when;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::{Timestamp, ZonedDateTime};
use ringclaw_proxy::Home;
use tokio::sync::{Mutex, Notify};
use tracing::{info, warn};

pub(crate) use self::order::Order;
use self::report::Report;
use self::schedule::{Due, Job, Origin, Schedule, with_schedule};
use super::invocation::Invocation;
use crate::agents::AgentSelection;
use crate::channels::{Admitted, Channel, Channels, Message, Post};
use crate::identity::Sender;

/// The longest sleep between checks. Timers stand still while the host sleeps, and its clock can be
/// set.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

pub(crate) struct Scheduler {
    schedule: Arc<Mutex<Schedule>>,
    /// Wakes every channel's loop when a job changes.
    changed: Arc<Notify>,
    channels: Arc<Channels>,
}

/// What a job's run carries besides its message.
pub(crate) struct Run {
    pub(crate) name: String,
    pub(crate) folder: Option<PathBuf>,
}

impl Scheduler {
    pub(crate) fn open(home: &Home, channels: Arc<Channels>) -> Self {
        Self { schedule: Arc::new(Schedule::open(home).into()), changed: Arc::default(), channels }
    }

    pub(crate) async fn obey(
        &self,
        order: Order,
        from: &Invocation,
        selection: &AgentSelection,
    ) -> Post {
        if matches!(order, Order::Add { .. } | Order::Run(_) | Order::Enable(_))
            && let Err(why) = selection.use_tool("cron", &from.session)
        {
            return Post::failure(format!("Not scheduled: {why}."));
        }
        let Sender { channel, chat, id: creator, .. } = from.sender().clone();
        let folder = Some(from.agent.workspace.clone());
        let origin = Origin { channel: channel.into(), chat, creator, folder };
        let changed = Arc::clone(&self.changed);
        let answer = with_schedule(&self.schedule, move |schedule| {
            let answer = schedule.obey(order, origin, &ZonedDateTime::now());
            changed.notify_waiters();
            answer.map_or_else(Post::failure, Post::plain)
        });
        answer.await.unwrap_or_else(Post::failure)
    }

    /// Gives `run` the jobs that were added on this channel, each when it is due. Never returns.
    pub(crate) async fn keep<F>(&self, channel: &dyn Channel, run: impl Fn(Admitted, Run) -> F)
    where
        F: Future<Output = ()>,
    {
        let (name, mut starting) = (channel.name(), FuturesUnordered::new());
        loop {
            let changed = self.changed.notified();
            let taken = with_schedule(&self.schedule, move |it| {
                (it.take_due(name, &ZonedDateTime::now()), it.deadline(name))
            });
            let (due, deadline) = taken.await.unwrap_or_default();
            for (job, due) in due {
                starting.push(async {
                    let (name, folder) = (job.name.clone(), job.origin.folder.clone());
                    if let Some(admitted) = self.admit(channel, job, due).await {
                        run(admitted, Run { name, folder }).await;
                    }
                });
            }
            let left = deadline.map(|at| at.duration_since(Timestamp::now()));
            let pause =
                left.map(|left| Duration::try_from(left).unwrap_or_default().min(LOOK_AGAIN));
            let start_all = async {
                while starting.next().await.is_some() {}
                std::future::pending().await
            };
            tokio::select! {
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                () = changed => {}
                () = start_all => {}
            }
        }
    }

    /// Turns the job into a message from its creator, if it is to run.
    async fn admit(&self, channel: &dyn Channel, job: Job, due: Due) -> Option<Admitted> {
        let Job { name, prompt: text, origin: Origin { chat, creator: sender, .. }, .. } = job;
        let (running, skipped) = match due {
            Due::Run(running) => (Some((running, Arc::clone(&self.schedule))), None),
            Due::Skip(why) => (None, Some(why)),
        };
        let reply = Box::new(Report::new(name.clone(), channel.outlet(&chat), running));
        let message =
            Message { chat, sender, mentions_bot: true, enclosed: Default::default(), text, reply };
        match (channel.admit(message), skipped) {
            (Err(_), _) => {
                warn!(job = name, "job not run: its creator is not admitted in its chat")
            }
            (Ok(admitted), Some(why)) => {
                warn!(job = name, why, "job not run");
                self.channels.voice(admitted.into_parts().0.reply).say(Post::failure(why)).await;
            }
            (Ok(admitted), None) => {
                info!(job = name, "running a job");
                return Some(admitted);
            }
        }
        None
    }
}
