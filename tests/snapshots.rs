//! What a project's snapshot holds, taken from real repositories.
#![cfg(test)]

use std::fs;

use ringclaw_bot::Config;
use ringclaw_proxy::repository::Snapshot;
use ringclaw_proxy::{Home, Project};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::repository::Repository;

struct Shop {
    folder: TempDir,
    repository: Repository,
}

impl Shop {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("home")).unwrap();
        Self { repository: Repository::new(&folder.path().join("shop")), folder }
    }

    fn home(&self) -> Home {
        Home::at(self.folder.path().join("home"))
    }

    fn load(&self, projects: Value) -> Result<Config, String> {
        fs::write(self.home().config(), json!({"projects": projects}).to_string()).unwrap();
        Config::load(&self.home()).map_err(|problem| problem.to_string())
    }

    fn project(&self, settings: Value) -> Project {
        let mut project = json!({"path": self.repository.0, "guests": "read", "ref": "main"});
        project.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        self.load(json!({"shop": project})).unwrap().agents.project("Shop").unwrap().clone()
    }

    fn open(&self, settings: Value) -> Snapshot {
        Snapshot::open(&self.home(), &self.project(settings)).unwrap()
    }
}

fn names(snapshot: &Snapshot) -> String {
    Repository(snapshot.folder.clone())
        .sh("find . ! -type d -printf '%P\\n' | LC_ALL=C sort | xargs")
}

#[test]
fn a_snapshot_has_the_committed_files_that_nothing_hides() {
    let shop = Shop::new();
    shop.repository.sh("echo gone > deleted && git add . && git commit -qm a && git rm -q deleted \
        && mkdir -p ops src/.claude && touch ops/deploy ops/notes src/.claude/settings.json .mcp.json \
        CLAUDE.md .env.example src/Server.KEY && git add . && git commit -qm b \
        && git checkout -qb other && touch elsewhere && git add . && git commit -qm c && touch new");
    let hidden = shop.open(json!({"hide": [" ./Ops/** ", "!ops/notes"]}));
    assert_eq!(names(&hidden), ".gitignore CLAUDE.md ops/notes src/a");
    assert_eq!((hidden.shown, hidden.hidden.len()), (4, 5));

    let shown = shop.open(json!({"ref": "other", "show": ["*"]}));
    let all =
        ".env.example .gitignore CLAUDE.md elsewhere ops/deploy ops/notes src/Server.KEY src/a";
    assert_eq!(names(&shown), all);
    assert_eq!(names(&shop.open(json!({"path": shop.repository.0.join("src")}))), "a");
}

#[test]
fn secrets_stay_out_by_name_folder_or_content_and_an_older_snapshot_is_made_again() {
    let shop = Shop::new();
    shop.repository.sh(
        "mkdir .docker secrets && ln -s deploy_key link && touch kubeconfig .dev.vars \
        .docker/config.json secrets/db_password.txt secrets/mod.rs tokenizer.py \
        && echo '-----BEGIN RSA PRIVATE KEY-----' > deploy_key && git add . && git commit -qm a",
    );
    assert_eq!(shop.open(json!({"show": ["*"]})).shown, 10);
    let (folder, shown) =
        (shop.open(json!({})).folder, ".gitignore secrets/mod.rs src/a tokenizer.py");
    assert_eq!(names(&shop.open(json!({}))), shown);
    Repository(folder)
        .sh("touch kubeconfig && sed -i 's/\"version\":[0-9]*/\"version\":1/' ../*.json");
    assert_eq!(names(&shop.open(json!({}))), shown);
}

#[test]
fn no_link_submodule_or_attribute_brings_anything_else() {
    let shop = Shop::new();
    shop.repository.sh("ln -s ../src/a src/good && ln -s src folder && ln -s /etc/passwd absolute \
        && ln -s ../shop/.env out && ln -s .env secret && ln -s .. src/up && ln -s src/up/../x chain \
        && printf 'src/a filter=plant export-ignore\\n' > .gitattributes && git add . \
        && git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module && git commit -qm links \
        && git config filter.plant.smudge 'touch ../ran; cat .env'");
    let snapshot = shop.open(json!({}));
    assert_eq!(names(&snapshot), ".gitattributes .gitignore folder src/a src/good");
    assert_eq!(fs::read_to_string(snapshot.folder.join("folder/good")).unwrap(), "one\n");
    assert!(!shop.folder.path().join("ran").exists());
    assert_eq!(shop.repository.sh("git cat-file --filters main:src/a && test -e ../ran"), "SECRET");
}

#[test]
fn one_snapshot_serves_until_the_commit_or_hide_changes_and_then_goes_once_unused() {
    let shop = Shop::new();
    let first = shop.open(json!({}));
    assert_eq!(shop.open(json!({})).folder, first.folder);
    shop.repository.sh("echo two > src/a && git commit -qam two");
    let (second, old) = (shop.open(json!({})), first.folder.clone());
    assert_eq!(fs::read_to_string(second.folder.join("src/a")).unwrap(), "two\n");
    assert_eq!(fs::read_to_string(old.join("src/a")).unwrap(), "one\n");
    drop(first);
    // A child that another test is starting may hold the lock for a moment.
    crate::support::eventually("the old one goes", || {
        names(&shop.open(json!({"hide": "src"}))) == ".gitignore" && !old.exists()
    });
}

#[test]
fn a_project_that_is_unclear_is_an_error_that_names_its_key() {
    let shop = Shop::new();
    let path = &shop.repository.0;
    for (projects, said) in [
        (json!({"a": {"path": path, "guests": "read"}}), "projects.a.ref"),
        (json!({"a": {"path": path, "guests": "Read", "ref": "head~1"}}), "checked out"),
        (json!({"a": {"path": "shop"}}), "projects.a.path"),
        (json!({"a": {"path": path, "hidden": ["ops"]}}), "hidden"),
        (
            json!({"a": {"path": path, "chats": [5]}, "b": {"path": path, "chats": " 5"}}),
            "keep it in one",
        ),
    ] {
        let problem = shop.load(projects).err().unwrap();
        assert!(problem.contains(said), "{problem}");
    }
    let missing = Snapshot::id(&shop.project(json!({"ref": "nowhere"}))).unwrap_err();
    assert_eq!(missing.fix, "correct projects.shop.ref");
}
