//! Which agent answers by default, and in which folder: `/NAME` and `/cwd`.

use std::io;
use std::sync::Mutex;

use ringclaw_proxy::Home;
use tokio::task::spawn_blocking;

use super::invocation::Invocation;
use crate::agents::AgentSelection;
use crate::agents::folders;
use crate::approvals::Approvals;
use crate::authority::Event;
use crate::channels::Post;
use crate::config;
use crate::lock;
use crate::sessions::Sessions;

pub(crate) async fn switch(name: &str, selection: &AgentSelection, home: &Home) -> Post {
    let catalog = selection.catalog();
    let Some(Ok(spec)) = catalog.find(name) else {
        return Post::failure("That agent has left the config. /help lists the others.");
    };
    let name = spec.agent.name.as_str();
    let (home, default) = (home.clone(), name.to_owned());
    let save = move || config::edit(&home, |settings, _| settings.set("default_agent", &*default));
    match spawn_blocking(save).await.unwrap_or_else(|error| Err(io::Error::from(error).into())) {
        Ok(()) => {
            selection.switch(spec);
            Post::plain(format!("The default agent is now {name}."))
        }
        Err(error) => Post::failure(format!("The default agent is unchanged: {error}")),
    }
}

pub(crate) fn change_folder(
    typed: &str,
    from: &Invocation,
    selection: &AgentSelection,
    approvals: &Approvals,
    sessions: &Mutex<Sessions>,
    home: &Home,
) -> Post {
    let current = &from.agent.workspace;
    let chosen = match typed {
        "" => Ok(current.clone()),
        _ => folders::choose(typed, current, &selection.catalog().config, home),
    };
    match chosen {
        Ok(folder) if folder == *current => Post::plain(format!("Workspace: {}", folder.display())),
        Ok(folder) => {
            let text =
                format!("Workspace: {}\nYour next message here runs in it.", folder.display());
            selection.move_to(from.sender(), folder);
            // End the elevation of the session that the sender is leaving, where nobody would
            // notice it.
            drop(approvals.apply(Event::ElevatedOff(&from.session)));
            lock(sessions).end_if(|spec| spec.session.sender == *from.sender());
            Post::plain(text)
        }
        Err(barred) => Post::failure(barred),
    }
}
