//! An agent's modes: what each means, and who may be in it.

mod permission_options;
mod words;

use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::permission_options::{PermissionOption, PermissionOptions};
use self::words::Words;
use crate::Permits;
use crate::policy::{Ask, Ceiling};
use crate::profile::Profile;
use crate::profile::conventions::{USUAL_DEFAULTS, approves_nothing};
use crate::wire::{Exact, Refusal};

/// What a set-up reply, and some updates, say about modes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Advert {
    modes: Exact<ModeState>,
    config_options: Option<Vec<Exact<ConfigOption>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ModeState {
    current_mode_id: Option<String>,
    available_modes: Vec<Exact<Mode>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConfigOption {
    id: String,
    name: String,
    category: Option<String>,
    current_value: Value,
    options: Vec<Exact<Mode>>,
}

/// An entry of `availableModes`, or a config option's value or group of values.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Mode {
    #[serde(alias = "value")]
    id: String,
    name: String,
    options: Vec<Exact<Mode>>,
}

impl Advert {
    /// Makes up a list for an agent that sends none, from its profile's modes and the one that it says
    /// it is in.
    pub(crate) fn assumed(current: Option<&str>, profile: &Profile) -> Self {
        let ids = [
            current,
            profile.modes.restricted,
            profile.modes.default,
            profile.modes.default_writing,
        ];
        let mode = |id: &str| Exact(Mode { id: id.into(), ..Mode::default() });
        let available_modes = ids.into_iter().flatten().map(mode).collect();
        let modes = ModeState { current_mode_id: current.map(Into::into), available_modes };
        Self { modes: Exact(modes), config_options: None }
    }

    fn options(&self) -> impl Iterator<Item = &ConfigOption> {
        self.config_options.iter().flatten().map(|option| &option.0)
    }

    fn mode_option(&self) -> Option<&ConfigOption> {
        let by_category = || self.options().find(|o| o.category.as_deref() == Some("mode"));
        self.options().find(|option| option.id == "mode").or_else(by_category)
    }

    pub(crate) fn current(&self) -> Option<&str> {
        let by_option = || self.mode_option()?.current_value.as_str();
        self.modes.0.current_mode_id.as_deref().or_else(by_option)
    }

    fn offered(&self) -> Vec<&Mode> {
        let values = self.mode_option().into_iter().flat_map(ConfigOption::values);
        let listed = self.modes.0.available_modes.iter().map(|mode| &mode.0);
        listed.filter(|mode| !mode.id.is_empty()).chain(values).collect()
    }
}

impl ConfigOption {
    fn values(&self) -> impl Iterator<Item = &Mode> {
        let all = self.options.iter().flat_map(|value| [value].into_iter().chain(&value.0.options));
        all.map(|value| &value.0).filter(|value| !value.id.is_empty())
    }
}

impl Mode {
    fn words(&self) -> Words {
        Words::of(&self.id, &self.name)
    }
}

