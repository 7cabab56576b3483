//! `/push`, `/pr`, `/fix` and `/merge`. Each may wait long, for a forge, the agent or an approval, so it
//! runs apart from the message that asked for it.

mod fix;
mod merge;
mod publish;
mod shipment;
mod watcher;

pub(crate) use self::shipment::{Parts, Shipment};
pub(crate) use self::watcher::Watcher;
use crate::channels::Post;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Push,
    PullRequest {
        is_draft: bool,
    },
    /// With the sender's own words.
    Fix(String),
    Merge,
}

pub(crate) async fn carry_out(order: Order, mut shipment: Shipment<'_>) {
    let (outcome, refusal) = match order {
        Order::Push => (publish::push(&mut shipment).await, "Not pushed"),
        Order::PullRequest { is_draft } => {
            (publish::propose(is_draft, &mut shipment).await, "No pull request was saved")
        }
        Order::Merge => (merge::merge(&mut shipment).await, "Not merged"),
        Order::Fix(text) => match fix::fix(&text, &mut shipment).await.transpose() {
            Some(outcome) => (outcome, "Nothing was given to the agent"),
            // The turn's reply is the answer.
            None => return,
        },
    };
    let post = outcome.map_or_else(|why| Post::failure(format!("{refusal}: {why}.")), Post::plain);
    shipment.answer(post).await;
}
