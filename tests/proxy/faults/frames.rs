//! Frames that are too long or too deep, while the proxy's memory is capped.

use super::*;

/// In mebibytes. A buffer that doubles takes 128 to hold the longest frame.
const CAP: usize = 160;
const TOO_DEEP: &str = "nested more than 127 deep";

#[test]
fn an_endless_frame_from_either_side_ends_the_proxy_within_its_memory() {
    for side in ["agent", "client"] {
        let place = Place::new(json!({}));
        let flood = r#"write; printf '"content":"'; tr '\0' a < /dev/zero"#;
        let mut client = place.faulty(if side == "agent" { flood } else { "sleep 600" });
        cap_memory(&client.proxy, CAP);
        client.begin(MISBEHAVE);
        let mut input = client.proxy.stdin.as_ref().unwrap();
        while side == "client" && input.write_all(&[b'a'; 1 << 16]).is_ok() {}
        let why = format!("the {side} sent a frame larger than 64 MiB, the limit");
        assert_eq!(client.reply()["error"]["message"], why);
        assert_eq!(client.close(), Some(1));
        place.logged(&why);
        assert!(!place.path("work/file").exists());
        place.no_process_is_left();
    }
}

#[test]
fn an_agents_frame_nested_a_million_deep_is_refused_and_the_session_goes_on() {
    for (depth, passes) in [(1_000_000, false), (100, true)] {
        let place = Place::new(json!({}));
        let mut client = place.faulty(&format!(
            r#"write; printf '"content":"","_meta":'; nest {depth}; echo '}}}}'
            read -r answer; echo "$answer" > heard
            answer "{{\"_meta\":$(nest {depth})}}"; continue"#
        ));
        cap_memory(&client.proxy, CAP / 5);
        assert_eq!(client.misbehave()["error"]["message"].to_string().contains(TOO_DEEP), !passes);
        assert_eq!(place.read("work/heard").contains(TOO_DEEP), !passes);
        assert_eq!(place.path("work/file").exists(), passes);
        client.still_answers();
    }
}

#[test]
fn a_clients_frame_nested_a_million_deep_is_refused_and_the_session_goes_on() {
    let head = r#"{"id":1,"method":"session/prompt","params":{"sessionId":"s","prompt":[],"deep":"#;
    for (open, close) in [("[", "]"), (r#"{"a":"#, "}")] {
        let place = Place::new(json!({}));
        let mut client = place.faulty("touch reached");
        cap_memory(&client.proxy, CAP / 5);
        for (depth, passes) in [(1_000_000, false), (100, true)] {
            let (open, close) = (open.repeat(depth), close.repeat(depth));
            let frame = format!("{head}{open}\"{MISBEHAVE}\"{close}}}}}\n");
            client.proxy.stdin.as_ref().unwrap().write_all(frame.as_bytes()).unwrap();
            assert_eq!(client.reply()["error"]["message"].to_string().contains(TOO_DEEP), !passes);
            assert_eq!(place.path("work/reached").exists(), passes);
        }
    }
}

#[test]
fn an_agents_frame_of_a_million_values_is_not_built_as_a_tree() {
    for (count, passes) in [(1_000_000, false), (100, true)] {
        let place = Place::new(json!({}));
        let mut client = place.faulty(&format!(
            r#"printf '{{"id":"t","method":"terminal/create","params":{{"sessionId":"s",'
            printf '"command":"touch","args":['; yes '"file",' | head -n {count} | tr -d '\n'
            echo '"file"]}}}}'; read -r answer; echo "$answer" > heard"#
        ));
        cap_memory(&client.proxy, CAP / 4);
        client.misbehave();
        assert_eq!(place.read("work/heard").contains("over 100000 values"), !passes);
        eventually("the command's effect", || place.path("work/file").exists() == passes);
        client.still_answers();
    }
}
