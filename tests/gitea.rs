//! A real Gitea on loopback, with the user `alice`.
#![cfg(test)]

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::support::{eventually, has_program, stdout};

/// Gitea refuses to run as root.
const NOBODY: u32 = 65534;
const SETTINGS: &str = "DISABLE_SSH = true\nOFFLINE_MODE = true\nCERT_FILE = cert.pem\nKEY_FILE = key.pem
[database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\n[security]\nINSTALL_LOCK = true
[service]\nREQUIRE_SIGNIN_VIEW = true\n[cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n";

pub(crate) struct Gitea {
    /// It has no slash at its end.
    pub(crate) url: String,
    /// Alice's token, which may do anything.
    pub(crate) token: String,
    folder: TempDir,
    server: Option<Child>,
}

impl Gitea {
    /// `scheme` is `http` or `https`. Nothing is served without a token.
    pub(crate) fn start(scheme: &str) -> Option<Self> {
        has_program("gitea").then_some(())?;
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (url, folder) = (format!("{scheme}://127.0.0.1:{port}"), tempfile::tempdir().unwrap());
        let mut gitea = Self { url, token: String::new(), folder, server: None };
        let server = format!("PROTOCOL = {scheme}\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}");
        gitea.furnish(&format!("[server]\n{server}\nROOT_URL = {}/\n{SETTINGS}", gitea.url));
        stdout(&mut gitea.command("migrate"));
        gitea.token = gitea.add_user("alice");
        let log = File::create(gitea.folder.path().join("web.log")).unwrap();
        gitea.server =
            gitea.command("web").stdout(log.try_clone().unwrap()).stderr(log).spawn().ok();
        eventually("Gitea answers", || {
            gitea.curl(&gitea.token, "healthz").output().unwrap().status.success()
        });
        Some(gitea)
    }

    fn furnish(&self, settings: &str) {
        let mut own = CertificateParams::default();
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        own.distinguished_name.push(DnType::CommonName, "Test CA");
        let issuer = CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap();
        let (leaf, key) =
            (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
        let files = [
            ("conf/app.ini", settings.into()),
            ("roots.pem", issuer.pem()),
            ("cert.pem", leaf.signed_by(&key, &issuer).unwrap().pem()),
            ("key.pem", key.serialize_pem()),
        ];
        let custom = self.folder.path().join("custom");
        fs::create_dir_all(custom.join("conf")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(custom.join(name), text).unwrap());
        if nix::unistd::getuid().is_root() {
            stdout(Command::new("chown").args(["-R", &NOBODY.to_string()]).arg(self.folder.path()));
        }
    }

    /// The file of the certificate that a client must trust.
    pub(crate) fn roots(&self) -> PathBuf {
        self.folder.path().join("custom/roots.pem")
    }

    fn command(&self, arguments: &str) -> Command {
        let (mut command, folder) = (Command::new("gitea"), self.folder.path());
        command
            .args(arguments.split(' '))
            .current_dir(folder)
            .env("HOME", folder)
            .env("GITEA_WORK_DIR", folder);
        if nix::unistd::getuid().is_root() {
            command.uid(NOBODY).gid(NOBODY).env("USER", "nobody");
        }
        command
    }

    /// Gives the new user's token.
    pub(crate) fn add_user(&self, name: &str) -> String {
        let login = "--password test-pass-123 --must-change-password=false";
        stdout(&mut self.command(&format!(
            "admin user create --username {name} --email {name}@example.com {login}"
        )));
        let token =
            format!("admin user generate-access-token --username {name} --scopes all --raw");
        stdout(&mut self.command(&token)).trim().into()
    }

    /// A request for `/api/PATH`, which fails unless its status is a success.
    pub(crate) fn curl(&self, token: &str, path: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["--fail-with-body", "-sS", "--noproxy", "*", "--cacert"]).arg(self.roots());
        curl.args([
            "-H",
            &format!("Authorization: token {token}"),
            &format!("{}/api/{path}", self.url),
        ]);
        curl
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        self.server.iter_mut().for_each(|server| _ = server.kill().and_then(|()| server.wait()));
    }
}
