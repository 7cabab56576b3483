//! What docs/development/architecture.md claims of the source. Tests and comments do not count as code.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

const AGENTS: [&str; 9] =
    ["claude", "codex", "gemini", "qwen", "opencode", "droid", "cursor", "kimi", "goose"];

/// Where the bot may name RingCentral: its channel, and the files that plug that channel in.
const WIRING: [&str; 7] = [
    "bot/src/channels/ringcentral/",
    "bot/src/app",
    "bot/src/lib.rs",
    "bot/src/api/mod.rs",
    "bot/src/config/mod.rs",
    "bot/src/host/doctor/mod.rs",
    "bot/src/host/setup",
];

/// The code of each file in a folder, by its path in the checkout.
fn sources(folder: &str) -> BTreeMap<String, String> {
    let source = |path: PathBuf| {
        let text = read(&path);
        let (mut code, mut in_test) = (String::new(), false);
        for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
            in_test |= ["#[cfg(test)]", "#[test]", "#[tokio::test]"].contains(&line);
            if !in_test {
                code.extend([line, "\n"]);
            }
            // Only an item's last line is unindented and ends like this.
            in_test &= line.starts_with(' ') || !line.ends_with(['}', ';']);
        }
        (path.strip_prefix(CHECKOUT).unwrap().display().to_string(), code)
    };
    let all = files(folder, "rs").into_iter().map(source);
    all.filter(|(name, _)| !name.contains("/tests")).collect()
}

/// The lines outside the `allowed` paths that hold one of `words`, in any letter case.
fn mentions(folder: &str, words: &[&str], allowed: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    for (name, code) in sources(folder) {
        let lines = code.lines().filter(|line| !line.starts_with("pub mod "));
        let named = lines.filter(|line| words.iter().any(|it| line.to_lowercase().contains(it)));
        if !allowed.iter().any(|path| name.starts_with(path)) {
            found.extend(named.map(|line| format!("{name}: {}", line.trim())));
        }
    }
    found
}

/// The paths that `text` begins with, with braces multiplied out, and the text after them.
fn paths(text: &str) -> (Vec<Vec<&str>>, &str) {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        let mut all = Vec::new();
        loop {
            let (some, after) = paths(rest);
            all.extend(some);
            match after.split_at(after.find([',', '}']).unwrap()).1.split_at(1) {
                (",", after) => rest = after,
                (_, after) => return (all, after),
            }
        }
    }
    let end = text.find(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    let (tails, rest) = rest.strip_prefix("::").map_or((vec![vec![]], rest), paths);
    (tails.into_iter().map(|tail| [vec![word], tail].concat()).collect(), rest)
}

/// Each module that uses a sibling, in itself or in a child, and one file that does it.
fn imports(root: &str) -> BTreeMap<(String, String), String> {
    let sources = sources(root);
    let module = |name: &'_ str| -> Vec<String> {
        let path = name.strip_prefix(root).unwrap().trim_end_matches(".rs").split('/');
        path.filter(|step| !["", "mod", "lib"].contains(step)).map(String::from).collect()
    };
    let modules: BTreeMap<_, _> = sources.iter().map(|(name, code)| (module(name), code)).collect();
    // The child of `parent` that is called `item`, or from which `parent` takes it.
    let child = |parent: &[String], item: &str| {
        let code = modules.get(parent)?;
        let uses = code.match_indices("use ").map(|(at, _)| code.split_at(at));
        let uses = uses.filter(|(before, _)| !before.ends_with(char::is_alphabetic));
        let uses = uses.map(|(_, text)| text.trim_start_matches("use "));
        let taken = uses.flat_map(|text| paths(text.trim_start_matches("self::")).0);
        let from = taken.filter(|path| path.last() == Some(&item)).map(|path| path[0]);
        let mut children = [item].into_iter().chain(from).map(|it| [parent, &[it.into()]].concat());
        children.find(|path| modules.contains_key(path))
    };
    let mut imports = BTreeMap::new();
    for (name, code) in &sources {
        let user = module(name);
        let starts = code.match_indices("crate::").chain(code.match_indices("super::"));
        let texts = starts.map(|(at, _)| code.split_at(at)).filter(|it| !it.0.ends_with("::"));
        for path in texts.flat_map(|(_, text)| paths(text).0) {
            let mut used = user.clone();
            for step in path {
                match step {
                    "crate" => used.clear(),
                    "super" => _ = used.pop(),
                    item => used = child(&used, item).unwrap_or(used),
                }
            }
            if let Some(fork) = user.iter().zip(&used).position(|(one, other)| one != other) {
                let pair = (user[..=fork].join("::"), used[..=fork].join("::"));
                imports.insert(pair, name.clone());
            }
        }
    }
    imports
}

#[test]
fn no_modules_import_each_other_even_by_way_of_others() {
    let mut circular = Vec::new();
    for root in ["proxy/src", "bot/src", "src"] {
        let mut left = imports(root);
        assert!(!left.is_empty());
        // Whatever imports nothing, or is imported by nothing, is in no circle.
        for _ in 0..left.len() {
            let (users, used): (BTreeSet<_>, BTreeSet<_>) = left.keys().cloned().unzip();
            left.retain(|(one, other), _| used.contains(one) && users.contains(other));
        }
        let shown = left.iter().map(|((user, used), file)| format!("{user} -> {used} in {file}"));
        circular.extend(shown);
    }
    assert!(circular.is_empty(), "{circular:#?}");
}

#[test]
fn the_proxy_names_no_chat_service() {
    let found = mentions("proxy/src", &["ringcentral"], &[]);
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn the_bots_core_does_not_name_ringcentral() {
    let found = mentions("bot/src", &["ringcentral"], &WIRING);
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn only_a_profile_names_an_agent() {
    let folders = ["proxy/src", "bot/src", "src"];
    let found = folders.map(|folder| mentions(folder, &AGENTS, &["proxy/src/profile/"])).concat();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn nothing_assigns_to_a_policy_once_it_is_loaded() {
    let assigns = |line: &str| {
        let target =
            line.split_once(" = ").or(line.split_once(" |= ")).map(|(left, _)| left.trim());
        let changes = target.is_some_and(|it| !it.starts_with("let ") && it.contains("policy."));
        changes || line.contains("mut policy ") || line.contains("&mut AgentPolicy")
    };
    let all = ["proxy/src", "bot/src", "src"].into_iter().flat_map(sources);
    let found: Vec<_> = all.filter(|(_, code)| code.lines().any(assigns)).map(|it| it.0).collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn one_module_looks_for_programs() {
    // The probe is an agent, and a whole path is not looked for.
    let allowed = ["proxy/src/programs.rs", "src/probe/", "src/operator/completions.rs"];
    let found = ["proxy/src", "bot/src", "src"]
        .map(|it| mentions(it, &["which::", "command::new(\""], &allowed));
    let found = Vec::from_iter(found.iter().flatten().filter(|line| !line.contains("new(\"/")));
    assert!(found.is_empty(), "{found:#?}");
}
