//! Sets a session's model or mode, in whichever way its agent takes that.

use serde_json::json;

use super::{AgentError, RunningAgent};
use crate::acp::{Answer, Choices};
use crate::lock;

impl RunningAgent {
    pub(crate) async fn set_model(&self, id: &str) -> Result<(), AgentError> {
        let facts = self.client.facts();
        let choices = lock(&facts).models.clone();
        self.choose(&choices, ("session/set_model", "modelId"), id).await?;
        lock(&facts).models.current = Some(id.into());
        Ok(())
    }

    /// The proxy refuses a mode above the ceiling.
    pub(crate) async fn set_mode(&self, id: &str) -> Result<(), AgentError> {
        self.choose(&self.monitor().facts().modes, ("session/set_mode", "modeId"), id).await
    }

    async fn choose(
        &self,
        choices: &Choices,
        (method, field): (&str, &str),
        id: &str,
    ) -> Result<(), AgentError> {
        let (method, params) = match &choices.option {
            Some(option) => (
                "session/set_config_option",
                json!({"sessionId": self.id, "configId": option, "value": id}),
            ),
            None => (method, json!({"sessionId": self.id, field: id})),
        };
        let answer =
            async { self.checked(self.client.request::<Answer>(method, params).await).await };
        super::opening::in_time(answer).await.map(drop)
    }
}
