//! The switches that make an agent ask before it acts, so that the gate gets a say.

use std::{io, path::Path};

use serde_json::{Map, Value, json};

use crate::launch::Launch;
use crate::wire::Refusal;
use crate::{Policy, Role};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Switches {
    None,
    Claude,
    ClaudeOld,
    Gemini,
    Opencode,
    Qwen,
}

/// What the agent must not do unasked. For an owner it is only what policy denies, so that an
/// editor's user sees no extra prompt.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Restraint {
    Nothing,
    Edits,
    Everything,
}

impl Restraint {
    pub(crate) fn of(role: Role, policy: &Policy) -> Self {
        match role {
            Role::Guest => Self::Everything,
            Role::Owner if policy.allow_write => Self::Nothing,
            Role::Owner => Self::Edits,
        }
    }
}

const CLAUDE_EDITS: &[&str] = &["Edit", "MultiEdit", "NotebookEdit", "Write"];

impl Switches {
    /// Sets the switches that the agent reads at its start. Their files go in `folder`.
    pub(crate) fn at_launch(
        self,
        restraint: Restraint,
        launch: &mut Launch,
        folder: &Path,
    ) -> io::Result<()> {
        match (self, restraint) {
            (Self::Opencode, Restraint::Everything) => {
                launch.env.insert("OPENCODE_PERMISSION".into(), json!({"*": "ask"}).to_string());
            }
            (Self::Opencode, Restraint::Edits) => opencode_permissions(launch, &["edit"], "ask")?,
            (Self::Qwen, Restraint::Everything) => {
                let settings =
                    json!({"permissions": {"ask": ["Read", "Bash", "Edit", "WebFetch"]}});
                let path =
                    launch.add_file(folder.join("qwen-settings.json"), &settings.to_string());
                launch.env.insert("QWEN_CODE_SYSTEM_SETTINGS_PATH".into(), path);
            }
            (Self::Gemini, Restraint::Everything) => {
                let rule = "[[rule]]\ntoolName = \"*\"\ndecision = \"ask_user\"\npriority = 999\n";
                let path = launch.add_file(folder.join("gemini-policy.toml"), rule);
                launch.command.extend(["--policy".into(), path]);
            }
            // Gemini and Qwen edit through `fs/write_text_file` in every mode.
            _ => {}
        }
        Ok(())
    }

    /// Whether [`Self::at_set_up`] has anything to set.
    pub(crate) fn touch_set_up(self, restraint: Restraint) -> bool {
        self == Self::Claude || (self == Self::ClaudeOld && restraint != Restraint::Nothing)
    }

    /// Sets the switches that travel in the params of a session's set-up. Ours win a clash.
    pub(crate) fn at_set_up(
        self,
        restraint: Restraint,
        params: &mut Map<String, Value>,
    ) -> Result<(), Refusal> {
        if !self.touch_set_up(restraint) {
            return Ok(());
        }
        let meta = object(params, "_meta")?;
        if (self, restraint) == (Self::ClaudeOld, Restraint::Everything) {
            meta.insert("disableBuiltInTools".into(), true.into());
        }
        let options = object(object(meta, "claudeCode")?, "options")?;
        if restraint == Restraint::Everything {
            options.insert("settingSources".into(), json!(["user"]));
            options.insert("allowDangerouslySkipPermissions".into(), false.into());
        }
        if self == Self::ClaudeOld {
            // Its replacements for these go through `fs/write_text_file`.
            return extend(options, "disallowedTools", CLAUDE_EDITS);
        }
        // A `--settings` here would replace ours.
        if let Some(Value::Object(arguments)) = options.get_mut("extraArgs") {
            arguments.remove("settings");
        }
        let settings = object(options, "settings")?;
        // Else the model can enter plan mode unasked, where a classifier answers in our place.
        settings.insert("useAutoModeDuringPlan".into(), false.into());
        match restraint {
            Restraint::Nothing => Ok(()),
            Restraint::Edits => extend(object(settings, "permissions")?, "ask", CLAUDE_EDITS),
            Restraint::Everything => extend(object(settings, "permissions")?, "ask", &["*"]),
        }
    }
}

/// Sets these permissions, and keeps the user's others.
pub(super) fn opencode_permissions(
    launch: &mut Launch,
    names: &[&str],
    action: &str,
) -> io::Result<()> {
    let theirs = launch.var("OPENCODE_PERMISSION").unwrap_or_else(|| "{}".into());
    let mut rules: Map<String, Value> = serde_json::from_str(&theirs)
        .map_err(|error| io::Error::other(format!("OPENCODE_PERMISSION: {error}")))?;
    rules.extend(names.iter().map(|&name| (name.into(), action.into())));
    launch.env.insert("OPENCODE_PERMISSION".into(), Value::from(rules).to_string());
    Ok(())
}

fn slot<'a>(parent: &'a mut Map<String, Value>, key: &str, empty: Value) -> &'a mut Value {
    let slot = parent.entry(key).or_insert(Value::Null);
    if slot.is_null() {
        *slot = empty;
    }
    slot
}

pub(super) fn object<'a>(
    parent: &'a mut Map<String, Value>,
    key: &str,
) -> Result<&'a mut Map<String, Value>, Refusal> {
    slot(parent, key, json!({})).as_object_mut().ok_or_else(|| unmergeable(key, "an object"))
}

pub(super) fn extend(
    parent: &mut Map<String, Value>,
    key: &str,
    items: &[&str],
) -> Result<(), Refusal> {
    let list =
        slot(parent, key, json!([])).as_array_mut().ok_or_else(|| unmergeable(key, "a list"))?;
    list.extend(items.iter().map(|&item| Value::from(item)));
    Ok(())
}

fn unmergeable(key: &str, shape: &str) -> Refusal {
    Refusal::params(format!("ringclaw-proxy adds its settings to `{key}`: send it as {shape}"))
}
