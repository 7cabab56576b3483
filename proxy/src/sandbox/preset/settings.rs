//! The user's choice of registries and tool versions, copied without the credentials beside it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::{Preset, User};
use crate::fault::Fault;
use crate::registries::{UserSettings, maven_settings, without_logins};
use crate::sandbox::view::{Access, Purpose, View};
use crate::secret_settings::has_token_in_path;
use crate::sensitive::holds_secret;

/// The most that is read of a settings file, in bytes.
const MAX_SETTINGS: u64 = 1 << 20;

const VARIABLES: [&str; 13] = [
    "GONOSUMDB",
    "GOPRIVATE",
    "GOPROXY",
    "GOSUMDB",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "PIP_EXTRA_INDEX_URL",
    "PIP_INDEX_URL",
    "PYENV_VERSION",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX",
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
    "registry.default",
    "source.*.registry",
    "source.*.replace-with",
    "term",
];
const NPM_KEYS: [&str; 7] = [
    "registry",
    // These decide what a lock file says, or whether a package's scripts run.
    "ignore-scripts",
    "legacy-peer-deps",
    "lockfile-version",
    "omit-lockfile-registry-resolved",
    "save-exact",
    "save-prefix",
];
const PIP_KEYS: [&str; 3] = ["index-url", "extra-index-url", "trusted-host"];
const UV_KEYS: &[&str] =
    &["index", "index-url", "extra-index-url", "index-strategy", "exclude-newer"];
/// Further files that choose a registry, and how their lines that do so begin.
const OTHERS: [(&str, &[&str]); 5] = [
    (
        ".config/go/env",
        &["GOFLAGS=", "GONOPROXY=", "GONOSUMDB=", "GOPRIVATE=", "GOPROXY=", "GOSUMDB="],
    ),
    (".bundle/config", &["BUNDLE_MIRROR__"]),
    (".gemrc", &[":sources:", "- http"]),
    (".yarnrc", &["registry "]),
    (".yarnrc.yml", &["npmRegistryServer:"]),
];
const CARGO_CONFIG: &str = ".cargo/config.toml";
const MISE_CONFIG: &str = ".config/mise/config.toml";
const PIP_CONFIG: &str = ".config/pip/pip.conf";
const TOOL_VERSIONS: &str = ".tool-versions";

pub(super) fn add(user: &User<'_>, view: &mut View, preset: &mut Preset) {
    let set = VARIABLES
        .into_iter()
        .filter_map(|name| Some((name, without_logins(&user.launch.var(name)?))));
    preset.variables.extend(set.filter(|(_, value)| !has_credentials(value)));
    // Its report would be an upload, which a registry does not get.
    preset.variables.insert("npm_config_audit", "false".into());

    let files = UserSettings::new(&user.launch.env);
    let (npm, pip, uv, maven, cargo) =
        (files.npm(), files.pip(), files.uv(), files.maven(), files.cargo("config.toml"));
    preset.gaps.extend(lost_registries(user, pip.iter().chain([&npm, &uv, &maven, &cargo])));
    let settings = |file: &PathBuf| read(user, file).map(|text| without_logins(&text));

    let mut copy = |name: &str, text: Option<String>| {
        preset.files.extend(text.map(|text| (name.into(), text)));
    };
    let is_wanted = |key: &str| NPM_KEYS.contains(&key) || key.ends_with(":registry");
    copy(".npmrc", settings(&npm).map(|text| lines(&text, is_wanted)));
    let is_index = |key: &str| PIP_KEYS.contains(&&*key.replace('_', "-"));
    let indexes = lines(&unfolded(pip.iter().filter_map(settings)), is_index);
    copy(PIP_CONFIG, (!indexes.is_empty()).then(|| format!("[global]\n{indexes}")));
    let uv = settings(&uv).and_then(|text| text.parse().ok());
    copy(".config/uv/uv.toml", uv.map(|config| keep(&config, UV_KEYS).to_string()));
    let maven = settings(&maven).and_then(|text| maven_settings(&text));
    copy(
        ".m2/settings.xml",
        maven.filter(|text| !has_token_in_path(text) && !holds_secret(text.as_bytes())),
    );
    for (name, starts) in OTHERS {
        let text = settings(&user.usual(name)).unwrap_or_default();
        let is_wanted =
            |line: &&str| starts.iter().any(|it| line.starts_with(it)) && !has_credentials(line);
        let kept = String::from_iter(text.lines().filter(is_wanted).flat_map(|line| [line, "\n"]));
        copy(name, Some(kept).filter(|kept| !kept.is_empty()));
    }
    let mise = read(user, &user.usual(MISE_CONFIG)).and_then(|text| text.parse().ok());
    copy(MISE_CONFIG, mise.map(|config| keep(&config, &["tools"]).to_string()));
    let versions = user.home.join(TOOL_VERSIONS);
    if let Some(text) = read(user, &versions).filter(|text| !holds_secret(text.as_bytes())) {
        copy(TOOL_VERSIONS, Some(text));
        if user.has_home_above {
            view.show(&versions, Access::Read, Purpose::Toolchain);
        }
    }
    add_cargo_config(user, &cargo, view, preset);
}

/// A token in a path is only a guess, so the user must hear of each registry that it costs.
fn lost_registries<'a>(user: &User<'_>, files: impl Iterator<Item = &'a PathBuf>) -> Vec<Fault> {
    let files = files.filter_map(|file| Some((file.display().to_string(), read(user, file)?)));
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

fn add_cargo_config(user: &User<'_>, file: &Path, view: &mut View, preset: &mut Preset) {
    let usual = user.home.join(CARGO_CONFIG);
    let Some(all) = read(user, file).and_then(|text| text.parse::<Table>().ok()) else { return };
    let kept = keep(&all, CARGO_KEYS);
    // Cargo reads the config of every folder above, and stops at one that it cannot.
    let is_in_the_way = user.has_home_above && file == usual;
    if is_in_the_way && kept == all {
        return view.show(file, Access::Read, Purpose::Toolchain);
    } else if is_in_the_way && !view.shows(file) {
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

/// Joins pip's files, and puts each value that goes on in indented lines on one.
fn unfolded(files: impl Iterator<Item = String>) -> String {
    let files = Vec::from_iter(files);
    let lines = files
        .iter()
        .flat_map(|text| text.lines())
        .filter(|it| !it.trim_start().starts_with(['#', ';']));
    let goes_on = |line: &str| line.starts_with([' ', '\t']) && !line.contains('=');
    lines.flat_map(|line| [if goes_on(line) { " " } else { "\n" }, line.trim()]).collect()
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
