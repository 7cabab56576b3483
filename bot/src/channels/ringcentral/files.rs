//! Downloads, uploads, and the post that a reply in a thread answers.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::header::LOCATION;
use reqwest::{Method, Response, StatusCode, Url};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::posts::{Author, POST, Posted};
use super::priority::Priority;
use super::rate::{Group, retry_after};
use super::rest::RETRIES;
use super::{Error, Rest};
use crate::channels::{Attachment, Enclosed, File, Parent};
use crate::journal::Cause;
use crate::lock;

/// Besides the configured server, only these servers are sent the bearer token.
const FILE_SERVERS: [&str; 2] = ["dl.mvp.ringcentral.com", "media.ringcentral.com"];
const MAX_REDIRECTS: usize = 5;
/// RingCentral's penalty for a 429 lasts this long.
const MAX_WAIT: Duration = Duration::from_secs(60);

struct Download {
    author: Arc<Author>,
    name: String,
    address: Option<Url>,
}

struct Root {
    author: Arc<Author>,
    chat: String,
    id: String,
    quotable: Quotable,
    priority: Priority,
}

/// Whose post may be quoted.
pub(super) enum Quotable {
    Anyones,
    /// What this sender caused the bot to post, or someone who is trusted more did. Their own post
    /// counts too, if they were admitted when they wrote it.
    To {
        sender: Cause,
        was_admitted: bool,
    },
}

pub(super) fn enclosed(
    author: &Arc<Author>,
    post: &Posted,
    quotable: Quotable,
    priority: Priority,
) -> Enclosed {
    let (files, others): (Vec<_>, Vec<_>) =
        post.attachments.iter().flatten().partition(|it| it["type"] == "File");
    let download = |file: &Value| -> Box<dyn Attachment> {
        Box::new(Download {
            author: Arc::clone(author),
            name: file["name"].as_str().unwrap_or("file").into(),
            address: file["contentUri"].as_str().and_then(|uri| uri.parse().ok()),
        })
    };
    let root = |id: &str| -> Box<dyn Parent> {
        let (author, chat) = (Arc::clone(author), post.group_id.clone());
        Box::new(Root { author, chat, id: id.into(), quotable, priority })
    };
    Enclosed {
        files: files.into_iter().map(download).collect(),
        has_others: !others.is_empty(),
        parent: post.parent().map(root),
    }
}

fn gets_bearer(address: &Url, server: &Url) -> bool {
    let is_file_server = |name| address.origin().ascii_serialization() == format!("https://{name}");
    let is_ringcentral = server.domain().is_some_and(|name| name.ends_with(".ringcentral.com"));
    address.origin() == server.origin()
        || (is_ringcentral && FILE_SERVERS.into_iter().any(is_file_server))
}

fn failed(error: reqwest::Error) -> io::Error {
    io::Error::other(Error::from(error))
}

impl Download {
    /// RingCentral keeps its files in a public store, to which it may redirect.
    async fn request(&self) -> io::Result<Response> {
        let rest = &self.author.rest;
        let address = self.address.clone().filter(|it| gets_bearer(it, &rest.server));
        let mut address =
            address.ok_or_else(|| io::Error::other("it is on no file host of RingCentral's"))?;
        let mut bearer = Some(rest.bearer(None).await.map_err(io::Error::other)?);
        let (mut redirects, mut waits) = (0..MAX_REDIRECTS, 0..RETRIES);
        loop {
            let mut request = rest.http.get(address.clone());
            if let Some(bearer) = &bearer {
                request = request.bearer_auth(bearer.expose_secret());
            }
            let response = request.send().await.map_err(failed)?;
            let (status, headers) = (response.status(), response.headers());
            let next = headers.get(LOCATION).and_then(|it| address.join(it.to_str().ok()?).ok());
            if status.is_success() {
                return Ok(response);
            } else if status == StatusCode::TOO_MANY_REQUESTS && waits.next().is_some() {
                tokio::time::sleep(retry_after(headers).unwrap_or(MAX_WAIT).min(MAX_WAIT)).await;
            } else if let Some(next) = next.filter(|_| status.is_redirection()) {
                // A store that redirects back gets no token, or it could make any call as the bot.
                bearer = bearer.filter(|_| gets_bearer(&next, &rest.server));
                if redirects.next().is_none() {
                    return Err(io::Error::other(format!(
                        "it redirects over {MAX_REDIRECTS} times"
                    )));
                } else if bearer.is_none() && !ringclaw_proxy::is_public_store(&next).await {
                    return Err(io::Error::other("it redirects to no public https address"));
                }
                address = next;
            } else {
                return Err(io::Error::other(format!("RingCentral answered {status}")));
            }
        }
    }
}