/// The modes of one session.
#[derive(Clone, Default)]
pub(crate) struct Modes {
    pub(crate) offered: Vec<String>,
    /// Whether `session/set_mode` sets them. If not, [`Self::option`] does.
    pub(crate) has_set_mode: bool,
    /// The config option that holds the mode.
    pub(crate) option: Option<String>,
    /// Every config option of the category `mode`. The ceiling binds them all.
    pub(crate) mode_options: Vec<String>,
    /// Config options that choose the model and its effort, and so permit nothing.
    pub(crate) model_options: Vec<String>,
    /// The restricted mode, and where we found it.
    pub(crate) restricted: Option<(String, &'static str)>,
    default: Option<String>,
    /// Whether the default is only the mode that the agent started in.
    pub(crate) is_default_assumed: bool,
    full_access: Option<String>,
    /// Every mode that is, or reads as, full access.
    unguarded: Vec<String>,
}

impl Modes {
    pub(crate) fn new(advert: &Advert, permits: &Permits, profile: &Profile) -> Self {
        let offered = advert.offered();
        let find = |id: Option<&str>| offered.iter().find(|mode| Some(&*mode.id) == id);
        let named = [
            permits.modes.full_access_id.as_deref(),
            profile.modes.full_access,
            Some("full-access"),
        ];
        let full_access = named.into_iter().find_map(find).map(|mode| mode.id.clone());
        // In one agent `auto` has a classifier answer, and in the next it asks nothing at all.
        let is_unknown_auto = |mode: &Mode| {
            mode.id.eq_ignore_ascii_case("auto")
                && profile.modes.default.is_none()
                && permits.modes.default_id.as_ref() != Some(&mode.id)
        };
        let unguarded: Vec<String> = offered
            .iter()
            .filter(|mode| {
                named.contains(&Some(&mode.id))
                    || (mode.words().say_full_access() && profile.modes.default != Some(&mode.id))
                    || is_unknown_auto(mode)
            })
            .map(|mode| mode.id.clone())
            .collect();
        let guarded =
            |id| find(id).map(|mode| mode.id.clone()).filter(|id| !unguarded.contains(id));

        let by_word = offered.iter().filter(|mode| mode.words().say_restricted());
        let restricted = [
            (permits.modes.restricted_id.as_deref(), "config"),
            (profile.modes.restricted, "builtin"),
        ]
        .into_iter()
        .chain(by_word.map(|mode| (Some(&*mode.id), "heuristic")))
        .find_map(|(id, source)| Some((guarded(id)?, source)));
        let default = [
            // The config may name a mode that approves by itself.
            (permits.modes.default_id.as_deref())
                .filter(|_| permits.ask() < Ask::Commands || profile.modes.default.is_none()),
            profile.modes.default_writing.filter(|_| permits.modes.may_edit),
            profile.modes.default,
        ];
        let known = default.into_iter().chain(USUAL_DEFAULTS.map(Some)).find_map(guarded);
        let assumed = guarded(advert.current()).filter(|_| known.is_none());
        let default = known.or(assumed.clone()).or(restricted.as_ref().map(|(id, _)| id.clone()));

        let options_of = |categories: &[&str]| {
            let is_one =
                |o: &&ConfigOption| categories.contains(&o.category.as_deref().unwrap_or_default());
            advert.options().filter(is_one).map(|option| option.id.clone()).collect()
        };
        let mut ids: Vec<String> = offered.iter().map(|mode| mode.id.clone()).collect();
        ids.sort();
        ids.dedup();
        Self {
            offered: ids,
            has_set_mode: !advert.modes.0.available_modes.is_empty(),
            option: advert.mode_option().map(|option| option.id.clone()),
            mode_options: options_of(&["mode"]),
            model_options: options_of(&["model", "thought_level"]),
            restricted,
            is_default_assumed: assumed.is_some(),
            default,
            full_access,
            unguarded,
        }
    }

    pub(crate) fn mode_for(&self, ceiling: Ceiling) -> Option<&str> {
        match ceiling {
            Ceiling::Restricted => self.restricted.as_ref().map(|(id, _)| id.as_str()),
            Ceiling::Default => self.default.as_deref(),
            Ceiling::FullAccess => self.full_access.as_deref(),
        }
    }

    pub(crate) fn is_unguarded(&self, mode: &str) -> bool {
        self.unguarded.iter().any(|id| id == mode)
    }

