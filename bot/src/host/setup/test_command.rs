//! Guesses the command that runs a project's tests, from the files at its top.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::Value;

/// The most that is read of a file, in bytes.
const MAX_FILE: u64 = 1 << 20;

/// A file that is a sign of a kind of project, words that it must hold, and the command.
const SIGNS: [(&str, &str, &str); 12] = [
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("mvnw", "", "./mvnw -B test"),
    ("pom.xml", "", "mvn -B test"),
    ("gradlew", "", "./gradlew test"),
    ("build.gradle", "", "gradle test"),
    ("build.gradle.kts", "", "gradle test"),
    ("deno.json", "", "deno test"),
    (".rspec", "", "bundle exec rspec"),
    ("Rakefile", "test", "bundle exec rake test"),
    ("Makefile", "\ntest:", "make test"),
    ("justfile", "\ntest:", "just test"),
];
const NODE: [(&str, &str); 4] = [
    ("pnpm-lock.yaml", "pnpm test"),
    ("yarn.lock", "yarn test"),
    ("bun.lock", "bun run test"),
    ("bun.lockb", "bun run test"),
];
const PYTHON: [(&str, &str); 4] = [
    ("uv.lock", "uv run pytest"),
    ("poetry.lock", "poetry run pytest"),
    (".venv", ".venv/bin/python -m pytest"),
    ("venv", "venv/bin/python -m pytest"),
];

/// The command is one of ours, so no text of the project's reaches the terminal or a shell.
pub fn test_command(folder: &Path) -> Option<&'static str> {
    let text = |name: &str| {
        let (file, mut bytes) = (Some(folder.join(name)).filter(|it| it.is_file())?, Vec::new());
        File::open(file).ok()?.take(MAX_FILE).read_to_end(&mut bytes).ok()?;
        Some(format!("\n{}", String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')))
    };
    let holds = |name, words| text(name).is_some_and(|text| text.contains(words));
    let by_manager = |managers: [(&str, &'static str); 4], plain| {
        managers.iter().find(|(sign, _)| folder.join(sign).exists()).map_or(plain, |it| it.1)
    };
    let package = text("package.json").and_then(|text| serde_json::from_str::<Value>(&text).ok());
    let script = package.as_ref().and_then(|it| it.pointer("/scripts/test")?.as_str());
    // `npm init` writes a script that only fails.
    if script.is_some_and(|script| !script.contains("no test specified")) {
        return Some(by_manager(NODE, "npm test"));
    }
    let settings = ["pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini"];
    if settings.into_iter().any(|name| holds(name, "pytest")) {
        return Some(by_manager(PYTHON, "python3 -m pytest"));
    }
    SIGNS.into_iter().find(|(name, words, _)| holds(name, words)).map(|(.., command)| command)
}

#[test]
fn the_command_follows_from_the_projects_files() {
    let script = "\u{feff}{\"scripts\": {\"test\": \"jest\"}}";
    for (files, expected) in [
        (&[("package.json", script)][..], Some("npm test")),
        (&[("package.json", script), ("pnpm-lock.yaml", "")], Some("pnpm test")),
        (&[("package.json", "{"), ("Cargo.toml", "")], Some("cargo test")),
        (&[("pyproject.toml", "[tool.pytest]"), ("uv.lock", "")], Some("uv run pytest")),
        (&[("Makefile", "test:\n")], Some("make test")),
        (&[("Makefile", "latest:\n")], None),
    ] {
        let folder = tempfile::tempdir().unwrap();
        files
            .iter()
            .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        assert_eq!(test_command(folder.path()), expected, "{files:?}");
    }
}
