//! What comes with a message besides its text, and a file that goes back.

use std::io;

use futures_util::future::BoxFuture;

/// A message's attachments and parent post. They are fetched only when its turn begins.
#[derive(Default)]
pub(crate) struct Enclosed {
    pub(crate) files: Vec<Box<dyn Attachment>>,
    /// Whether the message came with a card, a note or the like, which no agent gets.
    pub(crate) has_others: bool,
    /// The post that it answers, in a thread.
    pub(crate) parent: Option<Box<dyn Parent>>,
}

pub(crate) trait Attachment: Send + Sync {
    /// The name that the sender gave, which is not to be trusted.
    fn name(&self) -> &str;

    /// Downloads the file. It may stop as soon as it has more than `most` bytes.
    fn fetch(&self, most: usize) -> BoxFuture<'_, io::Result<Vec<u8>>>;
}

pub(crate) trait Parent: Send + Sync {
    fn id(&self) -> &str;

    /// Returns the post's text, or why the agent may not have it.
    fn quote(&self) -> BoxFuture<'_, io::Result<String>>;
}

pub(crate) struct File {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

impl Enclosed {
    pub(crate) fn has_attachments(&self) -> bool {
        self.has_others || !self.files.is_empty()
    }
}

impl File {
    /// The media type of an image that models take. Only the bytes count, since a name can lie.
    pub(crate) fn image_type(&self) -> Option<&'static str> {
        match self.bytes.as_slice() {
            [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
            [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
            _ => None,
        }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        str::from_utf8(&self.bytes).ok().filter(|text| !text.contains('\0'))
    }
}

impl Attachment for File {
    fn name(&self) -> &str {
        &self.name
    }

    fn fetch(&self, _: usize) -> BoxFuture<'_, io::Result<Vec<u8>>> {
        Box::pin(async { Ok(self.bytes.clone()) })
    }
}
