//! Uploads to a sender's own chat: a file of their workspace, or a part of a reply.

use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ringclaw_proxy::secrets::Secrets;
use ringclaw_proxy::sensitive::{is_secret, store_around};
use ringclaw_proxy::{Home, Role};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{MAX_FILE, code, plain_name};
use crate::agents::{AgentSelection, ToolBarred};
use crate::audit::{Audit, Record};
use crate::channels::{Channel, Channels, File};
use crate::checkpoint::{Found, Unreachable, find};
use crate::fleet::SessionSpec;
use crate::identity::Sender;
use crate::lock;

const UPLOAD_LIMIT: Duration = Duration::from_secs(150);
/// How long a reply waits for each part of it that goes as a file.
const PART_LIMIT: Duration = Duration::from_secs(20);

/// Uploads files to one session's chat.
#[derive(Clone)]
pub(crate) struct Dispatch {
    pub(crate) spec: SessionSpec,
    pub(crate) home: Home,
    pub(crate) channel: Arc<dyn Channel>,
    pub(crate) channels: Arc<Channels>,
    /// The secrets that the session can read.
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) selection: Arc<AgentSelection>,
    pub(crate) audit: Arc<Audit>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    BySender,
    ByAgent,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unsent {
    #[error("only an owner gets files")]
    NotAnOwner,
    #[error(transparent)]
    Tool(#[from] ToolBarred),
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    #[error("it is in a folder of credentials")]
    Credentials,
    #[error("it is hidden from groups. Ask for it in your direct chat with the bot")]
    Hidden,
    #[error("git ignores it, or it looks like a secret. If you want it, ask with /get")]
    Private,
    #[error("it holds a token or key from the config")]
    Secret,
    #[error("it is over {} MB", MAX_FILE / 1_000_000)]
    Large,
    #[error("it is empty")]
    Empty,
    #[error("it is not a PNG, JPEG, GIF or WebP image")]
    NoImage,
    #[error("the upload took too long. It may still arrive")]
    Slow,
    #[error(transparent)]
    Failed(#[from] io::Error),
}

impl Dispatch {
    /// Uploads a file of the workspace, and returns the name under which it was sent.
    pub(crate) async fn send_path(&self, path: &str, wanted: Wanted) -> Result<String, Unsent> {
        self.check_owner()?;
        for tool in ["read", "message"] {
            self.selection.use_tool(tool, &self.spec.session)?;
        }
        let (this, path) = (self.clone(), path.to_owned());
        let file =
            spawn_blocking(move || this.read(&path, wanted)).await.map_err(io::Error::from)??;
        let name = file.name.clone();
        self.upload(file, UPLOAD_LIMIT).await.map(|()| name)
    }

    /// Sends a reply's images, given in base64, and gives the reply with a line on each.
    pub(crate) async fn add_images(
        &self,
        mut reply: String,
        images: Vec<String>,
        stop: &CancellationToken,
    ) -> String {
        for image in images {
            let line = match stop.run_until_cancelled(self.send_image(&image)).await {
                Some(Ok(())) => "(Sent an image.)".into(),
                Some(Err(why)) => format!("(An image was not sent: {why}.)"),
                None => break,
            };
            reply = format!("{reply}\n\n{line}").trim_start().into();
        }
        reply
    }

    async fn send_image(&self, data: &str) -> Result<(), Unsent> {
        let bytes = BASE64_STANDARD.decode(data).or(Err(Unsent::NoImage))?;
        let file = File { name: String::new(), bytes };
        let name = file.image_type().ok_or(Unsent::NoImage)?.replace('/', ".");
        self.upload(File { name, ..file }, PART_LIMIT).await
    }

    /// Uploads each long code block as a file, and returns the text with the file's name in its
    /// place. Returns `None` if nothing was sent.
    pub(crate) async fn detach_code(&self, text: &str) -> Option<String> {
        let text = self.secrets.remove(text);
        let (mut short, mut rest) = (String::new(), 0);
        for (place, file) in code::too_long(&text) {
            let name = file.name.clone();
            if let Err(error) = self.upload(file, PART_LIMIT).await {
                tracing::debug!(%error, "long code stays in its reply");
                break;
            }
            short.extend([text.get(rest..place.start)?, &format!("(Sent as the file {name}.)")]);
            rest = place.end;
        }
        (rest > 0).then_some(short + text.get(rest..)?)
    }

    /// Uploads the code that cannot be copied exactly from the post. If there is any, it returns a
    /// line that tells the reader so.
    pub(crate) async fn send_exact_code(&self, text: &str) -> Option<String> {
        const CAUTION: &str = "A copy of the code from this post would not be exact";
        let mut names = Vec::new();
        for file in code::inexact(&self.secrets.remove(text), &*self.channel) {
            names.push(file.name.clone());
            if let Err(error) = self.upload(file, PART_LIMIT).await {
                tracing::debug!(%error, "the exact code was not sent");
                return Some(format!("({CAUTION}, so type it instead.)"));
            }
        }
        (!names.is_empty()).then(|| format!("({CAUTION}. Take it from {}.)", names.join(", ")))
    }

    /// Does what [`Self::send_exact_code`] does, for a caller that must not wait for an upload.
    pub(crate) fn code_sender(&self) -> Box<dyn Fn(String) + Send + Sync> {
        let this = self.clone();
        Box::new(move |text| {
            let this = this.clone();
            tokio::spawn(async move { this.send_exact_code(&text).await });
        })
    }

    fn read(&self, typed: &str, wanted: Wanted) -> Result<File, Unsent> {
        let Found { file, path, real, is_ignored } = find(&self.spec, &self.home, typed)?;
        if store_around(&real).is_some() {
            return Err(Unsent::Credentials);
        }
        let (name, mut bytes) = (path.as_os_str().as_bytes(), Vec::new());
        file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let (hidden_paths, catalog) = (self.spec.hidden_paths(), self.selection.catalog());
        // The user may have copied one of the bot's own credentials into the workspace.
        let has_credential = catalog.config.secrets().any(|secret| text.contains(secret));
        if hidden_paths.hides_file(name, Some(&bytes)) || (is_ignored && hidden_paths.hides_any()) {
            return Err(Unsent::Hidden);
        } else if wanted == Wanted::ByAgent && (is_ignored || is_secret(name, &bytes)) {
            return Err(Unsent::Private);
        } else if has_credential || self.secrets.remove(&text) != text {
            return Err(Unsent::Secret);
        }
        Ok(File {
            name: plain_name(&path.file_name().unwrap_or_default().to_string_lossy()),
            bytes,
        })
    }

    /// Checks that the sender is still an owner, since trust can be lost during a turn.
    fn check_owner(&self) -> Result<(), Unsent> {
        let Sender { chat, id, .. } = &self.spec.session.sender;
        let now = lock(self.channel.trust()).hears(id, chat).map(|standing| standing.role());
        let is_owner = (self.spec.role(), now) == (Role::Owner, Some(Role::Owner));
        is_owner.then_some(()).ok_or(Unsent::NotAnOwner)
    }

    async fn upload(&self, file: File, limit: Duration) -> Result<(), Unsent> {
        self.check_owner()?;
        match file.bytes.len() {
            0 => return Err(Unsent::Empty),
            size if size > MAX_FILE => return Err(Unsent::Large),
            _ => {}
        }
        let Sender { chat, id: sender_id, .. } = &self.spec.session.sender;
        let outcome = timeout(limit, self.channel.upload(chat, file)).await;
        let (origin, done) = (&chat.id, matches!(outcome, Ok(Ok(()))));
        self.audit.record(Record::Action {
            action: "FILE",
            sender_id,
            origin,
            target: origin,
            done,
        });
        Ok(outcome.or(Err(Unsent::Slow))??)
    }
}
