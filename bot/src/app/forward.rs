//! Opens the way to a session's own server, for `ringclaw forward`.

use ringclaw_proxy::{Role, SessionId};

use super::App;
use crate::api::Forwarded;
use crate::fleet::Fleet;
use crate::lock;

#[derive(Debug, thiserror::Error)]
pub(super) enum NotForwarded {
    #[error("there is no session {0}; `ringclaw sessions` lists them")]
    Unknown(SessionId),
    #[error(
        "no agent runs for session {0}, so it has no server; send it a message that starts one"
    )]
    Idle(SessionId),
    #[error("cannot forward from session {0}: {1}")]
    Refused(SessionId, String),
}

impl App {
    pub(super) async fn forward(
        &self,
        id: SessionId,
        port: u16,
    ) -> Result<Forwarded, NotForwarded> {
        let owners = self.fleet.list.get(id).filter(|record| record.role == Role::Owner);
        owners.ok_or(NotForwarded::Unknown(id))?;
        let live = lock(&self.sessions).all().into_iter().find(|it| it.spec.session.id == id);
        let monitor = live.and_then(|it| it.monitor).ok_or(NotForwarded::Idle(id))?;
        let refused = |why| NotForwarded::Refused(id, why);
        // No sandbox sees this folder, and no other user can enter it.
        let socket = Fleet::socket(&self.fleet.run).and_then(std::path::absolute);
        let socket = socket.map_err(|error| refused(error.to_string()))?;
        monitor.forward(port, socket.clone()).await.map_err(refused)?;
        Ok(Forwarded { socket })
    }
}
