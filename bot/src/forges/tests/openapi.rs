//! GitHub's published description of its API, which `RINGCLAW_TEST_OPENAPI` names.

use serde_json::Value;

use super::needs;
use super::stand_in::Exchange;

pub(super) struct Description(Value);

impl Description {
    pub(super) fn load() -> Option<Self> {
        let file = needs("GitHub's OpenAPI file", std::env::var_os("RINGCLAW_TEST_OPENAPI"))?;
        Some(Self(serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()))
    }

    /// A request must be whole. An answer may leave fields out, but may make none up.
    pub(super) fn check(&self, Exchange { request, answer }: &Exchange) {
        // GraphQL and the store of logs are not in the file.
        let Some(path) = request.path.strip_prefix("/api/v3") else { return };
        let operation = self.operation(&request.method, path);
        let at = format!("{} {path} {}", request.method, answer.status);
        for (key, value) in &request.query {
            let mut known = items(&operation["parameters"]).map(|it| self.resolve(it));
            let parameter = known.find(|it| it["name"] == **key && it["in"] == "query");
            let schema = &parameter.unwrap_or_else(|| panic!("{at}: no {key}"))["schema"];
            let value = value.parse::<u64>().map_or_else(|_| value.as_str().into(), Value::from);
            assert_eq!(self.flaw(schema, &value, true), None, "{at}: {key}");
        }
        if request.method != "GET" {
            let schema = &self.json_of(&operation["requestBody"])["schema"];
            assert_eq!(self.flaw(schema, &request.body, true), None, "{at}");
        }
        // The file does not list these for each route, though any may give them.
        if ![304, 401, 403].contains(&answer.status) {
            let response = &operation["responses"][answer.status.to_string()];
            assert!(response.is_object(), "{at}");
            if !answer.body.is_null() {
                let schema = &self.json_of(response)["schema"];
                assert_eq!(self.flaw(schema, &answer.body, false), None, "{at}");
            }
        }
    }

    /// The first example of what a route within a repository gives.
    pub(super) fn example(&self, route: &str) -> Value {
        let response = &self.operation("GET", &format!("/repos/o/r{route}"))["responses"]["200"];
        let examples = self.json_of(response)["examples"].as_object().unwrap();
        self.resolve(examples.values().next().unwrap())["value"].clone()
    }

    fn operation(&self, method: &str, path: &str) -> &Value {
        let fits = |template: &str| {
            let mut steps = template.split('/').zip(path.split('/'));
            template.matches('/').count() == path.matches('/').count()
                && steps.all(|(known, step)| known == step || known.starts_with('{'))
        };
        let routes = self.0["paths"].as_object().unwrap().iter().filter(|(it, _)| fits(it));
        let closest = routes.min_by_key(|(template, _)| template.matches('{').count());
        let operation = closest.and_then(|(_, route)| route.get(method.to_lowercase()));
        operation.unwrap_or_else(|| panic!("GitHub has no {method} {path}"))
    }

    fn json_of<'a>(&'a self, message: &'a Value) -> &'a Value {
        &self.resolve(message)["content"]["application/json"]
    }

    fn resolve<'a>(&'a self, value: &'a Value) -> &'a Value {
        let target = value["$ref"].as_str().map(|it| it.trim_start_matches('#'));
        target.map_or(value, |target| self.resolve(self.0.pointer(target).unwrap()))
    }

    fn flaw(&self, schema: &Value, value: &Value, is_whole: bool) -> Option<String> {
        let schema = self.resolve(schema);
        let kind = match value {
            Value::Null => return (schema["nullable"] != true).then(|| "is null".into()),
            Value::Bool(_) => "boolean",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        if schema["type"] != kind {
            return Some(format!("is {kind}, not {}", schema["type"]));
        }
        if schema["enum"].as_array().is_some_and(|choices| !choices.contains(value)) {
            return Some(format!("cannot be {value}"));
        }
        let mut required = items(&schema["required"]).filter_map(Value::as_str);
        if let Some(key) = required.find(|key| is_whole && value.get(key).is_none()) {
            return Some(format!("lacks {key}"));
        }
        let mut fields = value.as_object().into_iter().flatten();
        let in_field = fields.find_map(|(key, field)| {
            Some(format!("{key} {}", self.flaw(&schema["properties"][key], field, is_whole)?))
        });
        in_field.or_else(|| items(value).find_map(|it| self.flaw(&schema["items"], it, is_whole)))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[test]
fn what_is_made_up_is_a_flaw() {
    use serde_json::json;
    let api = Description(json!({"state": {"type": "string", "enum": ["open"]}}));
    let properties = json!({"state": {"$ref": "#/state"}});
    let schema = json!({"type": "object", "required": ["state"], "properties": properties});
    assert_eq!(api.flaw(&schema, &json!({"state": "open"}), true), None);
    let states = [json!("ajar"), json!(1), Value::Null].map(|state| json!({"state": state}));
    for value in states.into_iter().chain([json!({}), json!({"state": "open", "other": null})]) {
        assert!(api.flaw(&schema, &value, true).is_some(), "{value}");
    }
}
