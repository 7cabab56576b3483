//! One frame, read in one pass and without a copy.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::exact::Text;
use super::scan::{Flaw, Scanner};
use super::{Exact, Id, Refusal, reads_as};

/// The most members and list items in a frame that we look further into. As a tree, each can take
/// a hundred times its bytes.
const MAX_ITEMS: usize = 100_000;

/// A request, a notification or a reply.
#[derive(Default)]
pub(crate) struct Frame<'a> {
    pub(crate) line: &'a str,
    pub(crate) id: Option<Id>,
    /// `None` in a reply.
    pub(crate) method: Option<Cow<'a, str>>,
    /// `params.sessionId`.
    pub(crate) session: Option<Cow<'a, str>>,
    /// `params.update.sessionUpdate`.
    pub(crate) update: Option<Cow<'a, str>>,
    /// As JSON, like `error`. A reply has one of the two.
    pub(crate) result: Option<&'a str>,
    pub(crate) error: Option<&'a str>,
    items: usize,
}

/// A line that is not passed on.
#[derive(Debug)]
pub(crate) enum Unreadable {
    /// No JSON-RPC message at all.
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
        let not_text = |_| Unreadable::of(&String::from_utf8_lossy(line), "it is not UTF-8");
        let text = str::from_utf8(line).map_err(not_text)?;
        Self::judge(text).map_err(|why| Unreadable::of(text, &why))
    }

    fn judge(line: &'a str) -> Result<Self, Cow<'static, str>> {
        let (mut frame, mut id) = (Self { line, ..Self::default() }, None);
        let names = ["jsonrpc", "method", "params", "id", "result", "error"];
        let member = |value: &mut Scanner<'a>, name| {
            match name {
                "method" => frame.method = Some(value.text()?),
                "params" => frame.scan_params(value)?,
                "id" => id = Some(value.raw()?),
                "result" => frame.result = Some(value.raw()?),
                "error" => frame.error = Some(value.raw()?).filter(|&error| error != "null"),
                _ => value.skip()?,
            }
            Ok(())
        };
        frame.items = Scanner::whole(line, |line| line.members(names, member))
            .map_err(|flaw| flaw.to_string())?;

        let id = id.map(|id| Id::read(id).ok_or("its id is no short string or number"));
        frame.id = id.transpose()?;
        let answers = frame.result.is_some() || frame.error.is_some();
        if frame.method.is_some() == answers || (answers && frame.id.is_none()) {
            return Err("it needs either a method, or an id with a result or an error".into());
        } else if frame.error.is_some() && frame.result.take().is_some_and(|json| json != "null") {
            return Err("it has both a result and an error".into());
        }
        Ok(frame)
    }

    fn scan_params(&mut self, params: &mut Scanner<'a>) -> Result<(), Flaw> {
        params.members(["sessionId", "update"], |value, name| match name {
            "sessionId" => value.text_or_null().map(|id| self.session = id),
            _ => value.members(["sessionUpdate"], |kind, _| {
                kind.text_or_null().map(|kind| self.update = kind)
            }),
        })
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

    /// The same for a change that cannot fail. An error has nothing to change, and stays as it is.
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
    fn of(line: &str, why: &str) -> Self {
        if let Err(error) = serde_json::from_str::<IgnoredAny>(line) {
            return Self::Noise(Refusal::not_json(format!("not JSON: {error}")));
        }
        let refusal = |why| Refusal::invalid(format!("ringclaw-proxy refused a message: {why}"));
        if line.trim_ascii_start().starts_with('[') {
            return Self::Request(Id::null(), refusal("ACP v1 has no batches; send one a line"));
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
