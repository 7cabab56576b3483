//! What the pump must act on besides its peers: signals, and a guest's limits.

use std::io;

use futures_util::future::OptionFuture;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::budget::{Breach, Budget};
use crate::process::Stop;

pub(super) enum Signal {
    Stop,
    ChildEnded,
    Breach(Breach),
}

/// Passes signals and a guest's breach to the pump, until the pump has gone.
pub(super) async fn pass_on(
    mut stop: Stop,
    mut budget: Option<&Budget>,
    pump: mpsc::Sender<Signal>,
) -> io::Result<()> {
    let mut child_ended = signal(SignalKind::child())?;
    // A child may have ended before we listened.
    let mut next = Signal::ChildEnded;
    while pump.send(next).await.is_ok() {
        next = tokio::select! {
            biased;
            () = pump.closed() => break,
            Some(breach) = OptionFuture::from(budget.map(Budget::breached)) => {
                budget = None;
                Signal::Breach(breach)
            }
            () = stop.asked() => Signal::Stop,
            _ = child_ended.recv() => Signal::ChildEnded,
        };
    }
    Ok(())
}
