//! The signals that the pump acts on, through one channel: to poll each would cost every frame.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::process::Stop;

pub(super) enum Signal {
    Stop,
    ChildEnded,
}

pub(super) fn listen(mut stop: Stop) -> io::Result<mpsc::Receiver<Signal>> {
    let (mut child_ended, (pump, signals)) = (signal(SignalKind::child())?, mpsc::channel(1));
    tokio::spawn(async move {
        while let Ok(place) = pump.reserve().await {
            tokio::select! {
                () = stop.asked() => place.send(Signal::Stop),
                _ = child_ended.recv() => place.send(Signal::ChildEnded),
            }
        }
    });
    Ok(signals)
}
