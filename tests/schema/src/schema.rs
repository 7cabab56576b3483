//! ACP's v1 schema, as JSON Schema. The crate's own parsers would forgive too much: they skip a
//! bad item of a list, put a default in the place of a bad value, and ignore a misspelt field.

use std::collections::{BTreeSet, HashMap};

use agent_client_protocol_schema::v1;
use boon::{Compiler, ErrorKind, SchemaIndex, Schemas, ValidationError};
use serde_json::{Value, json};

/// ACP has dropped this method, and the `models` of a set-up's reply that offer it. The bot uses
/// it only with an agent that still does, such as the probe agent.
const RETIRED: &str = "session/set_model";

const CLOSED: &str = "unevaluatedProperties";
const UNKNOWN: &str = "no such field";

/// Each thing that is wrong with a frame.
pub type Flaws = BTreeSet<String>;

pub struct Schema {
    compiled: Schemas,
    /// By method and the last word of the type's name, such as `Request`.
    bodies: HashMap<(String, &'static str), SchemaIndex>,
    id: SchemaIndex,
    error: SchemaIndex,
}

impl Schema {
    pub fn v1() -> Self {
        type Calls = (v1::ClientRequest, v1::AgentRequest);
        type Answers = (v1::AgentResponse, v1::ClientResponse, v1::Error, v1::RequestId);
        type Notices =
            (v1::ClientNotification, v1::AgentNotification, v1::CancelRequestNotification);
        let mut whole = schemars::schema_for!((Calls, Answers, Notices)).to_value();
        close_fields(&mut whole);
        for set_up in ["New", "Load", "Resume"] {
            whole["$defs"][format!("{set_up}SessionResponse")]["properties"]["models"] = json!({});
        }

        let (mut compiler, mut compiled) = (Compiler::new(), Schemas::new());
        compiler.add_resource("urn:acp", whole.clone()).expect("a schema");
        let mut compile = |name: &str| {
            let url = format!("urn:{name}");
            let closed = json!({"$ref": format!("urn:acp#/$defs/{name}"), CLOSED: false});
            compiler.add_resource(&url, closed).expect("a schema");
            compiler.compile(&url, &mut compiled).expect("a type")
        };
        let mut bodies = HashMap::new();
        for (name, definition) in whole["$defs"].as_object().expect("types") {
            let kind =
                ["Request", "Response", "Notification"].into_iter().find(|it| name.ends_with(it));
            if let Some((method, kind)) = definition["x-method"].as_str().zip(kind) {
                bodies.insert((method.into(), kind), compile(name));
            }
        }
        let (id, error) = (compile("RequestId"), compile("Error"));
        Self { compiled, bodies, id, error }
    }

    /// `asked` is the method of the request that has this frame's id, if there is one.
    pub fn flaws(&self, frame: &Value, asked: Option<&str>) -> Flaws {
        let mut flaws = Flaws::new();
        if frame["jsonrpc"] != json!("2.0") {
            flaws.insert("jsonrpc: not \"2.0\"".into());
        }
        if frame.get("id").is_some() {
            self.check(frame, "id", self.id, &mut flaws);
        }
        let has = |member| frame.get(member).is_some();
        let (method, kind, member) =
            match (frame["method"].as_str(), has("id"), has("result"), has("error")) {
                (Some(method), true, false, false) => (method, "Request", "params"),
                (Some(method), false, false, false) => (method, "Notification", "params"),
                (None, true, true, false) => (asked.unwrap_or("no request"), "Response", "result"),
                (None, true, false, true) => {
                    self.check(frame, "error", self.error, &mut flaws);
                    return flaws;
                }
                _ => {
                    flaws.insert("no request, notification or response".into());
                    return flaws;
                }
            };
        match self.bodies.get(&(method.into(), kind)) {
            Some(&body) => self.check(frame, member, body, &mut flaws),
            None if method.starts_with('_') || method == RETIRED => {}
            None => _ = flaws.insert(format!("ACP has no {kind} for {method}")),
        }
        flaws
    }

    fn check(&self, frame: &Value, member: &str, against: SchemaIndex, flaws: &mut Flaws) {
        if let Err(error) = self.compiled.validate(&frame[member], against) {
            collect(member, &error, flaws);
        }
    }
}

/// Forbids unknown members wherever a field or a list holds one of ACP's types. The types themselves
/// stay open, since a union adds its tag to them.
fn close_fields(schema: &mut Value) {
    let close = |field: &mut Value| {
        if field.get("type").is_none() && field.to_string().contains("\"$ref\"") {
            field[CLOSED] = false.into();
        }
    };
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(close_fields),
        Value::Object(keywords) => {
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("properties", Value::Object(fields)) => {
                        fields.values_mut().for_each(|field| {
                            close_fields(field);
                            close(field);
                        })
                    }
                    ("items", item) => close(item),
                    (_, other) => close_fields(other),
                }
            }
        }
        _ => {}
    }
}

/// A value that is wrong in another way matches no type, and then all its fields count as unknown.
pub fn without_echoes(mut flaws: Flaws) -> Flaws {
    if !flaws.iter().all(|flaw| flaw.ends_with(UNKNOWN)) {
        flaws.retain(|flaw| !flaw.ends_with(UNKNOWN));
    }
    flaws
}

fn collect(member: &str, error: &ValidationError<'_, '_>, flaws: &mut Flaws) {
    if error.causes.is_empty() {
        // Without positions in lists, which an edit may shift.
        let path = error.instance_location.to_string().replace(|it: char| it.is_ascii_digit(), "");
        // One flaw for each missing field, since an edit may supply some of them.
        let found = match &error.kind {
            ErrorKind::Required { want } => want.iter().map(|it| format!("lacks {it}")).collect(),
            ErrorKind::FalseSchema => vec![UNKNOWN.into()],
            other => vec![other.to_string()],
        };
        flaws.extend(found.iter().map(|what| format!("{member}{path}: {what}")));
    }
    error.causes.iter().for_each(|cause| collect(member, cause, flaws));
}
