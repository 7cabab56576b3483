//! The user's choice of registries and tool versions, copied without the credentials beside it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::{Preset, User};
use crate::fault::Fault;
use crate::sandbox::view::{Access, Purpose, View};
use crate::secret_settings::has_token_in_path;
use crate::sensitive::holds_secret;

/// The most that is read of a settings file, in bytes.
const MAX_SETTINGS: u64 = 1 << 20;

const VARIABLES: [&str; 7] = [
    "GOPROXY",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "PIP_INDEX_URL",
    "PYENV_VERSION",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
];
/// The keys of cargo's config that come along. A `*` stands for any one key.
const CARGO_KEYS: &[&str] = &[
    "alias",
    "build.jobs",
    "net.git-fetch-with-cli",
    "net.retry",
    "profile",
    "registries.*.index",
    "registries.*.protocol",
    "source.*.registry",
    "source.*.replace-with",
    "term",
];
const CARGO_CONFIG: &str = ".cargo/config.toml";
const MISE_CONFIG: &str = ".config/mise/config.toml";
const PIP_CONFIG: &str = ".config/pip/pip.conf";
const TOOL_VERSIONS: &str = ".tool-versions";

pub(super) fn add(user: &User<'_>, view: &mut View, preset: &mut Preset) {
    let set = VARIABLES.into_iter().filter_map(|name| Some((name, user.launch.var(name)?)));
    preset.variables.extend(set.filter(|(_, value)| !has_credentials(value)));

    let pip = [user.usual(PIP_CONFIG), user.home.join(".pip/pip.conf"), "/etc/pip.conf".into()];
    let files = pip.iter().cloned().chain([user.home.join(".npmrc"), cargo_config(user)]);
    preset.gaps.extend(lost_registries(user, files));

    let mut copy = |name: &str, text: Option<String>| {
        preset.files.extend(text.map(|text| (name.into(), text)));
    };
    let is_registry = |key: &str| key == "registry" || key.ends_with(":registry");
    copy(".npmrc", read(user, &user.home.join(".npmrc")).map(|text| lines(&text, is_registry)));
    let is_index = |key: &str| ["index-url", "trusted-host"].contains(&&*key.replace('_', "-"));
    let indexes = pip.iter().filter_map(|file| read(user, file)).map(|text| lines(&text, is_index));
    copy(
        PIP_CONFIG,
        indexes.into_iter().find(|text| !text.is_empty()).map(|text| format!("[global]\n{text}")),
    );
    let mise = read(user, &user.usual(MISE_CONFIG)).and_then(|text| text.parse().ok());
    copy(MISE_CONFIG, mise.map(|config| keep(&config, &["tools"]).to_string()));
    let versions = user.home.join(TOOL_VERSIONS);
    if let Some(text) = read(user, &versions).filter(|text| !holds_secret(text.as_bytes())) {
        copy(TOOL_VERSIONS, Some(text));
        if user.has_home_above {
            view.show(&versions, Access::Read, Purpose::Toolchain);
        }
    }
    add_cargo_config(user, view, preset);
}

/// A token in a path is only a guess, so the user must hear of each registry that it costs.
fn lost_registries(user: &User<'_>, files: impl Iterator<Item = PathBuf>) -> Vec<Fault> {
    let files = files.filter_map(|file| Some((file.display().to_string(), read(user, &file)?)));
    let inherited = VARIABLES.into_iter().filter(|name| !user.launch.env.contains_key(*name));
    let variables = inherited.filter_map(|name| Some((name.to_owned(), user.launch.var(name)?)));
    let lost = files.chain(variables).filter(|(_, text)| has_token_in_path(text));
    let gap = |(place, _)| {
        Fault::new(
            format!(
                "an address in {place} stays out of the sandbox, since its path looks like a token"
            ),
            "put that registry in the agent's env or sandbox.homeFiles, if the agent may read it",
        )
    };
    lost.map(gap).collect()
}

fn cargo_config(user: &User<'_>) -> PathBuf {
    user.folder("CARGO_HOME").map_or(user.home.join(CARGO_CONFIG), |home| home.join("config.toml"))
}

fn add_cargo_config(user: &User<'_>, view: &mut View, preset: &mut Preset) {
    let usual = user.home.join(CARGO_CONFIG);
    let file = cargo_config(user);
    let Some(all) = read(user, &file).and_then(|text| text.parse::<Table>().ok()) else { return };
    let kept = keep(&all, CARGO_KEYS);
    // Cargo reads the config of every folder above, and stops at one that it cannot.
    let is_in_the_way = user.has_home_above && file == usual;
    if is_in_the_way && kept == all {
        return view.show(&file, Access::Read, Purpose::Toolchain);
    } else if is_in_the_way && !view.shows(&file) {
        preset.gaps.push(Fault::new(
            format!(
                "cargo will stop at {}, which is withheld since it may hold a secret",
                file.display()
            ),
            "add that file to sandbox.readPaths if it holds none, or use bubblewrap",
        ));
    }
    preset.files.insert(CARGO_CONFIG.into(), kept.to_string());
}

fn read(user: &User<'_>, file: &Path) -> Option<String> {
    let mut text = String::new();
    (file.is_file() && (user.trusts)(file)).then_some(())?;
    File::open(file).ok()?.take(MAX_SETTINGS).read_to_string(&mut text).ok()?;
    Some(text.trim_start_matches('\u{feff}').into())
}

/// An address may have a password before its host, or a token in its path or query.
fn has_credentials(value: &str) -> bool {
    (value.contains("://") && value.contains(['@', '?']))
        || has_token_in_path(value)
        || holds_secret(value.as_bytes())
}

/// The first `KEY=VALUE` line for each key that is wanted.
fn lines(text: &str, is_wanted: impl Fn(&str) -> bool) -> String {
    let settings = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    let settings = settings.filter_map(|line| line.split_once('='));
    let settings = settings.map(|(key, value)| (key.trim(), value.trim()));
    let wanted = settings.filter(|(key, value)| is_wanted(key) && !has_credentials(value));
    let wanted: std::collections::BTreeMap<_, _> = wanted.rev().collect();
    wanted.iter().map(|(key, value)| format!("{key}={value}\n")).collect()
}

/// The parts of `table` that the dotted `keys` name.
fn keep(table: &Table, keys: &[&str]) -> Table {
    let kept = table.iter().filter_map(|(name, value)| {
        let steps = keys.iter().map(|key| key.split_once('.').unwrap_or((key, "")));
        let rests = steps.filter(|(first, _)| [name, "*"].contains(first)).map(|(_, rest)| rest);
        let rests: Vec<_> = rests.collect();
        let value = match value {
            Value::Table(inner) if rests.contains(&"") => keep(inner, &["*"]).into(),
            _ if rests.contains(&"") && !has_credentials(&value.to_string()) => value.clone(),
            Value::Table(inner) if !rests.is_empty() => keep(inner, &rests).into(),
            _ => return None,
        };
        Some((name.clone(), value))
    });
    kept.collect()
}
