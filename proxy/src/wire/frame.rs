//! One frame, read in one pass and without a copy.

use std::{borrow::Cow, collections::BTreeMap, fmt, ops::Deref};

use ringclaw_scan::{Members, reads_as};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::exact::Text;
use super::{Exact, Id, Refusal};

/// The most members and list items in a frame that we look further into. As a tree, each can take
/// a hundred times its bytes.
const MAX_ITEMS: usize = 100_000;

/// A request, a notification or a reply. A reply has no `method`, and one of `result` and `error`.
#[derive(Default)]
pub(crate) struct Frame<'a> {
    members: Members<'a>,
    pub(crate) id: Option<Id>,
}

impl<'a> Deref for Frame<'a> {
    type Target = Members<'a>;

    #[inline(always)]
    fn deref(&self) -> &Members<'a> {
        &self.members
    }
}

/// A line that is not passed on.
#[derive(Debug)]
pub(crate) enum Unreadable {
    /// It is no JSON-RPC message at all.
    Noise(Refusal),
    /// Its sender waits for an answer under this id.
    Request(Id, Refusal),
    Notification(Refusal),
    /// The other side waits for an answer under this id.
    Reply(Id, Refusal),
}

impl<'a> Frame<'a> {
    /// Reads a line that has lost its line feed.
    pub(crate) fn read(line: &'a [u8]) -> Result<Self, Unreadable> {
        let mut frame = Self::default();
        frame.read_in_place(line).map(|()| frame)
    }

    /// [`Self::read`] without a move, for the hot path. After an error, it holds nothing of use.
    #[inline(always)]
    pub(crate) fn read_in_place(&mut self, line: &'a [u8]) -> Result<(), Unreadable> {
        let refused = |why: &dyn fmt::Display| Unreadable::of(&String::from_utf8_lossy(line), why);
        self.members.read(line).map_err(|flaw| refused(&flaw))?;
        let Members { id_as_written: id, method, result, error, .. } = &mut self.members;
        let answers = result.is_some() || error.is_some();
        self.id = None;
        if let Some(id) = id {
            let unusable = || refused(&"its id is no short string or number");
            self.id = Some(Id::read(id).ok_or_else(unusable)?);
        }
        if method.is_some() == answers || (answers && id.is_none()) {
            return Err(refused(&"it needs either a method, or an id with a result or an error"));
        } else if error.is_some() && result.take().is_some_and(|json| json != "null") {
            return Err(refused(&"it has both a result and an error"));
        }
        Ok(())
    }

    /// Reads a part of the frame again.
    fn reread<T: Deserialize<'a>>(&self, json: &'a str) -> Result<T, Refusal> {
        if self.items > MAX_ITEMS {
            let why =
                format!("ringclaw-proxy reads no message of over {MAX_ITEMS} values: send less");
            return Err(Refusal::params(why));
        }
        Ok(serde_json::from_str(json)?)
    }

    /// Reads more of the params than the first pass did.
    pub(crate) fn params<T: Deserialize<'a> + Default>(&self) -> Result<T, Refusal> {
        #[derive(Deserialize)]
        #[serde(bound = "T: Deserialize<'de> + Default")]
        struct Whole<T> {
            #[serde(default)]
            params: Exact<T>,
        }
        Ok(self.reread::<Whole<T>>(self.line)?.params.0)
    }

    /// The result of a reply, or its error.
    pub(crate) fn outcome<T: Deserialize<'a> + Default>(&self) -> Result<T, Refusal> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Error {
            code: i32,
            message: String,
        }
        if let Some(error) = self.error {
            let Exact(Error { code, message }) = self.reread(error)?;
            return Err(Refusal { code, message });
        }
        Ok(self.reread::<Exact<T>>(self.result.unwrap_or("null"))?.0)
    }

    /// This frame with its params or its result changed, and its other members as they were.
    pub(crate) fn edit(
        &self,
        change: impl FnOnce(&mut Map<String, Value>) -> Result<(), Refusal>,
    ) -> Result<String, Refusal> {
        let name = if self.method.is_some() { "params" } else { "result" };
        let mut members: BTreeMap<String, &RawValue> = self.reread(self.line)?;
        let old = members.get(name).map_or("null", |old| old.get());
        let mut object = serde_json::from_str::<Option<_>>(old)?.unwrap_or_default();
        change(&mut object)?;
        let new = to_raw_value(&object)?;
        members.insert(name.into(), &new);
        Ok(serde_json::to_string(&members)?)
    }

    /// Does what [`Self::edit`] does, for a change that cannot fail. An error reply stays as it is.
    pub(crate) fn edit_unless_error(
        &self,
        change: impl FnOnce(&mut Map<String, Value>),
    ) -> Result<Cow<'a, str>, Refusal> {
        if self.error.is_some() {
            return Ok(self.line.into());
        }
        let edited = self.edit(|members| {
            change(members);
            Ok(())
        });
        edited.map(Into::into)
    }
}

impl Unreadable {
    /// Works out who is left waiting by a line that was refused.
    #[cold]
    fn of(line: &str, why: &dyn fmt::Display) -> Self {
        if let Err(error) = serde_json::from_str::<IgnoredAny>(line) {
            return Self::Noise(Refusal::not_json(format!("not JSON: {error}")));
        }
        let refusal = |why: &dyn fmt::Display| {
            Refusal::invalid(format!("ringclaw-proxy refused a message: {why}"))
        };
        if line.trim_ascii_start().starts_with('[') {
            return Self::Request(Id::null(), refusal(&"ACP v1 has no batches; send one a line"));
        }
        let outline = serde_json::Deserializer::from_str(line).deserialize_map(Outline::default());
        match outline.unwrap_or_default() {
            Outline { calls: true, id: Some(id), .. } => Self::Request(id, refusal(why)),
            Outline { calls: true, id: None, .. } => Self::Notification(refusal(why)),
            Outline { answers: true, id: Some(id), .. } => Self::Reply(id, refusal(why)),
            _ => Self::Noise(refusal(why)),
        }
    }
}

/// What a refused object meant to be, read as loosely as any parser would.
#[derive(Default)]
struct Outline {
    id: Option<Id>,
    calls: bool,
    answers: bool,
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(Text(key)) = map.next_key()? {
            self.calls |= reads_as(&key, "method");
            self.answers |= reads_as(&key, "result") || reads_as(&key, "error");
            if key == "id" || (self.id.is_none() && reads_as(&key, "id")) {
                self.id =
                    Some(Id::read(map.next_value::<&RawValue>()?.get()).unwrap_or_else(Id::null));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}
