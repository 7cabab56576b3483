//! Which agent answers by default, and in which folder: `/NAME` and `/cwd`.

use std::sync::Mutex;

use ringclaw_proxy::Home;

use super::invocation::Invocation;
use crate::channels::Post;
use crate::conversation::Conversations;
use crate::lineup::Lineup;
use crate::{config, lock, workspace};

pub(crate) fn switch(name: &str, lineup: &Lineup, home: &Home) -> Post {
    let roster = lineup.roster();
    let Some(Ok(spec)) = roster.find(name) else {
        return Post::failure("That agent has left the config. /help lists the others.");
    };
    let name = spec.agent.name.as_str();
    match config::edit(home, |settings, _| settings.set("default_agent", name)) {
        Ok(()) => {
            lineup.switch(spec);
            Post::plain(format!("The default agent is now {name}."))
        }
        Err(error) => Post::failure(format!("The default agent is unchanged: {error}")),
    }
}

pub(crate) fn change_folder(
    typed: &str,
    from: &Invocation,
    lineup: &Lineup,
    conversations: &Mutex<Conversations>,
    home: &Home,
) -> Post {
    let current = &from.agent.workspace;
    let chosen = match typed {
        "" => Ok(current.clone()),
        _ => workspace::choose(typed, current, &lineup.roster().config, home),
    };
    match chosen {
        Ok(folder) if folder == *current => Post::plain(format!("Workspace: {}", folder.display())),
        Ok(folder) => {
            let text =
                format!("Workspace: {}\nYour next message here runs in it.", folder.display());
            lineup.move_to(from.sender(), folder);
            lock(conversations).end_if(|spec| spec.conversation.sender == *from.sender());
            Post::plain(text)
        }
        Err(barred) => Post::failure(barred),
    }
}
