//! Where toolchains keep their programs and libraries.
//!
//! Each layout names its parts, because credentials lie beside them.

/// A folder that a version or package manager fills.
pub(super) struct Store {
    /// It is in use if this program, or a folder within the store, is on `PATH`.
    pub(super) program: &'static str,
    pub(super) variable: &'static str,
    /// Whether the variable must be set inside too. If not, the sandbox has a store of its own.
    pub(super) is_told: bool,
    pub(super) in_home: &'static str,
    pub(super) parts: &'static str,
    pub(super) versions: Versions,
}

/// Where a manager keeps versions, of which only those in use are shown.
#[derive(Clone, Copy)]
pub(super) enum Versions {
    None,
    /// In `versions/VERSION`, of this tool. The variable or the file `version` chooses the default.
    Of {
        tool: &'static str,
        variable: &'static str,
    },
    /// In `installs/TOOL/VERSION`.
    OfAnyTool,
}

const fn store(
    program: &'static str,
    variable: &'static str,
    in_home: &'static str,
    parts: &'static str,
) -> Store {
    Store { program, variable, is_told: false, in_home, parts, versions: Versions::None }
}

const fn told(store: Store) -> Store {
    Store { is_told: true, ..store }
}

const fn manager(store: Store, versions: Versions) -> Store {
    Store { versions, ..told(store) }
}

/// The parts of rbenv and of the managers that copy it.
const LIKE_RBENV: &str = "bin libexec nodenv.d plugins pyenv.d rbenv.d shims version";

pub(super) const STORES: &[Store] = &[
    told(store("rustup", "RUSTUP_HOME", ".rustup", "toolchains settings.toml update-hashes")),
    store("cargo", "CARGO_HOME", ".cargo", "bin"),
    manager(
        store("pyenv", "PYENV_ROOT", ".pyenv", LIKE_RBENV),
        Versions::Of { tool: "python", variable: "PYENV_VERSION" },
    ),
    manager(
        store("rbenv", "RBENV_ROOT", ".rbenv", LIKE_RBENV),
        Versions::Of { tool: "ruby", variable: "RBENV_VERSION" },
    ),
    manager(
        store("nodenv", "NODENV_ROOT", ".nodenv", LIKE_RBENV),
        Versions::Of { tool: "node", variable: "NODENV_VERSION" },
    ),
    told(store("uv", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ".")),
    store("uv", "UV_TOOL_DIR", ".local/share/uv/tools", "."),
    store("pipx", "PIPX_HOME", ".local/share/pipx", "venvs shared"),
    store("pipx", "PIPX_HOME", ".local/pipx", "venvs shared"),
    store("pnpm", "PNPM_HOME", ".local/share/pnpm", "."),
    manager(
        store("mise", "MISE_DATA_DIR", ".local/share/mise", "shims plugins"),
        Versions::OfAnyTool,
    ),
    manager(
        store("asdf", "ASDF_DATA_DIR", ".asdf", "bin lib libexec shims plugins"),
        Versions::OfAnyTool,
    ),
    // Volta rebuilds a home that lacks its `layout` file.
    told(store(
        "volta",
        "VOLTA_HOME",
        ".volta",
        "bin layout.v3 layout.v4 tools/image tools/inventory tools/shared tools/user",
    )),
    store("bun", "BUN_INSTALL", ".bun", "bin install/global/node_modules"),
    store("poetry", "POETRY_HOME", ".local/share/pypoetry", "venv"),
    store("go", "GOPATH", "go", "bin"),
];

/// Programs that need the folders beside their `bin`: those of [`PREFIX`], and these.
pub(super) const RUNTIMES: &[(&str, &str)] = &[
    ("node", ""),
    ("python3", ""),
    ("ruby", ""),
    ("rustc", ""),
    ("go", "api go.env misc pkg src VERSION"),
    ("java", "conf jmods jre release"),
    ("mvn", "boot conf/logging"),
    ("gradle", ""),
    ("ant", "etc"),
    ("groovy", "conf"),
    ("kotlinc", "build.txt"),
    ("sbt", "conf"),
    ("scala", "maven2 VERSION"),
];
pub(super) const PREFIX: &str = "bin include lib lib64 libexec share";
pub(in crate::sandbox) const HOMEBREW_SIGN: &str = "Cellar";
/// Homebrew's programs need each other's libraries. Its `var` and the rest of `etc` are the user's.
pub(in crate::sandbox) const HOMEBREW: &str = "Cellar lib opt etc/ca-certificates/cert.pem \
    etc/openssl@3/cert.pem etc/openssl@3/openssl.cnf";
/// Environments, each known by one file, with their further parts.
pub(super) const ENVIRONMENTS: [(&str, &str); 3] = [
    (HOMEBREW_SIGN, HOMEBREW),
    ("pyvenv.cfg", "pyvenv.cfg"),
    ("conda-meta", "conda-meta condabin ssl x86_64-conda-linux-gnu aarch64-conda-linux-gnu"),
];
/// Programs that are one file, wherever they lie.
pub(super) const PROGRAMS: &str = "asdf bun bunx cargo-nextest deno fnm golangci-lint hatch just \
    micromamba mise pdm pixi pnpm rg ruff rustup rye ty uv uvx yarn";

/// The starts of names in `/etc` that the system's toolchains need. None holds a secret.
pub(super) const IN_ETC: &str =
    "crypto-policies debian_version fonts inputrc java ld.so.conf perl python terminfo timezone";
pub(super) const SYSTEM_FILES: &str =
    "/etc/m2.conf /etc/maven/logging /etc/maven/m2.conf /etc/pki/java";

pub(super) fn is_tool(name: &str) -> bool {
    let stores = STORES.iter().map(|store| store.program);
    let runtimes = RUNTIMES.iter().map(|(name, _)| *name);
    let mut tools = stores.chain(runtimes).chain(PROGRAMS.split_whitespace());
    tools.any(|tool| tool == name)
}
