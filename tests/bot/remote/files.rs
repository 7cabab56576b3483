//! Files in and out, and quotations.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{OWNERS_CHAT, Office};
use crate::ringcentral::*;
use crate::support::{RINGCLAW, has_backend};

impl Office {
    fn file(&self, name: &str, served: Served) -> Value {
        let mut world = self.server.world();
        let uri = format!("{}/file/{}", self.server.url, world.served.len());
        world.served.push(served);
        json!({"id": "66001", "type": "File", "name": name, "contentUri": uri})
    }

    fn attach(&self, sender: &str, chat: &str, file: Value) {
        let fields = json!({"text": format!("![:Person]({BOT_ID})"), "attachments": [file]});
        self.server.world().post(sender, chat, fields);
    }

    fn dm(&self, text: &str) {
        self.server.world().say(OWNER, OWNERS_CHAT, text);
    }

    fn uploads(&self) -> Vec<(String, String)> {
        let world = self.server.world();
        assert!(world.uploads.iter().all(|upload| upload.chat == OWNERS_CHAT));
        let text = |bytes| String::from_utf8_lossy(bytes).into();
        world.uploads.iter().map(|upload| (upload.name.clone(), text(&upload.bytes))).collect()
    }
}

fn bytes(text: &str) -> Served {
    Served::Bytes(text.into())
}

fn path_in(reply: &str) -> &str {
    reply.split_once("attached ").unwrap().1.split_once(" (read-only)").unwrap().0
}

#[test]
fn an_owners_file_is_kept_for_the_agent_and_a_guests_goes_in_as_content() {
    let office = Office::new().started();
    office.attach(OWNER, OWNERS_CHAT, office.file("build log.txt", bytes("line one")));
    let reply = office.hear(OWNERS_CHAT, "build-log.txt");
    assert_eq!(fs::read_to_string(path_in(&reply)).unwrap(), "line one");
    office.attach(STRANGER, TEAM, office.file("stranger.txt", bytes("unheard")));
    office.attach(GUEST, TEAM, office.file("notes.txt", bytes("line two")));
    assert!(!office.hear(TEAM, "line two").contains("files/"));
    office.attach(GUEST, TEAM, office.file("a.bin", bytes("\0")));
    office.hear(TEAM, "a guest can send only images");
    assert_eq!(office.server.world().count("GET file/1"), 0);
}

#[test]
fn a_file_name_with_dots_an_endless_download_and_a_redirect_to_a_private_address_are_refused() {
    let (office, other) = (Office::new().on_demand().started(), StandIn::start());
    let elsewhere = format!("{}/file/0", other.url);
    let foreign = json!({"type": "File", "name": "c.txt", "contentUri": elsewhere});
    for (file, why) in [
        (office.file("../../planted", bytes("x")), "its name is a path"),
        (office.file("a.txt", Served::Endless), "over 30 MB"),
        (office.file("b.txt", Served::Redirect(elsewhere)), "no public https"),
        (office.file("d.txt", Served::Redirect("/file/3".into())), "over 5 times"),
        (foreign, "no file host"),
    ] {
        office.attach(OWNER, OWNERS_CHAT, file);
        assert!(office.hear(OWNERS_CHAT, why).starts_with("Not run"));
    }
    assert!(other.world().calls.is_empty());
    assert!(!office.host.path("files").exists() && !office.has_session(OWNER, OWNERS_CHAT));
}

#[test]
fn a_download_follows_a_redirect_and_waits_out_a_429() {
    let office = Office::new().started();
    office.file("real.txt", Served::Later("at last".into()));
    office.attach(OWNER, OWNERS_CHAT, office.file("moved.txt", Served::Redirect("/file/0".into())));
    let reply = office.hear(OWNERS_CHAT, "moved.txt");
    assert_eq!(fs::read_to_string(path_in(&reply)).unwrap(), "at last");
}

#[test]
fn a_slow_file_keeps_its_place_and_holds_up_no_other_chat_and_no_stop() {
    let office = Office::new().started();
    office.attach(OWNER, OWNERS_CHAT, office.file("slow.txt", Served::Stalled));
    office.until("the download begins", || office.server.world().count("GET file/0") == 1);
    office.dm("overtaker");
    office.mention(OWNER, TEAM, "elsewhere");
    office.hear(TEAM, "elsewhere");
    office.dm("/stop");
    office.until("both are stopped", || office.times_said(OWNERS_CHAT, "Stopped before") == 2);
    assert_eq!(office.times_said(OWNERS_CHAT, "overtaker"), 0);
}

