//! What an agent asks of a person: permission for a tool call, or the answers to a form.

use std::fmt;

use ringclaw_proxy::Ask;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::frame::read;

/// The largest input or form that is read, in bytes.
const MAX_READ: usize = 256 << 10;
/// Members of a tool's input that do not change what it does.
const REMARKS: [&str; 4] = ["description", "timeout", "run_in_background", "planFilePath"];

pub(crate) enum Request {
    Call(Call),
    /// A form has no questions if chat cannot fill in its kind of fields.
    Form(Vec<Question>),
}

pub(crate) struct Call {
    /// The lowest level at which the sender is asked.
    pub(crate) level: Ask,
    /// Whether it does more than read, in a mode that is meant to change nothing. The sender is then
    /// asked at every level.
    pub(crate) exceeds_mode: bool,
    pub(crate) kind: String,
    /// The command, path or plan. `None` if it is too large to read.
    pub(crate) detail: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Question {
    pub(crate) key: String,
    pub(crate) text: String,
    /// JSON Schema's `type`.
    pub(crate) kind: String,
    /// Each value, and how it is shown.
    pub(crate) options: Vec<(Value, String)>,
    /// The field that takes an answer which is none of the options.
    pub(crate) other: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params<'a> {
    #[serde(borrow)]
    tool_call: ToolCall<'a>,
    message: String,
    requested_schema: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ToolCall<'a> {
    tool_call_id: String,
    kind: Option<String>,
    name: Option<String>,
    title: Option<String>,
    #[serde(borrow)]
    raw_input: Option<&'a RawValue>,
    locations: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
}

/// What the proxy adds to a request. It is read apart, so that no flaw elsewhere can hide it.
#[derive(Default, Deserialize)]
struct Marked {
    #[serde(rename = "_meta")]
    meta: Meta,
}

#[derive(Default, Deserialize)]
struct Meta {
    ringclaw: Mark,
}

#[derive(Default, Deserialize)]
struct Mark {
    restricted: bool,
}

#[derive(Default, Deserialize)]
struct Schema {
    properties: Fields,
}

/// A form's fields in the agent's order, which a map would lose.
#[derive(Default)]
struct Fields(Vec<(String, Value)>);

impl Request {
    pub(super) fn call(params: Option<&RawValue>) -> Self {
        let call = read::<Params<'_>>(params).tool_call;
        let input: Option<Map<String, Value>> = read(small(call.raw_input));
        let has = |key| input.as_ref().is_some_and(|input| input.contains_key(key));
        let name = call.name.as_deref().or(call.tool_call_id.split("__").next());
        let kind = match call.kind.as_deref() {
            // An agent may label a shell line by what it seems to do, and it is still a command.
            None | Some("read" | "search") if has("command") => "execute",
            None if has("plan") => "switch_mode",
            kind => kind.unwrap_or_default(),
        };
        let level = match Ask::needed_for(kind, name.unwrap_or_default()) {
            Ask::Always if kind == "execute" || (has("command") && kind != "edit") => Ask::Commands,
            level => level,
        };
        let exceeds_mode = read::<Marked>(params).meta.ringclaw.restricted
            && (level != Ask::Always || kind == "edit");
        let kind = kind.to_owned();
        let list = |part, pointer| {
            let items: Vec<Value> = read(small(part));
            Vec::from_iter(items.iter().filter_map(|item| item.pointer(pointer).map(plain)))
        };
        let (paths, title) = (list(call.locations, "/path"), call.title.unwrap_or_default());
        let lines = match input.filter(|input| !input.is_empty()) {
            _ if ["read", "edit"].contains(&&*kind) && !paths.is_empty() => paths,
            Some(input) => describe(input, title, kind == "execute" || level == Ask::Plans),
            None if call.raw_input.is_some() && small(call.raw_input).is_none() => Vec::new(),
            None => [vec![title], paths, list(call.content, "/content/text")].concat(),
        };
        let detail = Some(lines.join("\n")).filter(|detail| !detail.trim().is_empty());
        Self::Call(Call { level, exceeds_mode, kind, detail })
    }

    pub(super) fn form(params: Option<&RawValue>) -> Self {
        let Params { message, requested_schema, .. } = read(params);
        let mut questions: Vec<Question> = Vec::new();
        for (key, field) in read::<Schema>(small(requested_schema)).properties.0 {
            match questions.last_mut() {
                Some(last) if key.strip_suffix("_custom") == Some(&last.key) => {
                    last.other = Some(key);
                }
                last => {
                    let lead = last.is_none().then_some(&*message);
                    let word = |key| field.get(key).and_then(Value::as_str);
                    let own = word("description").or(word("title"));
                    let text = Vec::from_iter(
                        lead.into_iter().chain(own.or(Some(&key))).filter(|it| !it.is_empty()),
                    );
                    let (text, kind) = (text.join("\n"), word("type").unwrap_or_default().into());
                    let options = options(&field);
                    questions.push(Question { key, text, kind, options, other: None });
                }
            }
        }
        Self::Form(questions)
    }
}

/// Describes a tool's whole input. A command or a plan is shown alone, and other input with the
/// call's title.
fn describe(mut input: Map<String, Value>, title: String, may_lead: bool) -> Vec<String> {
    let lead = may_lead.then(|| input.remove("command").or_else(|| input.remove("plan"))).flatten();
    input.retain(|key, _| lead.is_none() || !REMARKS.contains(&&*key.to_string()));
    let rest = input.iter().map(|(key, value)| format!("{key}: {}", plain(value)));
    [lead.as_ref().map_or(title, plain)].into_iter().chain(rest).collect()
}

fn options(field: &Value) -> Vec<(Value, String)> {
    if field["type"] == "boolean" {
        return vec![(true.into(), "Yes".into()), (false.into(), "No".into())];
    }
    let field = field.get("items").unwrap_or(field);
    let listed = ["oneOf", "anyOf", "enum"].iter().find_map(|key| field[key].as_array());
    let option = |option: &Value| {
        let value = option.get("const").unwrap_or(option);
        let title = plain(option.get("title").unwrap_or(value));
        let more = option["description"].as_str().map(|more| format!(": {more}"));
        (value.clone(), title + &more.unwrap_or_default())
    };
    listed.into_iter().flatten().map(option).collect()
}

fn small(part: Option<&RawValue>) -> Option<&RawValue> {
    part.filter(|part| part.get().len() <= MAX_READ)
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}
