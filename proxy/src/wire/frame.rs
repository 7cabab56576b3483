//! One frame, read in one pass and without a copy.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::exact::Text;
use super::{Exact, Id, Refusal, reads_as};

/// The deepest nesting in a frame. Parsers that recurse give up, or crash, at different depths.
const MAX_DEPTH: usize = 127;

/// A request, a notification or a reply.
pub(crate) struct Frame<'a> {
    pub(crate) line: &'a str,
    pub(crate) id: Option<Id>,
    /// `None` in a reply.
    pub(crate) method: Option<Cow<'a, str>>,
    /// `params.sessionId`.
    pub(crate) session: Option<Cow<'a, str>>,
    /// `params.update.sessionUpdate`.
    pub(crate) update: Option<Cow<'a, str>>,
    pub(crate) result: Option<&'a RawValue>,
    pub(crate) error: Option<&'a RawValue>,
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope<'a> {
    // Named only so that the commonest unread key is not checked for other spellings.
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
    #[serde(borrow, deserialize_with = "present")]
    id: Option<&'a RawValue>,
    #[serde(borrow, deserialize_with = "present")]
    method: Option<Text<'a>>,
    #[serde(borrow)]
    params: Exact<Params<'a>>,
    #[serde(borrow, deserialize_with = "present")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params<'a> {
    #[serde(borrow)]
    session_id: Option<Text<'a>>,
    #[serde(borrow)]
    update: Exact<Update<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Update<'a> {
    #[serde(borrow)]
    session_update: Option<Text<'a>>,
}

/// Keeps a `null` apart from a missing key.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

impl<'a> Frame<'a> {
    /// Reads a line that has lost its line feed.
    pub(crate) fn read(line: &'a [u8]) -> Result<Self, Unreadable> {
        let not_text = |_| Unreadable::of(&String::from_utf8_lossy(line), "it is not UTF-8");
        let text = str::from_utf8(line).map_err(not_text)?;
        Self::judge(text).map_err(|why| Unreadable::of(text, &why))
    }

    fn judge(line: &'a str) -> Result<Self, Cow<'static, str>> {
        if line.trim_ascii_end().as_bytes().contains(&b'\r') {
            return Err("it holds a carriage return, where some readers would end the line".into());
        } else if too_deep(line.as_bytes()) {
            return Err(format!("it is nested more than {MAX_DEPTH} deep").into());
        }
        let Exact(Envelope { id, method, params: Exact(params), result, error, .. }) =
            serde_json::from_str(line).map_err(|error| error.to_string())?;
        let id = id.map(|id| Id::read(id.get()).ok_or("its id is no short string or number"));
        let id = id.transpose()?;
        let answers = result.is_some() || error.is_some();
        if method.is_some() == answers || (answers && id.is_none()) {
            return Err("it needs either a method, or an id with a result or an error".into());
        } else if error.is_some() && result.is_some_and(|result| result.get() != "null") {
            return Err("it has both a result and an error".into());
        }
        Ok(Self {
            line,
            id,
            method: method.map(|text| text.0),
            session: params.session_id.map(|text| text.0),
            update: params.update.0.session_update.map(|text| text.0),
            result: result.filter(|_| error.is_none()),
            error,
        })
    }

    /// Reads more of the params than the first pass did.
    pub(crate) fn params<T: Deserialize<'a> + Default>(&self) -> Result<T, Refusal> {
        #[derive(Deserialize)]
        #[serde(bound = "T: Deserialize<'de> + Default")]
        struct Whole<T> {
            #[serde(default)]
            params: Exact<T>,
        }
        Ok(serde_json::from_str::<Whole<T>>(self.line)?.params.0)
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
            let Exact(Error { code, message }) = serde_json::from_str(error.get())?;
            return Err(Refusal { code, message });
        }
        Ok(serde_json::from_str::<Exact<T>>(self.result.map_or("null", RawValue::get))?.0)
    }

    /// This frame with its params or its result changed, and its other members as they were.
    pub(crate) fn edit(
        &self,
        change: impl FnOnce(&mut Map<String, Value>) -> Result<(), Refusal>,
    ) -> Result<String, Refusal> {
        let name = if self.method.is_some() { "params" } else { "result" };
        let mut members: BTreeMap<String, &RawValue> = serde_json::from_str(self.line)?;
        let old = members.get(name).map_or("null", |old| old.get());
        let mut object = serde_json::from_str::<Option<_>>(old)?.unwrap_or_default();
        change(&mut object)?;
        let new = to_raw_value(&object)?;
        members.insert(name.into(), &new);
        Ok(serde_json::to_string(&members)?)
    }
}

fn too_deep(line: &[u8]) -> bool {
    if line.len() <= 2 * MAX_DEPTH
        || memchr::memchr2_iter(b'[', b'{', line).nth(MAX_DEPTH).is_none()
    {
        return false;
    }
    let (mut bytes, mut depth, mut quoted) = (line.iter(), 0_usize, false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'[' | b'{' if depth == MAX_DEPTH => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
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
        while let Some((Text(key), value)) = map.next_entry::<_, &RawValue>()? {
            self.calls |= reads_as(&key, "method");
            self.answers |= reads_as(&key, "result") || reads_as(&key, "error");
            if key == "id" || (self.id.is_none() && reads_as(&key, "id")) {
                self.id = Some(Id::read(value.get()).unwrap_or_else(Id::null));
            }
        }
        Ok(self)
    }
}
