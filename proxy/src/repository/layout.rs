//! Where a branch's folders are, as far as a sandbox needs to know.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layers::Layers;
use crate::kernel::Overlay;

#[derive(Clone)]
pub(crate) struct Layout {
    /// The top of the user's checkout, and of the clone.
    pub(crate) root: PathBuf,
    pub(crate) checkout: PathBuf,
    /// The mirror and the session's store, which the clone reads at their own paths.
    pub(crate) lenders: [PathBuf; 2],
    /// `None` if the clone is only foreseen.
    pub(crate) layers: Option<Arc<Layers>>,
}

impl Layout {
    /// The mount from which all that runs in the clone has to start, if there is one.
    pub(crate) fn overlay(&self) -> Option<Arc<Overlay>> {
        self.layers.as_ref()?.overlay()
    }

    /// Where a path of the user's checkout is in the clone. Any other stays as it is.
    pub(crate) fn in_clone(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).map_or_else(
            |_| path.into(),
            |rest| self.checkout.components().chain(rest.components()).collect(),
        )
    }
}
