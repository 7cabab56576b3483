//! The whole of what a newcomer reads. `INSTA_UPDATE=always` rewrites the snapshots after a change.
#![cfg(test)]

mod newcomer;

use insta::assert_snapshot;

use self::newcomer::Newcomer;

#[test]
fn setup_and_the_checks_after_it() {
    let Some(user) = Newcomer::new() else { return };
    assert_snapshot!("setup", user.run(&["setup"]));
    assert_snapshot!("setup_again", user.run(&["setup"]));
    assert_snapshot!("doctor", user.run(&["doctor"]));
    assert_snapshot!("explain", user.run(&["sandbox", "explain"]));
}

#[test]
fn help_and_status_for_each_role() {
    let Some(mut user) = Newcomer::new() else { return };
    user.run(&["setup"]);
    user.start_bot();
    for role in ["operator", "owner", "guest"] {
        let say = |text| user.run(&["chat", "--as", role, text]);
        // Until a turn has ended, the status depends on how far the agent's start has come.
        say("hello");
        assert_snapshot!(format!("help_{role}"), say("/help"));
        assert_snapshot!(format!("status_{role}"), say("/status"));
    }
}
