//! `--project NAME`.

use super::Agents;
use crate::repository::NoSnapshot;
use crate::{Project, Role};

impl Agents {
    /// The project with this name, if a session of `role` is one that reads its snapshot.
    pub fn read_by(&self, role: Role, name: &str) -> Result<Project, NoSnapshot> {
        let (cause, fix) = match self.project(name) {
            _ if role != Role::Guest => {
                ("only a guest reads a project's snapshot".into(), "add --role guest".into())
            }
            Some(project) if project.guests_read => return Ok(project.clone()),
            Some(Project { name, .. }) => (
                format!("guests may not read the project {name:?}"),
                format!("set projects.{name}.guests to \"read\""),
            ),
            None => {
                let known: Vec<_> = self.projects().iter().map(|project| &project.name).collect();
                (format!("no project is called {name:?}"), format!("the config has {known:?}"))
            }
        };
        Err(NoSnapshot { cause, fix })
    }
}
