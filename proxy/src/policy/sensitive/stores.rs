//! The places where tools keep their user's logins. Only this part of the policy reads the disk.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// These folders hold credentials wherever they are.
pub(super) const FOLDERS: &str = ".ssh .gnupg .aws .kube .azure .oci .aliyun .gsutil .minikube \
    .talos .chef .password-store .1password .cloudflared .mcp-auth .config/gcloud .config/gh \
    .config/glab-cli .config/doctl .config/hcloud .config/op .config/rclone .config/sops \
    .config/github-copilot .config/google-chrome .config/chromium .mozilla/firefox .pki/nssdb \
    .local/share/keyrings .local/share/kwalletd .subversion/auth Library/Keychains";
/// These are secret too, though the rest of their folder is not.
pub(super) const FILES: &str = ".docker/config.json .cargo/credentials .cargo/credentials.toml \
    .gem/credentials .m2/settings.xml .m2/settings-security.xml .gradle/gradle.properties \
    .nuget/NuGet/NuGet.Config .composer/auth.json .terraform.d/credentials.tfrc.json \
    .pulumi/credentials.json .cache/huggingface/token .kaggle/kaggle.json .fly/config.yml \
    .dbt/profiles.yml .snowflake/connections.toml .config/hub .vscode/sftp.json etc/shadow .netrc";
/// In a project, a folder of one of these names is ordinary.
const IN_HOME: &str = ".docker .terraform.d .pulumi";
/// These variables move such a folder.
const MOVED_BY: &str = "AZURE_CONFIG_DIR CLOUDSDK_CONFIG DOCKER_CONFIG GH_CONFIG_DIR GNUPGHOME \
    PASSWORD_STORE_DIR";

/// Whether a path in lower case, with a slash before it, is in a store.
pub(super) fn covers(path: &str) -> bool {
    static ALL: LazyLock<Vec<String>> = LazyLock::new(|| {
        let all = [FOLDERS, FILES].into_iter().flat_map(str::split_ascii_whitespace);
        all.map(str::to_ascii_lowercase).collect()
    });
    let mut rests = path.match_indices('/').filter_map(|(at, _)| path.get(at + 1..));
    let leads = |rest: &str, store: &str| {
        rest.strip_prefix(store).is_some_and(|it| it.is_empty() || it.starts_with('/'))
    };
    rests.any(|rest| ALL.iter().any(|store| leads(rest, store)))
}

/// The folder of credentials that a path with no link in it lies in.
pub fn store_around(real: &Path) -> Option<&'static str> {
    // Some file systems ignore letter case, and the user's own folder may be a link to elsewhere.
    let lower = format!("{}/", real.display()).to_lowercase();
    let is_named = |name: &&str| lower.contains(&format!("/{}/", name.to_lowercase()));
    let holds = |(_, own): &(_, PathBuf)| own.canonicalize().is_ok_and(|it| real.starts_with(it));
    let named = FOLDERS.split_ascii_whitespace().find(is_named);
    named.or_else(|| users_own().find(holds).map(|(name, _)| name))
}

/// A place of credentials that showing this path, which has no link in it, would open.
pub(crate) fn store_opened_by(real: &Path) -> Option<PathBuf> {
    let home = std::env::home_dir().unwrap_or_default();
    let files = FILES.split_ascii_whitespace().map(|name| home.join(name)).filter(|it| it.exists());
    let is_held = |store: &PathBuf| {
        store.starts_with(real) || store.canonicalize().is_ok_and(|it| it.starts_with(real))
    };
    (store_around(real).map(|_| real.into()))
        .or_else(|| users_own().map(|(_, own)| own).chain(files).find(is_held))
}

/// Each of the user's folders of credentials, by its name.
fn users_own() -> impl Iterator<Item = (&'static str, PathBuf)> {
    let usual = [FOLDERS, IN_HOME].into_iter().flat_map(str::split_ascii_whitespace);
    let usual = usual.filter_map(|name| Some((name, std::env::home_dir()?.join(name))));
    let moved = MOVED_BY.split_ascii_whitespace();
    let moved = moved.filter_map(|name| Some((name, PathBuf::from(std::env::var_os(name)?))));
    usual.chain(moved).filter(|(_, path)| path.is_absolute())
}
