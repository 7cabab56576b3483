//! `ringclaw editor`.

use super::*;

fn editor(place: &Place, args: &[&str]) -> Command {
    let mut command = Command::new(RINGCLAW);
    command.arg("editor").args(args).env("PATH", place.path("bin"));
    command.env("RINGCLAW_HOME", "ringclaw").current_dir(place.path(""));
    command
}

#[test]
fn printed_editor_settings_start_each_agent_from_any_folder_with_no_path() {
    let mine = json!({"command": RINGCLAW, "args": ["probe-agent"], "allow_write": true});
    let place = Place::new(json!({"agents": {"my \"é\"": mine, "gone": {"command": "no-such"}}}));
    place.install("codex-acp");
    for (client, flags) in
        [("zed", &[][..]), ("JetBrains", &[]), ("acpx", &[]), ("zed", &["--allow-write"])]
    {
        let printed = stdout(editor(&place, &[client]).args(flags));
        let settings: Value = serde_json::from_str(&printed).unwrap();
        let all = settings[if client == "acpx" { "agents" } else { "agent_servers" }]
            .as_object()
            .unwrap();
        assert_eq!(all.len(), 2, "{printed}");
        for (name, entry) in all {
            assert_eq!(entry["type"] == "custom", client == "zed");
            let args = entry.get("argv").unwrap_or(&entry["args"]).as_array().unwrap();
            let mut words =
                entry.get("command").into_iter().chain(args).map(|it| it.as_str().unwrap());
            let mut command = Command::new(words.next().unwrap());
            command.args(words).env_clear().current_dir(place.path("work"));
            command.envs(crate::support::tapes());
            command
                .envs(entry["env"]["RINGCLAW_HOME"].as_str().map(|home| ("RINGCLAW_HOME", home)));
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
            Client::of(command, &place).opened().attempt("write made");
            let may_write = name.contains("my ") || !flags.is_empty();
            assert_eq!(
                fs::remove_file(place.path("work/made")).is_ok(),
                may_write,
                "{client} {name}"
            );
        }
    }
    let lua = stdout(&mut editor(&place, &["neovim"]));
    assert!(lua.contains(r#"["ringclaw_my \034\195\169\034"] = "#), "{lua}");
    assert!(
        lua.contains(&format!(r#""{PROXY}", "--", "{}" }}"#, place.name("bin/codex-acp"))),
        "{lua}"
    );
}

#[test]
fn no_editor_settings_are_printed_with_no_agent_or_a_wrong_flag() {
    let place = Place::new(json!({}));
    for (args, cause) in
        [(&["zed"][..], "npm install"), (&["zed", "--allow-grant", "5"], "allow-grant")]
    {
        let ran = editor(&place, args).output().unwrap();
        assert!(!ran.status.success() && ran.stdout.is_empty(), "{ran:?}");
        assert!(String::from_utf8_lossy(&ran.stderr).contains(cause), "{ran:?}");
    }
}
