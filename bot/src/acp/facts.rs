//! What an agent has last said of its session: its models, modes, commands and usage.

use serde_json::Value;
use serde_json::value::RawValue;

/// The kinds of update that hold such facts.
pub(super) const UPDATES: [&str; 3] =
    ["available_commands_update", "config_option_update", "usage_update"];
/// The largest result or update that is read, in bytes.
const MAX_READ: usize = 1 << 20;
/// The most models, modes or commands that are kept, and the most characters of each name.
const MAX_LISTED: usize = 500;
const MAX_NAME: usize = 120;

#[derive(Clone, Default)]
pub(crate) struct Facts {
    pub(crate) models: Choices,
    pub(crate) modes: Choices,
    /// The agent's own slash commands, without the slash.
    pub(crate) commands: Vec<String>,
    /// The tokens in its context, and how many fit there.
    pub(crate) context: Option<(u64, u64)>,
    /// What the session has cost, and in which currency.
    pub(crate) cost: Option<(f64, String)>,
    /// The tokens of the turns that have ended since [`Self::take_spent`].
    tokens: u64,
    was_cost_taken: bool,
}

/// What an agent has reported of a turn.
pub(crate) struct Spent {
    pub(crate) tokens: u64,
    pub(crate) cost: Option<RunningCost>,
}

/// What the whole history has cost, by the agent's own count.
pub(crate) struct RunningCost {
    pub(crate) amount: f64,
    pub(crate) currency: String,
    /// Whether this is the first figure that is taken from the agent's process.
    pub(crate) is_first: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Choices {
    /// The config option that sets this choice. Without one, `session/set_model` or
    /// `session/set_mode` sets it.
    pub(crate) option: Option<String>,
    /// For the current mode, trust the proxy's status instead.
    pub(crate) current: Option<String>,
    /// Each one's id and name.
    pub(crate) offered: Vec<(String, String)>,
}

impl Facts {
    /// Takes a request's result, or the params of one of [`UPDATES`].
    pub(super) fn note(&mut self, part: Option<&RawValue>) {
        let part = part.map(RawValue::get).filter(|text| text.len() <= MAX_READ);
        let part: Value = part.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let part = part.get("update").unwrap_or(&part);
        if let Some(state) = part.get("models").filter(|state| state.is_object()) {
            self.models =
                Choices::of(&state["currentModelId"], &state["availableModels"], "modelId");
        }
        if let Some(state) = part.get("modes").filter(|state| state.is_object()) {
            self.modes = Choices::of(&state["currentModeId"], &state["availableModes"], "id");
        }
        for option in list(&part["configOptions"]) {
            let choices = match (option["id"].as_str(), option["category"].as_str()) {
                (Some("mode"), _) if self.modes.is_set_by(option) => &mut self.modes,
                (Some("model"), _) => &mut self.models,
                (_, Some("model"))
                    if self.models.option.is_none() || self.models.is_set_by(option) =>
                {
                    &mut self.models
                }
                _ => continue,
            };
            let offered = Choices::of(&option["currentValue"], &option["options"], "value");
            *choices = Choices { option: name(&option["id"]), ..offered };
        }
        if let Some(commands) = part.get("availableCommands") {
            self.commands = list(commands).filter_map(|command| name(&command["name"])).collect();
        }
        self.context = part["used"].as_u64().zip(part["size"].as_u64()).or(self.context);
        let cost = &part["cost"];
        let cost = cost["amount"].as_f64().zip(name(&cost["currency"]));
        self.cost = cost.or(self.cost.take());
    }

    /// Takes the tokens that the answer to a prompt states for its turn.
    pub(super) fn note_tokens(&mut self, tokens: u64) {
        self.tokens = self.tokens.saturating_add(tokens);
    }

    pub(crate) fn take_spent(&mut self) -> Spent {
        let cost = self.cost.clone().map(|(amount, currency)| {
            let is_first = !std::mem::replace(&mut self.was_cost_taken, true);
            RunningCost { amount, currency, is_first }
        });
        Spent { tokens: std::mem::take(&mut self.tokens), cost }
    }
}

impl Choices {
    fn of(current: &Value, offered: &Value, id: &str) -> Self {
        // A config option's values may come in groups.
        let all = list(offered).flat_map(|one| [one].into_iter().chain(list(&one["options"])));
        let named =
            |one: &Value| Some((name(one.get(id)?)?, name(&one["name"]).unwrap_or_default()));
        let offered = all.filter_map(named).take(MAX_LISTED).collect();
        Self { option: None, current: name(current), offered }
    }

    fn is_set_by(&self, option: &Value) -> bool {
        self.offered.is_empty() || self.option.as_deref() == option["id"].as_str()
    }

    /// Finds the id that a person means by an id or a name, ignoring case and dashes.
    pub(crate) fn find(&self, typed: &str) -> Option<&str> {
        let plain = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let exact = self.offered.iter().find(|(id, _)| id == typed);
        let by_id = || self.offered.iter().find(|(id, _)| plain(id) == plain(typed));
        let by_name = || self.offered.iter().find(|(_, name)| plain(name) == plain(typed));
        exact.or_else(by_id).or_else(by_name).map(|(id, _)| id.as_str())
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().take(MAX_LISTED)
}

/// Makes a name one short line that is safe inside a span of code.
fn name(value: &Value) -> Option<String> {
    let letters = value.as_str()?.chars().filter(|c| !c.is_control() && *c != '`');
    Some(letters.take(MAX_NAME).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_fact_is_the_last_that_was_said_of_it() {
        let mut facts = Facts::default();
        let models =
            json!([{"group": "all", "options": [{"value": "big-1", "name": "The Big One"}]}]);
        for said in [
            json!({"modes": {"currentModeId": "a", "availableModes": [{"id": "acceptEdits"}]}}),
            json!({"configOptions": [{"id": "m", "category": "model", "currentValue": "big-1", "options": models}]}),
            json!({"update": {"availableCommands": [{"name": "re`view\n"}, 7]}}),
            json!({"update": {"used": 5, "size": 10, "cost": {"amount": 0.5, "currency": "USD"}}}),
            json!({"models": null, "update": 3}),
        ] {
            facts.note(serde_json::value::to_raw_value(&said).ok().as_deref());
        }
        assert_eq!(facts.modes.find("Accept edits"), Some("acceptEdits"));
        assert_eq!(
            (facts.models.find("the big one"), facts.models.option.as_deref()),
            (Some("big-1"), Some("m"))
        );
        assert_eq!((facts.commands, facts.context), (vec!["review".into()], Some((5, 10))));
        assert_eq!(facts.cost, Some((0.5, "USD".into())));
    }
}