    /// Whether a session under `ceiling` may be in `mode`.
    pub(crate) fn permit(
        &self,
        mode: &str,
        ceiling: Ceiling,
        permits: &Permits,
    ) -> Result<(), Refusal> {
        let is = |ceiling| self.mode_for(ceiling) == Some(mode);
        let remedy = if is(Ceiling::Restricted) {
            return Ok(());
        } else if ceiling == Ceiling::Restricted {
            "a guest may be in the restricted mode only".into()
        } else if is(Ceiling::Default) {
            return Ok(());
        } else if !self.offered.iter().any(|id| id == mode) {
            format!("the agent does not offer it; it offers {:?}", self.offered)
        } else if self.is_unguarded(mode) {
            if ceiling == Ceiling::FullAccess {
                return Ok(());
            }
            permits.needs_a_grant()
        } else if approves_nothing(mode) {
            return Ok(());
        } else if permits.ask() >= Ask::Commands {
            format!("it may approve by itself, and {} is {}", permits.key("ask"), permits.ask())
        } else if permits.modes.may_edit {
            return Ok(());
        } else {
            format!("it needs --allow-write or {}", permits.key("allow_write"))
        };
        Err(Refusal::policy(format!("mode {mode:?} is above this session's ceiling: {remedy}")))
    }
}

impl Permits {
    /// The remedy for all that only full access permits.
    pub(crate) fn needs_a_grant(&self) -> String {
        format!("it needs a grant, or {} and full_access_ack", self.key("full_access"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The restricted, default and full-access modes of an agent that starts in the first listed.
    fn meanings(program: &str, offered: &str, policy: Value) -> String {
        let ids: Vec<&str> = offered.split(' ').collect();
        let list: Vec<Value> = ids.iter().map(|id| json!({"id": id, "name": id})).collect();
        let values: Vec<Value> = ids.iter().map(|id| json!({"value": id, "name": id})).collect();
        let option = |values| json!({"configOptions": [{"id": "m", "category": "mode", "currentValue": ids[0], "options": values}]});
        let adverts = [
            json!({"modes": {"currentModeId": ids[0], "availableModes": list}}),
            option(json!(values)),
            option(json!([{"group": "g", "name": "All", "options": values}])),
        ];
        let permits = Permits::of(
            &serde_json::from_value(policy).unwrap(),
            &[],
            &crate::SessionContext::at_host(crate::Role::Owner),
        );
        let found = adverts.map(|advert| {
            let advert = serde_json::from_value(advert).unwrap();
            let modes = Modes::new(&advert, &permits, Profile::of(&[program.into()]));
            let all = [Ceiling::Restricted, Ceiling::Default, Ceiling::FullAccess];
            all.map(|ceiling| modes.mode_for(ceiling).unwrap_or("-")).join(" ")
        });
        assert!(found.iter().all(|one| *one == found[0]), "{found:?}");
        found[0].clone()
    }

    #[test]
    fn asking_about_commands_takes_away_the_modes_that_approve_by_themselves() {
        let list = ["auto", "acceptEdits", "default", "plan"].map(|id| json!({"id": id}));
        let advert = serde_json::from_value(json!({"modes": {"availableModes": list}})).unwrap();
        for (ask, expected) in [("never", 4), ("commands", 2)] {
            let policy = json!({"ask": ask, "allow_write": true, "default_mode_id": "auto"});
            let policy = serde_json::from_value(policy).unwrap();
            let permits =
                Permits::of(&policy, &[], &crate::SessionContext::at_host(crate::Role::Owner));
            let modes = Modes::new(&advert, &permits, Profile::of(&["claude-agent-acp".into()]));
            let is_open = |id: &&String| modes.permit(id, Ceiling::Default, &permits).is_ok();
            assert_eq!(modes.offered.iter().filter(is_open).count(), expected, "{ask}");
        }
    }

    #[test]
    fn each_meaning_is_looked_up_in_order() {
        let codex = "agent read-only workspace-write agent-full-access";
        let all_named =
            json!({"restricted_mode_id": "a", "default_mode_id": "b", "full_access_mode_id": "c"});
        for (program, offered, policy, expected) in [
            (
                "claude-agent-acp",
                "auto default plan bypassPermissions",
                json!({}),
                "plan default bypassPermissions",
            ),
            ("claude-agent-acp", "auto default plan", json!({}), "plan default -"),
            ("codex-acp", codex, json!({}), "read-only read-only agent-full-access"),
            (
                "codex-acp",
                codex,
                json!({"allow_write": true}),
                "read-only workspace-write agent-full-access",
            ),
            ("qwen", "auto plan default yolo", json!({}), "plan default yolo"),
            ("opencode", "build plan", json!({}), "plan build -"),
            ("droid", "auto-high normal plan spec", json!({}), "spec normal auto-high"),
            ("goose", "auto approve smart_approve chat", json!({}), "chat approve auto"),
            ("kimi", "default plan auto yolo", json!({}), "plan default auto"),
            ("x", "auto approve smart_approve chat", json!({}), "- approve -"),
            ("x", "auto-medium normal", json!({}), "- normal -"),
            ("x", "auto", json!({"default_mode_id": "auto"}), "- auto -"),
            ("gemini", "default plan yolo a b c", all_named.clone(), "a b c"),
            ("gemini", "default plan yolo", all_named, "plan default yolo"),
            (
                "gemini",
                "default plan yolo",
                json!({"default_mode_id": "yolo", "restricted_mode_id": "yolo"}),
                "plan default yolo",
            ),
            ("x", "code default full-access readOnly", json!({}), "readOnly default full-access"),
            ("x", "code unsafe read-write planet thread", json!({}), "- code -"),
            ("x", "yolo SAFE_MODE", json!({}), "SAFE_MODE SAFE_MODE -"),
            ("x", "bypassAll code", json!({}), "- - -"),
        ] {
            assert_eq!(meanings(program, offered, policy), expected, "{program}: {offered}");
        }
    }
}
