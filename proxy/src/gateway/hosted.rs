//! Whether a model call asks for words only. A provider will also search, fetch, run code, call an
//! MCP server and read what the account has stored, all beyond the sandbox's reach. It adds ways
//! to do so all the time, so these lists say what is known to be harmless.
//!
//! One set of rules serves every API, since routers accept one's fields in another's call. Names
//! are listed as [`fold`] leaves them.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Bounds the memory that a parsed body takes.
const MAX_VALUES: usize = 1_000_000;

/// Fields of a call that hold messages or tools.
const CONTENT: &str =
    "contents input instructions messages system systeminstruction toolchoice toolconfig tools";
/// Fields of a call that only tune the answer.
const SETTINGS: &str = "anthropicbeta anthropicversion cachecontrol chattemplatekwargs \
    clientmetadata contextmanagement fallbackcredittoken \
    diagnostics enablethinking frequencypenalty generationconfig include inferencegeo logitbias logprobs \
    maxcompletiontokens maxoutputtokens maxtokens metadata n outputconfig outputformat \
    paralleltoolcalls presencepenalty preservethinking promptcachekey promptcacheoptions \
    promptcacheretention reasoning reasoningeffort repetitionpenalty responseformat safeguards safetyidentifier \
    safetysettings seed servicetier speed stop stopsequences store stream streamoptions \
    temperature text thinking thinkingbudget topk toplogprobs topp truncation usage \
    user verbosity vlhighresolutionimages";
/// Fields of a tool that the agent runs itself.
const TOOL_FIELDS: &str = "cachecontrol custom deferloading description eagerinputstreaming \
    execution format function functiondeclarations inputexamples inputschema name outputschema \
    parameters strict tools type";
/// Types of such tools, of their calls and results, and of content that is in the call itself.
const TYPES: &str = "additional_tools allowed_tools any apply_patch auto base64 compaction \
    compaction_trigger content custom custom_tool_call custom_tool_call_output direct document \
    ephemeral fallback file function function_call function_call_output image image_url input_audio \
    input_file input_image input_text local_shell local_shell_call message namespace none \
    output_text reasoning reasoning_text redacted_thinking refusal summary_text text thinking tool \
    tool_addition tool_reference tool_removal tool_result tool_search_call tool_search_output \
    tool_use agent_message context_compaction encrypted_content reasoning.encrypted \
    reasoning.summary reasoning.text";
/// Anthropic's tools that the agent runs, each followed by a date.
const DATED_TYPES: &str = "bash memory text_editor";
/// Schemas and arguments, in which any name can occur and means nothing to the provider.
const DATA: &str = "args arguments format inputexamples inputschema outputschema parameters \
    parametersjsonschema response responsejsonschema";
/// Parts of the names of models that search by themselves.
const SEARCHING: &str = "search :online sonar compound";

/// The error completes "a guest's model call may not …".
type Verdict = Result<(), String>;

pub(super) fn check(path: &str, body: &[u8]) -> Verdict {
    // Google's and Bedrock's paths name the model.
    model(path)?;
    let unclear = |error| format!("be unclear JSON: {error}");
    let mut parser = serde_json::Deserializer::from_slice(body);
    Unambiguous(&Cell::new(0)).deserialize(&mut parser).map_err(unclear)?;
    call(&serde_json::from_slice(body).map_err(unclear)?)
}

fn call(body: &Value) -> Verdict {
    let fields = body.as_object().ok_or("be anything but a JSON object")?;
    fields.iter().try_for_each(|(name, value)| match fold(name)?.as_str() {
        _ if value.is_null() => Ok(()),
        "model" => model(value.as_str().ok_or("name its model with anything but a string")?),
        "generatecontentrequest" => call(value),
        // Each fallback names another model, and settings for it.
        "fallbacks" => match value {
            Value::Array(others) => others.iter().try_for_each(call),
            _ => require(value == "default", || format!("give {name:?} a value of that kind")),
        },
        known if listed(CONTENT, known) => field(fields, name, value),
        known if listed(SETTINGS, known) => Ok(()),
        _ => Err(format!("set {name:?}")),
    })
}

