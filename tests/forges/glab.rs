//! GitLab's own client works with the GitLab stand-in, so that is more than our reading of the API.

use std::process::Command;

use ringclaw_proxy::programs;
use serde_json::Value;
use tempfile::TempDir;

use super::stand_in::{HEAD, Outcome, Say, StandIn, TOKEN};
use crate::support::{has_program, stdout};

struct Glab {
    forge: StandIn,
    home: TempDir,
}

impl Glab {
    fn start() -> Option<Self> {
        // It is never run with its usual settings, under which it looks for updates.
        (programs::find("glab", None).is_ok() || has_program("glab")).then_some(())?;
        let glab = Self { forge: StandIn::gitlab(), home: tempfile::tempdir().unwrap() };
        glab.run(&format!("config set api_protocol http --host {}", glab.host()));
        glab.run("config set telemetry false --global");
        for git in ["init -q", &format!("remote add origin {}", glab.forge.remote())] {
            stdout(Command::new("git").args(git.split(' ')).current_dir(glab.home.path()));
        }
        Some(glab)
    }

    fn host(&self) -> &str {
        self.forge.url.trim_start_matches("http://")
    }

    /// It knows no host but the stand-in.
    fn command(&self, arguments: &str) -> Command {
        let mut glab = Command::new("glab");
        glab.args(arguments.split(' ')).current_dir(self.home.path()).env_clear();
        glab.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.path()).envs([
            ("GITLAB_HOST", self.host()),
            ("GITLAB_TOKEN", TOKEN),
            ("GLAB_CHECK_UPDATE", "false"),
            ("GLAB_SEND_TELEMETRY", "false"),
            ("GLAB_NO_PROMPT", "true"),
        ]);
        glab
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> String {
        stdout(&mut self.command(arguments))
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(arguments)).unwrap()
    }

    #[track_caller]
    fn refusal(&self, arguments: &str) -> String {
        let ran = self.command(arguments).output().unwrap();
        assert!(!ran.status.success(), "{arguments}");
        String::from_utf8(ran.stderr).unwrap()
    }
}

#[test]
fn glab_takes_a_merge_request_from_its_draft_to_its_merge() {
    let Some(glab) = Glab::start() else { return };
    let create = "mr create --draft -s fix -b main -t Fix -d Why --yes";
    glab.run(create);
    assert!(glab.refusal(create).contains("409"));
    assert_eq!(glab.json("mr view fix -F json")["draft"], true);
    glab.run("mr update 1 --ready -d Because");
    let seen = glab.json("mr view 1 -F json");
    assert_eq!([&seen["title"], &seen["description"], &seen["sha"]], ["Fix", "Because", HEAD]);

    glab.forge.world().check(1, "test", Outcome::Passed).log = "all is well".into();
    assert_eq!(glab.json("mr view 1 -F json")["head_pipeline"]["status"], "success");
    assert_eq!(glab.json("ci get -p 1 -F json")["jobs"][0]["name"], "test");

    assert!(glab.refusal(&format!("mr merge 1 --yes --sha {}", "2".repeat(40))).contains("409"));
    glab.run(&format!("mr merge 1 --yes --squash --sha {HEAD}"));
    assert_eq!(glab.forge.world().pull(1).merged.as_deref(), Some("squash"));
}

#[test]
fn glab_reads_every_page_of_a_discussion_until_its_token_is_revoked() {
    let Some(glab) = Glab::start() else { return };
    glab.forge.world().page_size = 2;
    glab.forge.world().open("fix");
    for line in 1..=5 {
        glab.forge.world().pull(1).say("bob", Say::Line("a.txt", line), &format!("remark-{line}"));
    }
    let pages = glab.run("api --paginate projects/alice%2Fshop/merge_requests/1/discussions");
    assert_eq!(pages.matches("remark-").count(), 5);
    assert!(glab.run("mr view 1 --comments").contains("remark-1"));

    glab.forge.world().revoke_token();
    assert!(glab.refusal("mr view 1").contains("401"));
}
