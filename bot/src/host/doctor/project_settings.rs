//! Checks the operator's session in each project that has settings of its own.

use std::path::Path;

use ringclaw_proxy::explain::Explanation;
use ringclaw_proxy::{Home, Role};

use super::subject::Subject;
use crate::Config;
use crate::agents::AgentSpec;
use crate::words::Finding;

/// Gives what `subject`'s agent lacks or leaves open there, and not in its own folder.
pub(super) fn check(subject: &Subject, config: &Config, home: &Home, proxy: &Path) -> Vec<Finding> {
    let explain = |subject: &Subject| Explanation::of(&subject.case(home, proxy, Role::Owner));
    let (mut findings, mut said) = (Vec::new(), None);
    let projects = config.agents.projects().iter();
    for project in projects.filter(|it| config.agents.folder_settings().has(&it.name)) {
        let who = format!("owner in {}", project.name);
        let spec = AgentSpec::of_project(home, config, Some(&subject.name), Some(&project.name));
        match spec.and_then(AgentSpec::usable).map(Subject::of) {
            Ok(there) if there.workspace == subject.workspace => {}
            Ok(there) => {
                let said = said.get_or_insert_with(|| explain(subject).caveats);
                let mut new = explain(&there).caveats;
                new.retain(|it| !it.is_inherent && said.iter().all(|old| old.text != it.text));
                findings.extend(new.into_iter().map(|it| Finding::warning(&who, it.text, it.fix)));
            }
            Err(why) => findings.push(Finding::fault(&who, why)),
        }
    }
    findings
}
