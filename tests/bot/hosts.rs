//! A new host is a challenge. The host here is `localhost`, whose address alone is listed.

use std::process::Child;
use std::time::Duration;

use serde_json::json;

use super::{Host, finish};
use crate::registry::Registry;
use crate::support::{Suspend, eventually, has_backend, has_program};

struct Scene {
    host: Host,
    registry: Registry,
    name: String,
}

impl Scene {
    fn new(prepare: impl FnOnce(&mut Host)) -> Option<Self> {
        (has_backend("bubblewrap") && has_program("curl")).then(|| {
            let registry = Registry::start();
            let network = json!({"ask": true, "allow": [format!("127.0.0.1:{}", registry.port)]});
            let mut host = Host::new(json!({"sandbox": {"mode": "all", "network": network}}));
            prepare(&mut host);
            host.start();
            Self { host, name: format!("localhost:{}", registry.port), registry }
        })
    }

    fn fetch(&self) -> String {
        format!("self run curl -s --noproxy '' http://{}/", self.name)
    }

    /// Starts a turn, and gives it with its challenge's id.
    fn asks(&self, speaker: &str, step: &str) -> (Child, String) {
        let turn = self.host.spawn(&["chat", "--as", speaker, step]);
        eventually("the host is asked", || self.host.json("approval") != json!([]));
        let challenge = &self.host.json("approval")[0];
        assert_eq!(challenge["intent"], format!("connect to {}", self.name));
        assert_eq!(self.registry.heard(), [""; 0]);
        (turn, challenge["id"].as_str().unwrap().into())
    }

    fn reaches_unasked(&self, speaker: &str) -> bool {
        self.host.say(speaker, &self.fetch());
        !self.registry.heard().is_empty()
    }
}

#[test]
fn a_package_install_waits_for_its_new_host_and_completes_only_if_approved() {
    let Some(scene) = Scene::new(|_| {}).filter(|_| has_program("npm")) else { return };
    let install = format!(
        "self run no_proxy= NO_PROXY= npm install --no-audit --no-update-notifier \
         --registry http://{} greeting 2>&1 && node -p 'require(\"greeting\")'",
        scene.name
    );
    let (turn, id) = scene.asks("operator", &install);
    scene.host.ok(&["approval", "deny", &id]);
    let said = finish(turn).out;
    assert!(said.contains(&format!("403 RingClaw: {} was not approved", scene.name)), "{said}");
    scene.host.hears("operator", &format!("refused: `{} was not approved", scene.name));

    let (turn, id) = scene.asks("operator", &install);
    scene.host.ok(&["approval", &id]);
    let said = finish(turn).out;
    assert!(said.contains("hello from the registry"), "{said}");
}

#[test]
fn a_new_hosts_approval_is_for_one_conversation_until_new_or_revoke() {
    let Some(scene) = Scene::new(|_| {}) else { return };
    for end in [&["chat", "/new"][..], &["revoke"]] {
        let (turn, id) = scene.asks("operator", &scene.fetch());
        scene.host.ok(&["approval", &id]);
        finish(turn);
        assert_eq!(scene.registry.heard().len(), 1);
        assert!(scene.reaches_unasked("operator"));
        let (turn, id) = scene.asks("owner", &scene.fetch());
        scene.host.ok(&["approval", "deny", &id]);
        finish(turn);
        scene.host.ok(end);
    }
    // A revoke does not wait for a connection that waits, and refuses it.
    let (turn, id) = scene.asks("operator", &scene.fetch());
    scene.host.ok(&["revoke"]);
    assert!(finish(turn).out.contains("was not approved"));
    scene.host.run(&["approval", &id]).failed_with("already denied");
    assert!(!scene.reaches_unasked("guest"));
    assert_eq!(scene.host.audited("network_asked").len(), 5);
}

#[test]
fn an_unanswered_new_host_fails_with_its_name_and_can_be_approved_later() {
    let Some(scene) = Scene::new(|host| host.clock = Some(Suspend::new())) else { return };
    let (turn, id) = scene.asks("operator", &scene.fetch());
    scene.host.clock.as_ref().unwrap().pass(Duration::from_secs(301));
    let said = finish(turn).out;
    assert!(said.contains(&format!("RingClaw: {} was not approved", scene.name)), "{said}");
    assert_eq!(scene.registry.heard(), [""; 0]);

    scene.host.clock.as_ref().unwrap().pass(Duration::from_secs(24 * 60));
    scene.host.ok(&["approval", &id]);
    // The probe agent repeats what it is told.
    scene.host.hears("operator", &format!("may now connect to {}", scene.name));
    assert!(scene.reaches_unasked("operator"));
}

#[test]
fn always_saves_a_new_host_for_every_session_with_no_restart() {
    let Some(scene) = Scene::new(|_| {}) else { return };
    let grant = scene.host.challenge("1m");
    scene.host.run(&["approval", &grant, "--always"]).failed_with("only for a new host");
    scene.host.ok(&["approval", "deny", &grant]);

    let (turn, id) = scene.asks("owner", &scene.fetch());
    let said = scene.host.ok(&["approval", &id, "--always"]);
    assert!(said.ends_with("Saved in agents.probe.sandbox.network.allow."), "{said}");
    finish(turn);
    scene.host.hears("owner", &format!("`{}` waits for the operator's approval", scene.name));
    assert_eq!(scene.registry.heard().len(), 1);
    scene.host.ok(&["revoke"]);
    assert!(scene.reaches_unasked("operator") && scene.reaches_unasked("owner"));
    scene.host.say("operator", "/reload");
    assert!(scene.reaches_unasked("operator") && !scene.reaches_unasked("guest"));
}
