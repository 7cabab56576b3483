//! Where a token comes from.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use ringclaw_proxy::repository::Git;
use tempfile::TempDir;

use super::*;

/// A repository whose only credential helper gives what its file `answer` holds.
fn repository() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let git = Git::at(folder.path());
    git.run(&["init", "-q"]).unwrap();
    for helper in ["", "!f() { cat >> asked; cat answer; }; f"] {
        git.run(&["config", "--add", "credential.helper", helper]).unwrap();
    }
    folder
}

fn store(repository: &TempDir, token: &str) {
    fs::write(repository.path().join("answer"), format!("username=me\npassword={token}\n"))
        .unwrap();
}

#[tokio::test]
async fn a_helper_is_asked_once_and_again_after_a_refusal() {
    let (server, folder, secrets) = (StandIn::gitlab(), repository(), Arc::new(Secrets::new([])));
    server.world().open(BRANCH);
    let (forges, settings) = (Forges::new(Arc::clone(&secrets)), Settings::default());
    let remote = server.remote().replace("://", "://me@");
    let get = async || forges.of(&remote, folder.path(), &settings).await?.get(1).await;
    assert_eq!(forges.calls(), 0);
    assert!(refusal(get().await).contains("no token for the forge; set forges.127.0.0.1.token"));

    store(&folder, TOKEN);
    get().await.unwrap();
    let (before, asked) =
        (forges.calls(), fs::read_to_string(folder.path().join("asked")).unwrap());
    assert!(
        asked.contains(&server.url.replace("http://", "host=")) && asked.contains("username=me")
    );
    store(&folder, "not-looked-at-yet");
    get().await.unwrap();
    assert_eq!(forges.calls(), before + 1);

    server.world().revoke_token();
    assert!(refusal(get().await).contains("from git's credential helper"));
    let renewed = server.world().token.clone();
    store(&folder, &renewed);
    get().await.unwrap();
    assert_eq!(secrets.remove(&format!("{TOKEN} {renewed}")), "[secret] [secret]");
}

#[tokio::test]
async fn the_config_comes_before_the_address_and_that_before_a_helper() {
    let (server, folder, secrets) = (StandIn::gitlab(), repository(), Arc::new(Secrets::new([])));
    store(&folder, "from-the-helper");
    let (forges, long) = (Forges::new(Arc::clone(&secrets)), "a".repeat(40));
    let cases = [
        ("me:in%2Bthe-address@", "'from-the-config'", "from-the-config"),
        ("me:in%2Bthe-address@", "null", "in+the-address"),
        (&format!("{long}:x-oauth-basic@"), "null", &long),
        (&format!("{long}@"), "null", &long),
        ("me@", "''", "from-the-helper"),
    ];
    for (login, token, sent) in cases {
        let settings = settings(&format!("{{'127.0.0.1': {{token: {token}}}}}")).unwrap();
        let remote = server.remote().replace("://", &format!("://{login}"));
        let said =
            refusal(forges.of(&remote, folder.path(), &settings).await.unwrap().get(1).await);
        assert_eq!(server.world().exchanges.last().unwrap().request.token.as_deref(), Some(sent));
        assert!(!said.contains(sent) && secrets.remove(sent) == "[secret]");
    }
    assert_eq!(secrets.remove("in%2Bthe-address"), "[secret]");
}

/// It runs itself again, since it needs a `gh` of its own on `PATH`.
#[tokio::test]
async fn gh_comes_before_a_helper_and_only_for_github() {
    const INNER: &str = "RINGCLAW_TEST_HAS_GH";
    let folder = repository();
    if std::env::var_os(INNER).is_none() {
        let gh = folder.path().join("gh");
        fs::write(&gh, "#!/bin/sh\necho \"$*\" | tr ' ' _\n").unwrap();
        fs::set_permissions(gh, fs::Permissions::from_mode(0o755)).unwrap();
        let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
        let mut again = Command::new(std::env::current_exe().unwrap());
        let ran = again.arg("gh_comes_before").env(INNER, "1").env("PATH", path).output().unwrap();
        return assert!(String::from_utf8_lossy(&ran.stdout).contains(" 1 passed"), "{ran:?}");
    }
    store(&folder, "from-the-helper");
    let (github, gitlab) = (StandIn::github(), StandIn::gitlab());
    let from_gh = github.url.replace("http://", "auth_token_--hostname_");
    for (server, sent) in [(github, &*from_gh), (gitlab, "from-the-helper")] {
        let forge = forges().of(&server.remote(), folder.path(), &Settings::default()).await;
        let said = refusal(forge.unwrap().get(1).await);
        assert_eq!(server.world().exchanges.last().unwrap().request.token.as_deref(), Some(sent));
        assert_eq!(said.contains("gh auth login"), sent == from_gh);
    }
}
