//! The controller's end of the control socket.

use std::{io, ops::Deref, path::Path};

use futures_util::{SinkExt, StreamExt};
use jsonrpsee::core::client::{
    Client, ClientBuilder, ReceivedMessage, Subscription, SubscriptionClientT, TransportReceiverT,
    TransportSenderT,
};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};

use super::{AUDIT, MAX_MESSAGE, MAX_UNREAD};
use crate::audit::Event;

/// A connection to one proxy, with the methods of [`ControlClient`](super::ControlClient).
/// Dropping it ends the proxy's grant.
pub struct Controller(Client);

pub struct Events(Subscription<Event>);

impl Controller {
    /// Connects to a proxy that is listening. It starts its agent once this succeeds.
    pub async fn connect(socket: &Path) -> io::Result<(Self, Events)> {
        let (read, write) = UnixStream::connect(socket).await?.into_split();
        let codec = LinesCodec::new_with_max_length(MAX_MESSAGE);
        let client =
            ClientBuilder::new().max_buffer_capacity_per_subscription(MAX_UNREAD).build_with_tokio(
                Sender(FramedWrite::new(write, codec.clone())),
                Receiver(FramedRead::new(read, codec)),
            );
        let events = client.subscribe_to_method(AUDIT).await.map_err(io::Error::other)?;
        Ok((Self(client), Events(events)))
    }
}

impl Deref for Controller {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl Events {
    /// The next event, or `None` once the connection is over. Cancel safe.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            match self.0.next().await? {
                Ok(event) => return Some(event),
                Err(error) => tracing::warn!(%error, "skipped an audit event of an unknown form"),
            }
        }
    }
}

struct Sender(FramedWrite<OwnedWriteHalf, LinesCodec>);

impl TransportSenderT for Sender {
    type Error = LinesCodecError;

    async fn send(&mut self, message: String) -> Result<(), Self::Error> {
        self.0.send(message).await
    }
}

struct Receiver(FramedRead<OwnedReadHalf, LinesCodec>);

impl TransportReceiverT for Receiver {
    type Error = LinesCodecError;

    async fn receive(&mut self) -> Result<ReceivedMessage, Self::Error> {
        let line = self.0.next().await.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))??;
        Ok(ReceivedMessage::Text(line))
    }
}
