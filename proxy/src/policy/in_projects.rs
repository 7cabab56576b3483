//! An agent's policy for one caller, within the projects around their folder.

use super::{AgentPolicy, ProjectSettings, Purpose, Role, SessionContext};

impl AgentPolicy {
    /// The settings of the projects around the folder that hold for this caller. A guest gets none.
    pub(super) fn projects_for(&self, context: &SessionContext) -> &[ProjectSettings] {
        let works_there = context.role() == Role::Owner && context.purpose != Purpose::Login;
        if works_there { &self.projects } else { &[] }
    }

    /// This policy, with the variables and the network of those projects added to the agent's.
    pub(super) fn with_projects_for(&self, context: &SessionContext) -> Self {
        let projects = self.projects_for(context).to_vec();
        let (mut env, mut sandbox) = (self.env.clone(), self.sandbox.clone());
        for project in &projects {
            env.extend(project.env.clone());
            sandbox.container.env.retain(|name, _| !project.env.contains_key(name));
            project.network.add_to(&mut sandbox);
        }
        Self { env, sandbox, projects, ..self.clone() }
    }
}
