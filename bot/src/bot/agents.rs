//! Which agent a message is for, and where that works: `/NAME` and `/cwd`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Bot, Caller};
use crate::channels::Post;
use crate::commands::{self, Command, Refusal};
use crate::conversation::Key;
use crate::roster::{Recipe, Roster};
use crate::trust::Standing;
use crate::{config, lock, workspace};

/// What the bot runs with now.
pub(super) struct Lineup {
    pub(super) roster: Arc<Roster>,
    /// The roster's default, until the operator switches.
    pub(super) default: Arc<Recipe>,
    /// Where `/cwd` has moved an operator's conversations in a chat.
    pub(super) folders: HashMap<Key, PathBuf>,
}

impl Lineup {
    pub(super) fn new(roster: Roster) -> Self {
        let default = Arc::clone(&roster.default);
        Self { roster: Arc::new(roster), default, folders: HashMap::new() }
    }

    /// The recipe, in the folder that this sender has chosen here.
    pub(super) fn place(&self, recipe: &Arc<Recipe>, key: &Key) -> Arc<Recipe> {
        self.folders.get(key).map_or_else(
            || Arc::clone(recipe),
            |folder| Arc::new(Recipe { workspace: folder.clone(), ..Recipe::clone(recipe) }),
        )
    }
}

impl Bot {
    pub(crate) fn roster(&self) -> Arc<Roster> {
        Arc::clone(&lock(&self.lineup).roster)
    }

    pub(crate) fn default_agent(&self) -> Arc<Recipe> {
        Arc::clone(&lock(&self.lineup).default)
    }

    /// The agent that this sender talks to here, unless they name another.
    pub(super) fn recipe(&self, key: &Key) -> Arc<Recipe> {
        let lineup = lock(&self.lineup);
        lineup.place(&lineup.default, key)
    }

    /// Reads a message. A leading `/NAME` changes the caller's agent, and is taken off the text.
    pub(super) fn read(
        &self,
        text: &mut String,
        caller: &mut Caller<'_>,
    ) -> Result<Option<Command>, Refusal> {
        let (standing, direct) = (caller.standing, caller.key.chat.direct);
        let lineup = lock(&self.lineup);
        if let Some((name, rest)) = commands::addressee(text)
            && let Some(found) = lineup.roster.find(&name)
        {
            let recipe = found.map_err(|why| match standing {
                Standing::Guest => Refusal::Agent("the operator has to set it up".into()),
                _ => Refusal::Agent(why.to_string()),
            })?;
            if rest.is_empty() {
                return commands::switch(&name, standing, direct).map(Some);
            }
            caller.recipe = lineup.place(recipe, &caller.key);
            *text = rest.into();
        }
        commands::read(text, standing, direct)
    }

    pub(super) fn help(&self, caller: &Caller<'_>) -> String {
        let roster = self.roster();
        let agents = roster.usable().map(|(name, recipe)| match &recipe.agent.aliases[..] {
            [] => name.into(),
            aliases => format!("{name} ({})", aliases.join(", ")),
        });
        let commands = commands::help(caller.standing, caller.key.chat.direct);
        format!("{commands}\nAgents: {}", agents.collect::<Vec<_>>().join(", "))
    }

    pub(super) fn switch(&self, name: &str) -> Post {
        let roster = self.roster();
        let Some(Ok(recipe)) = roster.find(name) else { return Post::failure(Refusal::Unknown) };
        let name = recipe.agent.name.as_str();
        match config::edit(&self.launcher.home, |settings, _| settings.set("default_agent", name)) {
            Ok(()) => {
                lock(&self.lineup).default = Arc::clone(recipe);
                Post::plain(format!("The default agent is now {name}."))
            }
            Err(error) => Post::failure(format!("The default agent is unchanged: {error}")),
        }
    }

    pub(super) fn change_folder(&self, typed: &str, caller: &Caller<'_>) -> Post {
        let current = &caller.recipe.workspace;
        let chosen = match typed {
            "" => Ok(current.clone()),
            _ => workspace::choose(typed, current, &self.roster().config, &self.launcher.home),
        };
        match chosen {
            Ok(folder) if folder == *current => {
                Post::plain(format!("Workspace: {}", folder.display()))
            }
            Ok(folder) => {
                let text =
                    format!("Workspace: {}\nYour next message here runs in it.", folder.display());
                lock(&self.lineup).folders.insert(caller.key.clone(), folder);
                lock(&self.conversations).end_if(|key, _| *key == caller.key);
                Post::plain(text)
            }
            Err(barred) => Post::failure(barred),
        }
    }
}
