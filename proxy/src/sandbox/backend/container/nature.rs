//! What an engine does with a user's id and with limits. Its program's name does not tell.

use std::io;

use nix::unistd::{getegid, geteuid};
use serde_json::Value;

/// The controllers without which a rootless podman ignores a limit, and only warns.
const CONTROLLERS: [&str; 2] = ["memory", "pids"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Nature {
    pub(super) ids: Ids,
    /// Whether it holds a container to its memory and its processes.
    pub(super) has_limits: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ids {
    /// An id means the same inside.
    Same,
    /// Rootless podman, which can keep ours.
    Kept,
    /// Rootless Docker, in which only root owns our files.
    RootIsOurs,
    /// Docker's `userns-remap`, which a container can leave.
    Shifted,
}

impl Nature {
    /// Reads what `info` prints, in podman's form or in Docker's.
    pub(super) fn told(info: &[u8]) -> io::Result<Self> {
        let info: Value = serde_json::from_slice(info)?;
        let lists = |place, word: &str| {
            let list = info.pointer(place).and_then(Value::as_array).into_iter().flatten();
            list.filter_map(Value::as_str).any(|it| it.split(',').next() == Some(word))
        };
        let holds = |place| info.pointer(place) == Some(&Value::Bool(true));
        if info.get("host").is_some() {
            let is_rootless = holds("/host/security/rootless");
            let is_delegated = CONTROLLERS.iter().all(|it| lists("/host/cgroupControllers", it));
            let ids = if is_rootless { Ids::Kept } else { Ids::Same };
            return Ok(Self { ids, has_limits: !is_rootless || is_delegated });
        }
        let options = [("name=rootless", Ids::RootIsOurs), ("name=userns", Ids::Shifted)];
        let ids = options
            .into_iter()
            .find(|it| lists("/SecurityOptions", it.0))
            .map_or(Ids::Same, |it| it.1);
        // Without root, only cgroup v2 can delegate them.
        let is_delegated = ids != Ids::RootIsOurs || info.get("CgroupVersion") == Some(&"2".into());
        Ok(Self { ids, has_limits: is_delegated && holds("/MemoryLimit") && holds("/PidsLimit") })
    }
}

impl Ids {
    /// The options that make a container's user own our files. `user` is the config's own choice.
    pub(super) fn options(self, user: Option<&str>) -> impl Iterator<Item = String> {
        let ours = match self {
            Self::RootIsOurs => "0:0".into(),
            _ => format!("{}:{}", geteuid(), getegid()),
        };
        let namespace = match self {
            Self::Kept => Some("--userns=keep-id".into()),
            Self::Shifted => Some("--userns=host".into()),
            Self::Same | Self::RootIsOurs => None,
        };
        [format!("--user={}", user.unwrap_or(&ours))].into_iter().chain(namespace)
    }
}

#[test]
fn each_engines_own_account_is_read() {
    use serde_json::json;
    let podman = |rootless, has: &[&str]| json!({"host": {"security": {"rootless": rootless}, "cgroupControllers": has}});
    let docker = |option, version| {
        json!({"SecurityOptions": ["name=seccomp,profile=builtin", option], "CgroupVersion": version,
            "MemoryLimit": true, "PidsLimit": true})
    };
    for (info, ids, has_limits) in [
        (podman(false, &[]), Ids::Same, true),
        (podman(true, &["cpu", "memory", "pids"]), Ids::Kept, true),
        (podman(true, &["pids"]), Ids::Kept, false),
        (docker("name=cgroupns", "1"), Ids::Same, true),
        (docker("name=userns", "2"), Ids::Shifted, true),
        (docker("name=rootless", "2"), Ids::RootIsOurs, true),
        (docker("name=rootless", "1"), Ids::RootIsOurs, false),
        (json!({"MemoryLimit": false, "PidsLimit": true}), Ids::Same, false),
    ] {
        assert_eq!(
            Nature::told(info.to_string().as_bytes()).unwrap(),
            Nature { ids, has_limits },
            "{info}"
        );
    }
}
