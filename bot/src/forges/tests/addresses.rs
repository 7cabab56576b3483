//! From a remote and the config to an API's address. Only stand-ins are asked anything.

use super::super::http::Http;
use super::super::remote::Remote;
use super::super::site::Site;
use super::*;

async fn site(remote: &str, section: &str) -> Result<Site, Error> {
    let (remote, http) = (Remote::parse(remote)?, Http::new(Arc::new(Secrets::new([]))));
    let entry = settings(section).unwrap().of(&remote);
    // A mistake here must not reach the network.
    let hosts = ["127.0.0.1", "github.com", "gitlab.com", "codeberg.org", "gitea.com", "ghe.com"];
    assert!(entry.kind.is_some() || hosts.iter().any(|host| remote.host.ends_with(host)));
    Site::find(&remote, &entry, &http).await
}

#[tokio::test]
async fn each_form_of_a_remote_leads_to_its_api() {
    let section = "{'Git.Test': {kind: 'Forgejo'}, 'git.test:8443': {kind: 'github'},
        'lab.test': {kind: 'gitlab', url: 'https://lab.test/lab/api/v4/'}, '[::1]': {kind: 'gitea'},
        work: {kind: 'github', url: 'https://github.com'}}";
    let table = "
        https://github.com/a/b https://api.github.com/repos/a/b
        http://me:secret@www.GitHub.com/a/b.git/ https://api.github.com/repos/a/b
        git@GitHub.com:a/b.git https://api.github.com/repos/a/b
        ssh://git@ssh.github.com:443/a/b.git https://api.github.com/repos/a/b
        work:a/b https://api.github.com/repos/a/b
        acme@acme.ghe.com:a/b.git https://api.acme.ghe.com/repos/a/b
        git@gitlab.com:a/sub/b.git https://gitlab.com/api/v4/projects/a%2Fsub%2Fb
        https://codeberg.org/a/b.js.git https://codeberg.org/api/v1/repos/a/b.js
        gitea.com:/a/b https://gitea.com/api/v1/repos/a/b
        ssh://git@git.test:2222/a/b https://git.test/api/v1/repos/a/b
        http://git.test:3000/forge/a/b.git http://git.test:3000/forge/api/v1/repos/a/b
        https://git.test:8443/a/b https://git.test:8443/api/v3/repos/a/b
        https://lab.test/lab/a/sub/b https://lab.test/lab/api/v4/projects/a%2Fsub%2Fb
        git@lab.test:lab/b https://lab.test/lab/api/v4/projects/lab%2Fb
        git@[::1]:a/b https://[::1]/api/v1/repos/a/b";
    for (remote, api) in table.lines().filter_map(|line| line.trim().split_once(' ')) {
        assert_eq!(site(remote, section).await.unwrap().repository().as_str(), api);
    }
    let graphql = async |remote| site(remote, section).await.unwrap().graphql().to_string();
    assert_eq!(graphql("work:a/b").await, "https://api.github.com/graphql");
    assert_eq!(graphql("https://git.test:8443/a/b").await, "https://git.test:8443/api/graphql");
}

#[test]
fn a_remote_that_is_no_forge_says_so_without_its_login() {
    for folder in ["/srv/a/b.git", "../b", "./a:b/c", "file:///srv/a/b", ""] {
        assert!(refusal(Remote::parse(folder)).contains("a folder on this machine"), "{folder}");
    }
    for odd in ["https://me:secret@git.test/b", "ftp://git.test/a/b", "https://", "h:a/../b"] {
        let said = refusal(Remote::parse(odd));
        assert!(said.contains("names no forge") && !said.contains("secret"), "{odd}");
    }
}

#[tokio::test]
async fn an_unknown_host_is_asked_without_a_token() {
    use super::super::settings::Kind;
    let section = format!("{{'127.0.0.1': {{token: '{TOKEN}'}}}}");
    for (server, kind) in [(StandIn::github(), Kind::GitHub), (StandIn::gitlab(), Kind::GitLab)] {
        assert_eq!(site(&server.remote(), &section).await.unwrap().kind, kind);
        let page = || Scripted::new(200, "<html>".into());
        server.world().scripted.extend([page(), page(), page()]);
        assert!(refusal(site(&server.remote(), &section).await).contains("forges.127.0.0.1.kind"));

        let unauthorized = Scripted::saying(401, "401 Unauthorized");
        server.world().scripted.extend([page(), page(), page(), page(), unauthorized]);
        let found = site(&format!("{}/lab/a/sub/b", server.url), &section).await.unwrap();
        assert_eq!(found.repository().path(), "/lab/api/v4/projects/a%2Fsub%2Fb");
        assert!(server.world().exchanges.iter().all(|it| it.request.token.is_none()));
    }
}

#[test]
fn a_bad_setting_is_refused_by_its_line_and_without_its_token() {
    let bad = [
        ("{h: {\nkind: 'hush'}}", "2: forges.h.kind: expected one of: github, gitlab"),
        ("{h: {\ntokn: 'hush'}}", "2: forges.h.tokn: unknown key"),
        ("{h: {\ntoken: 'Bearer hush'}}", "2: forges.h.token: expected the token alone"),
        ("{h: {\ntoken: ['hush']}}", "2: forges.h.token: expected"),
        ("{h: {\nurl: 'https://me:hush@h'}}", "2: forges.h.url: expected an address"),
        ("{h: {\nurl: 'h:3000'}}", "2: forges.h.url: expected an address"),
        ("{\nh: 'hush'}", "2: forges.h: expected"),
        ("{'https://hush@h': {}}", "1: forges: each key is a host"),
        ("{'h:80': {}, 'h:080': {}}", "1: forges.h:80: set twice"),
    ];
    for (section, start) in bad {
        let said = settings(section).err().unwrap();
        assert!(
            said.starts_with(&format!("config.json:{start}")) && !said.contains("hush"),
            "{said}"
        );
    }
}
