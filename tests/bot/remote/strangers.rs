//! Strangers in numbers, and one who is approved while the config cannot be written.

use super::*;
use crate::faults::{Trouble, cap_memory, in_own_mounts, processes_in};

const STRANGERS: usize = 1000;

#[test]
fn a_flood_of_strangers_gets_nothing_and_holds_up_nobody() {
    let office =
        Office::new().on_demand().with("allow_group_mention_authorize", json!(true)).started();
    cap_memory(office.host.bot.as_ref().unwrap(), 64);
    let config = office.host.read("config.json");
    let before = office.server.world().calls.len();
    for n in 0..STRANGERS {
        let (mut world, id, chat) = (office.server.world(), format!("8{n}"), format!("9{n}"));
        world.add_chat(&chat, "Direct", &[BOT_ID, &id]);
        world.say(&id, &chat, "/full-access grant");
        world.mention(&id, TEAM, "self write reached");
    }
    office.catch_up();
    office.until("16 are asked about", || office.times_said(DIRECT, "Pending approval") == 16);
    office.logged("DEBUG", "16 strangers already wait", &[]);
    // RingCentral allows 50 such calls a minute, and an owner's message would wait behind them.
    assert!(office.server.world().calls.len() - before < 100);
    assert!(office.said(TEAM).is_empty() && processes_in(office.host.home.path()).is_empty());
    assert_eq!(office.host.read("config.json"), config);

    office.server.world().say(OPERATOR, DIRECT, "/full-access grant");
    office.hear(DIRECT, "Grant ACP full-access");
    let status = office.host.json("status");
    assert_eq!((&status["pending_challenges"], &status["grant"]), (&json!(17), &Value::Null));
    assert!(!office.host.path("workspace/reached").exists());
    office.mention(OWNER, TEAM, "self write reached");
    office.hear(TEAM, "reached: done");
    assert_eq!(office.server.world().limits.breaches, 0);
}

#[test]
fn a_config_that_cannot_be_written_stays_whole_and_admits_nobody_for_good() {
    in_own_mounts(|| {
        for trouble in Trouble::ALL {
            let office =
                Office::new().on_demand().with("allow_group_mention_authorize", json!(true));
            let (disk, _logs) = office.host.move_to_disk();
            let (config, office) = (office.host.read("config.json"), office.started());
            office.mention(STRANGER, TEAM, "hello");
            office.hear(DIRECT, "Pending approval");
            let id = office.host.json("approval")[0]["id"].take();
            disk.during(trouble, || {
                let ran = office.host.run(&["approval", text_of(&id)]);
                match trouble {
                    // The audit log's last block still has room.
                    Trouble::Full => drop(office.hear(DIRECT, "The config could not be written")),
                    Trouble::ReadOnly => ran.failed_with("nothing was approved"),
                }
            });
            assert_eq!(office.host.read("config.json"), config);
            let office = office.stopped().started();
            office.mention(STRANGER, TEAM, "hello");
            office.until("they are a stranger still", || {
                office.times_said(DIRECT, "Pending approval") == 2
            });
        }
    });
}