#[test]
fn an_attached_file_can_be_read_and_not_written_under_the_shield_and_each_backend() {
    for (mode, backend) in [("off", "bubblewrap"), ("all", "bubblewrap"), ("all", "landlock")] {
        if !has_backend(backend) {
            continue;
        }
        let sandbox = json!({"mode": mode, "backend": backend, "workspaceAccess": "rw"});
        let host = crate::bot::Host::running(json!({"allow_write": true, "sandbox": sandbox}));
        let file = host.path("sent.txt");
        fs::write(&file, "marmalade").unwrap();
        let reply = host.ok(&["chat", "--attach", file.to_str().unwrap()]);
        let path = path_in(&reply);
        for step in ["read", "self read"] {
            let read = host.say("operator", &format!("{step} {path}"));
            assert!(read.contains("marmalade"), "{mode} {backend}: {read}");
            assert!(!host.say("owner", &format!("{step} {path}")).contains("marmalade"));
        }
        host.say("operator", &format!("self write {path}"));
        assert_eq!(fs::read_to_string(path).unwrap(), "marmalade");
        host.say("operator", "/close");
        assert!(!fs::exists(path).unwrap());
    }
}

#[test]
fn a_thread_brings_its_post_as_a_quotation_and_a_strangers_only_if_allowed() {
    for quote_others in [false, true] {
        let office = Office::new().with("quote_others", json!(quote_others)).started();
        let answer = |author, words: &str| {
            let text = format!("/new\nACTION:NOTE title=x\n{words}\nEND_ACTION");
            let root = office.server.world().say(author, TEAM, &text);
            let text = format!("![:Person]({BOT_ID}) what of it?");
            office.server.world().post(OWNER, TEAM, json!({"text": text, "parentPostId": root}));
        };
        answer(OWNER, "mine");
        assert!(office.hear(TEAM, "mine").contains("a quotation"));
        answer(STRANGER, "theirs");
        if quote_others {
            office.hear(TEAM, "theirs");
        } else {
            office.hear(TEAM, "does not see the post");
            office.hear(TEAM, "what of it?");
            assert_eq!(office.times_said(TEAM, "theirs"), 0);
        }
        assert!(office.server.world().notes.is_empty());
    }
}

#[test]
fn get_and_the_file_action_send_only_what_is_within_the_workspace() {
    let (office, user) = (Office::new(), tempfile::tempdir().unwrap());
    let (shop, ssh) = (user.path().join("shop"), user.path().join(".ssh"));
    [&shop, &ssh].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    for name in ["../.ssh/config", "../beside", "report", "out.log", ".env"] {
        fs::write(shop.join(name), name).unwrap();
    }
    fs::write(shop.join(".gitignore"), "*.log").unwrap();
    fs::write(shop.join("copied"), BOT_TOKEN).unwrap();
    symlink(&ssh, shop.join("keys")).unwrap();
    symlink("report", shop.join("latest")).unwrap();
    office.host.set("agent_workspace", json!(shop));
    let office = office.started();
    let act = |fields| format!("ACTION:FILE path={fields}\nEND_ACTION");
    for (text, why) in [
        ("/get keys/config".into(), "within the workspace"),
        ("/get ../beside".into(), "within the workspace"),
        ("/get copied".into(), "holds a token"),
        (act("keys/config"), "within the workspace"),
        (act("out.log"), "git ignores it"),
        (act(".env"), "looks like a secret"),
        (act("report chatid=Design"), "only to this chat"),
        ("/get “latest”".into(), "Sent report"),
        ("/get out.log".into(), "Sent out.log"),
        (act("report"), "Sent report"),
    ] {
        let before = office.times_said(OWNERS_CHAT, why);
        office.dm(&text);
        office.until(&text, || office.times_said(OWNERS_CHAT, why) > before);
    }
    office.mention(GUEST, TEAM, &act("report"));
    office.hear(TEAM, "only an owner gets files");
    let sent = ["report", "out.log", "report"].map(|name| (name.into(), name.into()));
    assert_eq!(office.uploads(), sent);
}

