//! Listed destinations, for programs that know nothing of a proxy.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};

use super::sandbox::{backends, with};
use super::*;
use crate::support::{eventually, has_program, native_backends};

const NOBODY: u32 = 65534;

/// A server that speaks first, as a mail server does. Gives its port.
fn greeter(address: &str) -> u16 {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|mut it| _ = it.write(b"HELLO"))
    });
    port
}

fn greets(client: &mut Client, host: &str, port: u16) -> bool {
    client.attempt(&format!("self run bash -c 'cat </dev/tcp/{host}/{port}'")).contains("HELLO")
}

#[test]
fn any_client_of_an_owners_reaches_a_listed_port_and_no_other() {
    let [v4, v6, named, other] = ["127.0.0.1", "::1", "127.0.0.1", "127.0.0.1"].map(greeter);
    let allow = [format!("127.0.0.1:{v4}"), format!("[::1]:{v6}"), format!("localhost:{named}")];
    for backend in backends() {
        for (mode, role) in [("all", "owner"), ("all", "guest"), ("off", "owner")] {
            let place = with(backend, json!({"mode": mode, "network": {"allow": allow}}));
            let mut client = place.probe(&["--role", role]);
            for (host, port, is_listed) in [
                ("127.0.0.1", v4, true),
                ("localhost", v4, true),
                ("::1", v6, true),
                ("localhost", named, true),
                ("127.0.0.1", named, true),
                ("127.0.0.1", other, false),
            ] {
                let expected = mode == "off" || is_listed && role == "owner";
                let case = format!("{host} {port} {mode} {role} {backend}: {}", place.read("log"));
                assert_eq!(greets(&mut client, host, port), expected, "{case}");
            }
        }
    }
}

/// Makes a network with two more addresses and some names, and a server on two ports of each.
const OWN_NETWORK: &str = r#"
ip link set lo up && ip address add 10.9.9.9/32 dev lo && ip address add fd00::9/128 dev lo nodad &&
mount --bind ../hosts /etc/hosts && mount --bind ../nsswitch.conf /etc/nsswitch.conf && node -e "
let left = 2;
for (const port of [80, 5000]) net.createServer(it => it.end('HELLO')).listen(port, () => --left || console.log())
" | { read -r _; exec "$@" <&3; }"#;

#[test]
fn a_listed_name_or_other_address_is_reached_at_its_ports_alone() {
    let allow = ["10.9.9.9", "[fd00::9]:5000", "site.test", "db.test:5000"];
    for backend in native_backends().filter(|_| has_program("node") && has_program("unshare")) {
        for mode in ["all", "off"] {
            let place = with(backend, json!({"mode": mode, "network": {"allow": allow}}));
            let names = "127.0.0.1 localhost\n10.9.9.9 site.test other.test\nfd00::9 db.test\n";
            place.write("hosts", names);
            place.write("nsswitch.conf", "hosts: files\n");
            let inner = place.command(&[], PROBE);
            let mut command = Command::new("unshare");
            command.args(["-rnmp", "--kill-child", "--mount-proc", "sh", "-c"]);
            command
                .args([&format!("exec 3<&0; {OWN_NETWORK}"), "sh", PROXY])
                .args(inner.get_args());
            command.env("RINGCLAW_HOME", place.path("ringclaw")).current_dir(place.path("work"));
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut client = Client::of(command, &place).opened();
            for (host, listed) in
                [("10.9.9.9", 80), ("fd00::9", 5000), ("site.test", 80), ("db.test", 5000)]
            {
                for port in [80, 5000] {
                    let expected = mode == "off" || port == listed;
                    assert_eq!(
                        greets(&mut client, host, port),
                        expected,
                        "{host} {port} {backend}"
                    );
                }
            }
        }
    }
}

struct Postgres {
    server: Child,
    port: u16,
    _folder: TempDir,
}

impl Postgres {
    fn start(programs: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        let command = |name| {
            let mut command = Command::new(programs.join(name));
            // It refuses to run as root.
            if geteuid().is_root() {
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir(&folder).args(["-D", "data"]).env("LC_ALL", "C");
            command
        };
        stdout(command("initdb").args(["--no-sync", "--auth=trust", "--username=postgres"]));
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let address = ["-h", "127.0.0.1", "-p", &port.to_string()];
        let mut server = command("postgres");
        let server = server.args(address).args(["-k", ""]).stderr(Stdio::null()).spawn().unwrap();
        let started = Self { server, port, _folder: folder };
        let mut ask = Command::new(programs.join("pg_isready"));
        ask.args(address).args(["--quiet", "--username=postgres"]);
        eventually("the server is ready", || ask.status().unwrap().success());
        started
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = kill(Pid::from_raw(self.server.id().cast_signed()), Signal::SIGQUIT);
        _ = self.server.wait();
    }
}

#[test]
fn psql_reaches_postgresql_on_a_listed_port_and_on_no_other() {
    // Debian keeps the server's programs off `PATH`.
    let installed = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let programs = installed.map(|it| it.path().join("bin")).max().unwrap_or_default();
    if !has_program(programs.join("initdb").to_str().unwrap()) {
        return;
    }
    let (listed, other) = (Postgres::start(&programs), Postgres::start(&programs));
    let network = json!({"allow": [format!("127.0.0.1:{}", listed.port)]});
    for backend in native_backends() {
        for mode in ["all", "off"] {
            let place = with(backend, json!({"mode": mode, "network": network}));
            let mut client = place.probe(&[]);
            for (port, expected) in [(listed.port, true), (other.port, mode == "off")] {
                let psql = format!("psql -h localhost -p {port} -U postgres -Atc 'select 6 * 7'");
                let said = client.attempt(&format!("self run {psql}"));
                assert_eq!(said == "done: 42", expected, "{mode} {backend}: {said}");
            }
        }
    }
}
