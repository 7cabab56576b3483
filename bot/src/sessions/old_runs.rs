//! Forgets the runs of jobs that changed nothing, once nobody is likely to reply to them.

use jiff::{SignedDuration, Timestamp};
use ringclaw_proxy::Home;
use ringclaw_proxy::repository::Branch;

use crate::files::Shelf;
use crate::session_list::{SessionList, State};

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(crate) async fn forget_old_runs(list: &SessionList, home: &Home) {
    let is_old = |used| Timestamp::now().duration_since(used) > KEPT_FOR;
    let gone = list.forget(|it| it.state == State::Unlisted && it.used.is_none_or(is_old));
    let home = home.clone();
    let clear = move || {
        for record in gone {
            Shelf::named(&record.attachments, &home).clear();
            _ = Branch::abandon(&home, record.id);
        }
    };
    _ = tokio::task::spawn_blocking(clear).await;
}
