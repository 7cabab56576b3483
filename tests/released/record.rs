use super::*;
use crate::ringcentral::*;
#[test]
fn record_old_home() {
    _ = fs::remove_dir_all("/tmp/ringclaw-c2c1318");
    let mut host = Upgraded::at(
        tempfile::Builder::new()
            .prefix("ringclaw-c2c1318")
            .rand_bytes(0)
            .tempdir_in("/tmp")
            .unwrap(),
    );
    let sh = |host: &Upgraded, s: &str| {
        let o = stdout(host.command("bash").current_dir(host.path("")).args(["-ec", s]));
        println!("$ {s}\n{o}");
        o
    };
    sh(
        &host,
        "mkdir -m700 home user; for r in project notes; do git init -q -b main --template= $r; (cd $r; git config user.name User; git config user.email user@example.test; echo 'The cart adds up.' > README.md; git add .; git commit -qm Begin); done; echo 'a log line' > user/build.log",
    );
    let config = r#"{
  "api_addr": "127.0.0.1:0",
  "agent_workspace": "@PROJECT@",
  "agent_allow_workspace_list": ["/tmp/ringclaw-c2c1318/notes"],
  "default_agent": "probe",
  "projects": { "shop": { "path": "@PROJECT@", "chats": ["group"], "guests": "read", "ref": "main" } },
  "agents": {
    "defaults": { "allow_write": true, "sandbox": { "mode": "all", "backend": "bubblewrap", "readPaths": ["@PROGRAMS@"] } },
    "probe": { "command": "@PROGRAMS@/ringclaw", "args": ["probe-agent", "--remember", "load"], "sandbox": { "workspaceAccess": "branch" } },
    "scribe": { "command": "@PROGRAMS@/ringclaw", "args": ["probe-agent", "--remember", "resume"], "cwd": "/tmp/ringclaw-c2c1318/notes", "sandbox": { "workspaceAccess": "rw" } }
  },
  "ringcentral": {
    "bot": { "server_url": "@SERVER@/", "token": "@TOKEN@" },
    "source_user_ids": ["700100"],
    "chat_ids": ["5500001"]
  }
}
"#;
    fs::write(
        host.path("home/config.json"),
        host.filled(&config.replace("@PROGRAMS@", "/tmp/old")),
    )
    .unwrap();
    fs::set_permissions(host.path("home/config.json"), PermissionsExt::from_mode(0o600)).unwrap();
    host.bot = Some(
        host.command("/tmp/old/ringclaw-bot")
            .stderr(File::create(host.path("log")).unwrap())
            .spawn()
            .unwrap(),
    );
    eventually("x", || host.server.world().sockets.is_listening());
    sh(
        &host,
        r#"c() { /tmp/old/ringclaw chat "$@"; }
      c 'self run echo one > one.txt'; c 'self run echo two > two.txt'; c --attach user/build.log 'Keep this log'
      c '/cron add "standup" every:24h "Say what changed"'
      c '/scribe self run echo first > draft.txt'; c '/scribe self run echo second > draft.txt'
      c --as owner '/scribe self run echo lost > crashed.txt'; c --as owner '/scribe crash' || true
      c '/cwd /tmp/ringclaw-c2c1318/notes'; c 'self run echo aside > aside.txt'; c '/cwd /tmp/ringclaw-c2c1318/project'; c 'said by the operator'
      c --group --as guest 'read README.md'; c --group --as guest 'said by a guest'; c --attach user/build.log 'Keep this log too'; /tmp/old/ringclaw usage; /tmp/old/ringclaw branches"#,
    );
    host.server.world().faults.outages.push("/posts".into());
    host.server.world().say(OPERATOR, DIRECT, "a reply that waits");
    eventually("x", || {
        fs::read_dir(host.path("home/journal")).unwrap().flatten().any(|f| {
            f.path().exists()
                && host.server.world().count("503 POST") + host.server.world().count("500 POST") > 0
        })
    });
    let mut bot = host.bot.take().unwrap();
    kill(Pid::from_raw(bot.id().cast_signed()), Signal::SIGTERM).unwrap();
    bot.wait().unwrap();
    fs::write(host.path("home/config.json"), config).unwrap();
    sh(
        &host,
        "rm -rf home/run home/api_token home/bot.lock; grep -rlE '/work|/root|/tmp/old' . || true; cat home/journal/* home/sessions.json; find home -type f | grep -v /.git/; tar --sort=name --owner=0 --group=0 --numeric-owner -czf /work/me/tests/released/c2c1318/machine.tar.gz home project notes user",
    );
}