fn model(name: &str) -> Verdict {
    let name = name.to_lowercase();
    let searches = SEARCHING.split(' ').any(|part| name.contains(part));
    require(!searches, || "use a model that searches the web".into())
}

fn content(value: &Value) -> Verdict {
    match value {
        Value::Array(items) => items.iter().try_for_each(content),
        Value::Object(fields) => {
            fields.iter().try_for_each(|(name, value)| field(fields, name, value))
        }
        _ => Ok(()),
    }
}

fn field(parent: &Map<String, Value>, name: &str, value: &Value) -> Verdict {
    let says = |name, text| parent.get(name).and_then(Value::as_str) == Some(text);
    match (fold(name)?.as_str(), value) {
        (_, Value::Null) => Ok(()),
        ("type", Value::String(kind)) if kind == "tool_definition" => {
            let mut held = parent.iter().filter(|(key, _)| *key != name && *key != "cache_control");
            held.try_for_each(|(_, tool)| tool_fields(tool))
        }
        ("type", Value::String(kind)) => {
            let known = listed(TYPES, kind)
                || kind == "tool_search" && says("execution", "client")
                || kind.rsplit_once("_20").is_some_and(|(tool, _)| listed(DATED_TYPES, tool));
            require(known, || format!("use {kind:?}, which the provider may run or fetch"))
        }
        ("tools", Value::Array(tools)) => tools.iter().try_for_each(tool),
        ("type" | "tools", _) => Err(format!("give {name:?} a value of that kind")),
        ("input", _) if says("type", "tool_use") => Ok(()),
        // OpenAI takes an item with nothing but an id for one that it has stored.
        ("input", Value::Array(items)) if items.iter().any(is_reference) => {
            Err("refer to a stored item".into())
        }
        (data, _) if listed(DATA, data) => Ok(()),
        ("fileid" | "fileids", _) => Err("refer to a stored file".into()),
        (link, _) if link.ends_with("url") || link.ends_with("uri") || link == "filedata" => {
            let url = value.get("url").unwrap_or(value).as_str();
            require(url.is_some_and(|url| url.starts_with("data:")), || {
                format!("have the provider fetch {name:?}")
            })?;
            content(value)
        }
        _ => content(value),
    }
}

fn tool(tool: &Value) -> Verdict {
    content(tool)?;
    tool_fields(tool)
}

fn tool_fields(tool: &Value) -> Verdict {
    let fields = tool.as_object().ok_or("list a tool that is not an object")?;
    fields.keys().try_for_each(|name| {
        require(listed(TOOL_FIELDS, &fold(name)?), || format!("use a tool with {name:?}"))
    })
}

fn is_reference(item: &Value) -> bool {
    ["type", "role"].iter().all(|name| !item.get(name).is_some_and(Value::is_string))
}

/// Google reads `file_uri` as `fileUri`, and some parsers ignore case, in Unicode too.
fn fold(name: &str) -> Result<String, String> {
    require(name.bytes().all(|byte| byte.is_ascii_graphic()), || format!("set {name:?}"))?;
    Ok(name.to_ascii_lowercase().replace(['_', '-'], ""))
}

fn listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known == name)
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

/// Reads JSON only to count its values and refuse a repeated key, of which parsers keep either.
#[derive(Clone, Copy)]
struct Unambiguous<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Unambiguous<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.0.replace(self.0.get() + 1) == MAX_VALUES {
            return Err(Error::custom(format_args!("more than {MAX_VALUES} values")));
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($value:ty)?))*) => {$(
        fn $method<E>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Unambiguous<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = map.next_key::<String>()? {
            // `Value` would read a string under serde_json's private key as JSON.
            if key.starts_with("$serde_json::") || !seen.insert(key) {
                return Err(Error::custom("a repeated or reserved key"));
            }
            map.next_value_seed(self)?;
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<(), S::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    accept!(visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));
}
