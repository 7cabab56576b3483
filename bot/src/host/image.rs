//! Which agents `ringclaw sandbox image` puts in the image.

use std::error::Error;

use ringclaw_proxy::{Home, Image};

use crate::Config;
use crate::agents::AgentSpec;
use crate::agents::discovery;

/// Plans the image of the first agent in `names`. Without names it plans the default agent's image,
/// with every other agent on this machine that uses the same image.
pub fn plan(home: &Home, config: &Config, names: &[String]) -> Result<Image, Box<dyn Error>> {
    let find = |name| AgentSpec::new(home, config, name).map_err(|fault| fault.to_string());
    let mut agents =
        names.iter().map(|name| find(Some(name.trim()))).collect::<Result<Vec<_>, _>>()?;
    if names.is_empty() {
        agents.push(find(config.default_agent.as_deref())?);
        agents
            .extend(discovery::candidates(&config.agents).filter_map(|name| find(Some(name)).ok()));
    }
    let mut image = Image::of(&agents.first().ok_or("there is no agent")?.agent.policy)?;
    agents.iter().for_each(|spec| image.add(&spec.agent.policy, &spec.command()));
    Ok(image)
}