#[test]
fn the_file_action_sends_no_secret_and_nothing_that_git_ignores_globally() {
    let (mut office, user) = (Office::new(), tempfile::tempdir().unwrap());
    let shop = crate::repository::Repository::new(&user.path().join("shop"));
    shop.sh("for f in .htpasswd release.keystore usual named tokenizer.py; do echo x > $f; done \
        && echo amqp://app:hunter2@queue > notes && mkdir ../git && echo usual > ../git/ignore \
        && echo named > ../rules && git config -f ../git/config core.excludesFile $PWD/../rules");
    office.host.set("agent_workspace", json!(shop.0));
    let mut bot = office.host.command(crate::support::BOT, &[]);
    bot.env("XDG_CONFIG_HOME", user.path())
        .stderr(fs::File::create(office.host.path("log")).unwrap());
    office.host.bot = Some(bot.spawn().unwrap());
    office.listening();
    let act = |name| office.dm(&format!("ACTION:FILE path={name}\nEND_ACTION"));
    let refused = [".htpasswd", "release.keystore", "notes", "usual", "named", ".git/config"];
    for (before, name) in refused.into_iter().enumerate() {
        act(name);
        office.until(name, || office.times_said(OWNERS_CHAT, "like a secret") > before);
    }
    assert_eq!(office.uploads(), []);
    shop.sh("rm ../rules ../git/ignore");
    for name in ["usual", "named", "tokenizer.py"] {
        act(name);
        office.hear(OWNERS_CHAT, &format!("Sent {name}"));
    }
}

#[test]
fn on_a_branch_get_reads_the_clone_and_a_long_diff_is_one_whole_file() {
    if !has_backend("bubblewrap") {
        return;
    }
    let (office, folder) = (Office::new(), tempfile::tempdir().unwrap());
    let repository = crate::repository::Repository::new(&folder.path().join("shop"));
    office.host.set("agent_workspace", json!(repository.0));
    office.host.set("agents.probe.allow_write", json!(true));
    office.host.set("agents.probe.sandbox", json!({"mode": "all", "workspaceAccess": "branch"}));
    let office = office.started();
    office.dm("self run seq 9000 >numbers");
    office.hear(OWNERS_CHAT, "+9000");
    office.dm("/get numbers");
    office.hear(OWNERS_CHAT, "Sent numbers");
    office.dm("/diff");
    office.hear(OWNERS_CHAT, "changes.diff");
    let uploads = office.uploads();
    assert!(uploads[0].1.ends_with("\n9000\n") && uploads[1].1.ends_with("\n+9000\n"));
    assert!(!repository.0.join("numbers").exists());
}

#[test]
fn long_code_goes_as_a_file_and_stays_in_the_reply_if_the_upload_fails() {
    let (office, code) = (Office::new().started(), "let x = 1;\n".repeat(1000));
    office.dm(&format!("Before\n```rust\n{code}```\nAfter"));
    assert_eq!(office.hear(OWNERS_CHAT, "After"), "Before\n(Sent as the file code-1.txt.)\nAfter");
    office.server.world().faults.inject("POST files", Fault::Forbidden);
    office.dm(&format!("```rust\n{code}```\nAgain"));
    office.hear(OWNERS_CHAT, "Again");
    assert_eq!(office.said(OWNERS_CHAT).concat().matches("let x = 1;").count(), 1000);
    assert_eq!(office.uploads(), [("code-1.txt".into(), code)]);
}

#[test]
fn an_image_in_a_reply_is_uploaded() {
    // The probe agent, with each piece of its reply turned into an image.
    let image = r#""type":"image","mimeType":"image/gif","data":"R0lGODlh""#;
    let text = r#""text":"[^"]*","type":"text""#;
    let script = format!(r#""$0" probe-agent | sed -u 's|{text}|{image}|'"#);
    let office = Office::new();
    office.host.set("agents.probe", json!({"command": "sh", "args": ["-c", script, RINGCLAW]}));
    let office = office.started();
    office.dm("draw");
    office.hear(OWNERS_CHAT, "Sent an image");
    assert_eq!(office.uploads(), [("image.gif".into(), "GIF89a".into())]);
}
