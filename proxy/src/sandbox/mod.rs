//! Confinement by the kernel: the sandbox, and the shield.

mod binds;
mod bubblewrap;
mod environment;
mod install;
mod plan;
mod settings;
mod start;
mod trial;
mod view;
mod workspace;

#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod kernel;

/// Elsewhere there is no backend, and so no guest.
#[cfg(not(target_os = "linux"))]
mod kernel {
    use std::io::{self, ErrorKind::Unsupported};

    pub(crate) fn seal() -> io::Result<()> {
        Err(Unsupported.into())
    }

    pub(crate) fn close_on_exec() {}

    pub async fn ward(_: &str, _: &[String]) -> io::Result<u8> {
        Err(io::Error::other("Landlock needs Linux"))
    }
}

pub(crate) use kernel::seal;
pub use kernel::ward;
pub(crate) use plan::Tenant;
pub(crate) use settings::{Backend, Mode, Settings, WorkspaceAccess, Written};
pub(crate) use start::{Sandbox, Started, on_host, start};
pub(crate) use trial::try_shield;
pub(crate) use view::Access;
