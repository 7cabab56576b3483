//! The methods that the gate tells apart.

use ringclaw_scan::reads_as;

use crate::wire::Refusal;

/// The longest method name, in bytes.
const MAX_NAME: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ClientMethod {
    Initialize,
    New,
    /// `session/load` and `session/resume`.
    Load,
    Fork,
    /// `session/options`, which takes the params of a set-up and opens no session.
    Options,
    Prompt,
    Cancel,
    SetMode,
    SetOption,
    Close,
    List,
    /// The method is known to permit nothing, so a guest's client may use it.
    Harmless,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AgentMethod {
    Update,
    CancelRequest,
    Permission,
    Read,
    Write,
    /// Any other `fs/*`, held to the rules for a write.
    Fs,
    CreateTerminal,
    ReleaseTerminal,
    Terminal,
    Other,
}

impl ClientMethod {
    pub(super) fn of(name: &str, has_id: bool) -> Result<Self, Refusal> {
        const KNOWN: &[(&str, ClientMethod)] = &[
            ("session/prompt", ClientMethod::Prompt),
            ("session/cancel", ClientMethod::Cancel),
            ("initialize", ClientMethod::Initialize),
            ("session/new", ClientMethod::New),
            ("session/load", ClientMethod::Load),
            ("session/resume", ClientMethod::Load),
            ("session/fork", ClientMethod::Fork),
            ("session/options", ClientMethod::Options),
            ("session/set_mode", ClientMethod::SetMode),
            ("session/set_config_option", ClientMethod::SetOption),
            ("session/close", ClientMethod::Close),
            ("session/delete", ClientMethod::Close),
            ("session/list", ClientMethod::List),
            ("session/set_model", ClientMethod::Harmless),
            ("authenticate", ClientMethod::Harmless),
            ("$/cancel_request", ClientMethod::Harmless),
        ];
        match look_up(name, KNOWN)?.unwrap_or(Self::Other) {
            method @ (Self::Cancel | Self::Harmless | Self::Other) => Ok(method),
            method => has_id.then_some(method).ok_or_else(|| needs_id(name)),
        }
    }
}

impl AgentMethod {
    #[inline(always)]
    pub(super) fn of(name: &str, has_id: bool) -> Result<Self, Refusal> {
        const KNOWN: &[(&str, AgentMethod)] = &[
            ("session/update", AgentMethod::Update),
            ("$/cancel_request", AgentMethod::CancelRequest),
            ("session/request_permission", AgentMethod::Permission),
            ("fs/read_text_file", AgentMethod::Read),
            ("fs/write_text_file", AgentMethod::Write),
            ("terminal/create", AgentMethod::CreateTerminal),
            ("terminal/release", AgentMethod::ReleaseTerminal),
        ];
        let method = match look_up(name, KNOWN)? {
            Some(method) => method,
            None if let Some((family, _)) = name.split_once('/') => {
                let families = [("fs", Self::Fs), ("terminal", Self::Terminal)];
                look_up(family, &families)?.unwrap_or(Self::Other)
            }
            None => Self::Other,
        };
        match method {
            Self::Update | Self::CancelRequest if has_id => Ok(Self::Other),
            Self::Update | Self::CancelRequest | Self::Other => Ok(method),
            _ => has_id.then_some(method).ok_or_else(|| needs_id(name)),
        }
    }
}

#[inline(always)]
fn look_up<M: Copy>(name: &str, known: &[(&str, M)]) -> Result<Option<M>, Refusal> {
    match known.iter().find(|(other, _)| *other == name) {
        Some(&(_, method)) => Ok(Some(method)),
        None => check_unknown(name, known).map(|()| None),
    }
}

#[cold]
fn check_unknown<M>(name: &str, known: &[(&str, M)]) -> Result<(), Refusal> {
    if name.len() > MAX_NAME || name.contains(char::is_control) {
        Err(Refusal::invalid(format!("a method's name is at most {MAX_NAME} bytes of plain text")))
    } else if let Some((meant, _)) = known.iter().find(|(other, _)| reads_as(name.trim(), other)) {
        Err(Refusal::invalid(format!("{name:?} could be read as {meant:?}: spell it that way")))
    } else {
        Ok(())
    }
}

fn needs_id(name: &str) -> Refusal {
    Refusal::invalid(format!("{name} is a request: give it an id"))
}
