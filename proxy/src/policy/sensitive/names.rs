//! Secrets by the name of a file, or of a folder above it. Letter case is ignored.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::stores;

/// These files are secret whatever they hold. A `*` stands for any text.
const FILES: &str = ".env* *.env .flaskenv .dev.vars* *.tfstate* *.tfvars *.tfvars.json \
    .terraformrc terraform.rc credentials.tfrc.json *.p8 *.p12 *.pfx *.pkcs12 *.pk8 *.ppk *.jks \
    *.jceks *.bks *.keystore *.keytab *.keyring *.keychain *.keychain-db *.kdb *.kdbx *.psafe3 \
    *.kwallet *.ovpn *.publishsettings *.pubxml.user *.kubeconfig kubeconfig secring.* wallet.dat \
    .netrc _netrc .authinfo* .npmrc .pypirc .pgpass pgpass.conf .my.cnf .mylogin.cnf *.htpasswd \
    htpasswd .htdigest .git-credentials .gitcookies .dockercfg .dockerconfigjson .s3cfg .boto \
    .passwd-s3fs rclone.conf .vault_pass* .databrickscfg .sentryclirc .msmtprc .esmtprc \
    .fetchmailrc .ftpconfig .remote-sync.json sftp-config.json filezilla.xml recentservers.xml \
    sitemanager.xml logins.json key3.db key4.db cookies.sqlite auth.json key.properties \
    keystore.properties signing.properties local.settings.json wp-config.php .bash_history \
    .zsh_history .mysql_history .psql_history .python_history .node_repl_history .irb_history \
    .rediscli_history client_secret*.json service-account*.json service_account*.json \
    serviceaccount*.json *-adminsdk.json accesstokens.json credentials.yml.enc";
/// These hold a key, which is secret unless the content shows that it is a public one.
const KEY_FILES: &str = "*.pem *.key *.keypair *.priv id_rsa* id_dsa* id_ecdsa* id_ed25519* *_rsa \
    *_dsa *_ecdsa *_ed25519";
/// Everything in such a folder is secret, except for source.
const FOLDERS: &str = "secret secrets .secret .secrets credentials .credentials creds .creds \
    passwords private_keys private-keys .env .envs";
/// The extensions of source and its documents, and the names of files that build it.
const SOURCE: &str = "adoc astro bash bazel bzl c cc cjs clj cmake cpp cs csproj css cxx dart erb \
    erl ex exs fs go gradle groovy h hpp hs html java jl js jsx kt kts less lua m md mdx mjs ml mm \
    nix php pl pm png proto ps1 py pyc pyi r rb rs rst scala scss sh sql svelte svg swift tf ts tsx \
    vue zig .gitignore .gitkeep .keep build cargo.toml cmakelists.txt dockerfile go.mod go.sum \
    license makefile package.json pom.xml py.typed pyproject.toml readme tsconfig.json";
/// A file of data, with one of these extensions or none, is secret if its name ends in a `SUBJECT`.
const DATA: &str =
    "cfg conf config csv dat db enc ini json plist properties sh toml txt xml yaml yml";
const SUBJECTS: &str = "secret secrets credential credentials creds password passwords passwd \
    passphrase token apikey apikeys api_key api_keys accesskeys access_key private_key privatekey \
    secret_key kubeconfig";
/// These may follow the subject, as in `secrets.prod.yaml`.
const STAGES: &str = "dev development local prod production qa stage staging test live";
/// A name with one of these words is about secrets and holds none, as `reset_password.txt` is.
const TOPICS: &str = "change check common confirm create detect fetch forgot generate get invalid \
    load reset rotate scan set update";
/// A backup is as secret as its original.
const BACKUPS: [&str; 6] = ["~", ".bak", ".backup", ".old", ".orig", ".save"];

pub(super) const LISTS: [&str; 8] =
    [FILES, KEY_FILES, FOLDERS, SOURCE, DATA, SUBJECTS, STAGES, TOPICS];
/// A snapshot asks about up to a million paths, so each list is split only once.
static SPLIT: LazyLock<[Names; 8]> = LazyLock::new(|| LISTS.map(Names::of));

#[derive(Default)]
struct Names {
    whole: HashSet<&'static str>,
    /// The text before and after each `*`.
    patterns: Vec<(&'static str, &'static str)>,
}

impl Names {
    fn of(list: &'static str) -> Self {
        let mut names = Self::default();
        for name in list.split_ascii_whitespace() {
            match name.split_once('*') {
                Some(pattern) => names.patterns.push(pattern),
                None => _ = names.whole.insert(name),
            }
        }
        names
    }

    fn has(&self, name: &str) -> bool {
        let fits = |&(start, end): &_| name.strip_prefix(start).is_some_and(|it| it.ends_with(end));
        self.whole.contains(name) || self.patterns.iter().any(fits)
    }

    fn has_type_of(&self, name: &str) -> bool {
        self.has(name) || name.rsplit_once('.').is_some_and(|(_, extension)| self.has(extension))
    }
}

/// Whether the path alone makes a file secret. It starts at the top of a project or a home.
pub fn has_secret_name(path: &[u8]) -> bool {
    let ([files, _, folders, source, ..], path) = (&*SPLIT, plain(path));
    let (above, name) = path.rsplit_once('/').unwrap_or_default();
    files.has(name)
        || stores::covers(&path)
        || names_a_secret(name)
        || (above.split('/').any(|folder| folders.has(folder)) && !source.has_type_of(name))
}

pub(super) fn is_key_file(path: &[u8]) -> bool {
    let ([_, keys, _, source, ..], path) = (&*SPLIT, plain(path));
    path.rsplit('/').next().is_some_and(|name| keys.has(name) && !source.has_type_of(name))
}

/// Gives the path in lower case, with a slash before it and no backup's ending.
fn plain(path: &[u8]) -> String {
    let path = String::from_utf8_lossy(path).to_ascii_lowercase();
    format!("/{}", BACKUPS.iter().fold(&*path, |path, it| path.strip_suffix(it).unwrap_or(path)))
}

fn names_a_secret(name: &str) -> bool {
    let [.., data, subjects, stages, topics] = &*SPLIT;
    let name = name.trim_start_matches('.');
    let stem = match name.rsplit_once('.') {
        Some((stem, extension)) if data.has(extension) => stem,
        Some((_, stage)) if !stages.has(stage) && !subjects.has(stage) => return false,
        _ => name,
    };
    let words = stem.rsplit(['.', '_', '-', ' ']).map(|it| it.trim_end_matches(char::is_numeric));
    let mut last = words.clone().skip_while(|word| word.is_empty() || stages.has(word));
    let [last, before] = [(); 2].map(|()| last.next().unwrap_or_default());
    (subjects.has(last) || subjects.has(&format!("{before}_{last}")))
        && !words.into_iter().any(|word| topics.has(word))
}
