//! Which agent answers by default, and in which folder: `/NAME` and `/cwd`.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use futures_util::future::join_all;
use tokio::task::spawn_blocking;

use super::invocation::Invocation;
use crate::agents::folders;
use crate::approvals::Approvals;
use crate::authority::Event;
use crate::channels::Post;
use crate::config;
use crate::identity::Session;
use crate::lock;
use crate::routing::Router;
use crate::session_list::{Record, State};
use crate::sessions::Sessions;

pub(crate) async fn switch(name: &str, from: &Invocation, router: &Router) -> Post {
    let Router { selection, list, home } = router;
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
            let is_another = |id: &mut _| list.get(*id).is_none_or(|picked| picked.agent() != name);
            let picked = list.seat(&from.at.seat()).session.take_if(is_another);
            picked.inspect(|_| _ = list.change_seat(from.at.seat(), |seat| seat.session = None));
            Post::plain(format!("The default agent is now {name}."))
        }
        Err(error) => Post::failure(format!("The default agent is unchanged: {error}")),
    }
}

pub(crate) async fn change_folder(
    typed: &str,
    from: &Invocation,
    router: &Router,
    approvals: &Approvals,
    sessions: &Mutex<Sessions>,
) -> Post {
    let (Router { selection, list, home }, current) = (router, &from.agent.workspace);
    let chosen = match typed {
        "" => Ok(current.clone()),
        _ => folders::choose(typed, current, &selection.catalog().config, home),
    };
    let folder = match chosen {
        Ok(folder) if folder != *current => folder,
        Ok(folder) => {
            // They may be there only through a session that they have resumed.
            let choose = || {
                list.change_seat(from.sender().seat(None), |seat| {
                    seat.folder = Some(folder.clone())
                })
            };
            (!typed.is_empty()).then(choose);
            return Post::plain(format!("Workspace: {}", from.shown(&folder)));
        }
        Err(barred) => return Post::failure(barred),
    };
    carry_choices(from, &folder, router);
    list.change_seat(from.at.seat(), |seat| seat.session = None);
    let saved =
        list.change_seat(from.sender().seat(None), |seat| seat.folder = Some(folder.clone()));
    router.give_thread_to_usual(&from.at, from.thread.as_ref());
    // End the elevation of the session that the sender is leaving, where nobody would notice it.
    drop(approvals.apply(Event::ElevatedOff(&from.session)));
    let is_left = |it: &Session| it.sender == *from.sender() && !list.stands_apart(it.id);
    let ending = lock(sessions).end_if(|spec| is_left(&spec.session));
    // The new folder may hold a repository that those agents could write.
    join_all(ending).await;
    let unsaved = saved.warning().await;
    Post::plain(format!(
        "Workspace: {}\nYour next message here runs in it.{unsaved}",
        from.shown(&folder)
    ))
}

/// Gives the sender's sessions in another folder the model and mode that they have in this one.
fn carry_choices(from: &Invocation, folder: &Path, router: &Router) {
    let (list, catalog) = (&router.list, router.selection.catalog());
    let is_left = |it: &&Record| {
        let is_usual = it.state == State::Usual
            && it.folder() == from.session.folder
            && it.key.place == from.session.key.place;
        it.id == from.session.id || (is_usual && from.at.is_start_of(it))
    };
    for left in list.of_owners().iter().filter(is_left) {
        let Some(Ok(agent)) = catalog.find(left.agent()) else { continue };
        let next =
            router.usual(&from.at, router.placed(&from.at, agent, Some(folder.into()))).session;
        if left.choices.model.is_some() || left.choices.mode.is_some() {
            list.keep(&next, |record| record.choices.take_on(&left.choices));
        }
    }
}