impl Attachment for Download {
    fn name(&self) -> &str {
        &self.name
    }

    fn fetch(&self, most: usize) -> BoxFuture<'_, io::Result<Vec<u8>>> {
        Box::pin(async move {
            let mut response = self.request().await?;
            let mut bytes = Vec::new();
            while bytes.len() <= most
                && let Some(chunk) = response.chunk().await.map_err(failed)?
            {
                bytes.extend_from_slice(&chunk);
            }
            Ok(bytes)
        })
    }
}

impl Parent for Root {
    fn id(&self) -> &str {
        &self.id
    }

    fn quote(&self) -> BoxFuture<'_, io::Result<String>> {
        Box::pin(self.priority.over(async {
            let rest = &self.author.rest;
            let call = rest.call(Method::GET, Group::Light, POST, &[&self.chat, &self.id]);
            let post: Posted = rest.once(&call).await.map_err(io::Error::other)?;
            let is_by = |id: &String| post.creator_id.as_ref() == Some(id);
            let is_quotable = match &self.quotable {
                Quotable::Anyones => true,
                Quotable::To { sender, .. } if is_by(&self.author.id) => {
                    let journal = lock(&self.author.journal);
                    journal.ledger().cause_of(&self.id).is_some_and(|it| it.is_quotable_to(sender))
                }
                Quotable::To { sender, was_admitted } => {
                    *was_admitted && sender.person.as_ref().is_some_and(is_by)
                }
            };
            if !is_quotable {
                return Err(io::Error::other(
                    "the bot cannot tell that the words in it are yours. Paste what matters, or \
                     have the operator set ringcentral.quote_others",
                ));
            }
            Ok(post.text.unwrap_or_default())
        }))
    }
}

impl Rest {
    /// Uploads a file. An upload makes a post by itself, so it is not retried when its outcome is
    /// unknown.
    pub(super) async fn upload(&self, chat: &str, file: File) -> Result<(), Error> {
        let other = if file.text().is_some() { "text/plain" } else { "application/octet-stream" };
        let media = file.image_type().unwrap_or(other);
        let call = self.call(Method::POST, Group::Heavy, "team-messaging/v1/files", &[]);
        let call = call.query("groupId", chat).query("name", &file.name).file(media, file.bytes);
        self.once(&call).await.map(|_: Value| ())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bearer_goes_to_the_server_and_its_own_file_servers_only() {
        let gets = |to: &str, by: &str| gets_bearer(&to.parse().unwrap(), &by.parse().unwrap());
        let real = "https://platform.ringcentral.com";
        assert!(gets("https://dl.mvp.ringcentral.com/file/1", real));
        assert!(gets("https://platform.ringcentral.com/file/1", real));
        assert!(!gets("https://dl.mvp.ringcentral.com/file/1", "https://chat.example.test"));
        for other in [
            "http://dl.mvp.ringcentral.com/file/1",
            "https://dl.mvp.ringcentral.com:8443/file/1",
            "https://dl.mvp.ringcentral.com.example.test/",
            "https://dl.mvp.ringcentral.com@example.test/",
        ] {
            assert!(!gets(other, real), "{other}");
        }
    }
}
