//! Bedrock and OpenRouter, the clouds that the gateway cannot sign for, and the secrets that enter.

use super::*;
use crate::support::has_sandbox;

const CLAUDE: &str = "claude-agent-acp";
const SECRET: &str = "CANARY-key-0123456789";

fn place(program: &str, env: Value) -> Place {
    let place = Place::new(json!({}));
    place.install(program);
    let sandbox = json!({"mode": "all", "readPaths": [RINGCLAW]});
    let agent =
        json!({"command": place.name(&format!("bin/{program}")), "sandbox": sandbox, "env": env});
    place.write("ringclaw/config.json", json!({"agents": {"a": agent}}));
    place
}

fn explain(place: &Place, role: &str) -> Value {
    let mut command = Command::new(RINGCLAW);
    command.args(["sandbox", "explain", "--agent", "a", "--role", role, "--json"]).env_clear();
    command.env("PATH", place.search_path()).env("RINGCLAW_HOME", place.path("ringclaw"));
    serde_json::from_str(&stdout(command.env("HOME", place.path("home")))).unwrap()
}

#[test]
fn a_key_for_bedrock_or_openrouter_stays_outside() {
    let bedrock = json!({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1", "AWS_BEARER_TOKEN_BEDROCK": SECRET});
    let routed = |base: &str, path: &str| json!({base: format!("https://openrouter.ai/{path}"), "OPENROUTER_API_KEY": SECRET});
    for (program, env, host, inside) in [
        (CLAUDE, bedrock, "bedrock-runtime.eu-west-1.amazonaws.com", "CLAUDE_CODE_USE_BEDROCK=1"),
        (
            CLAUDE,
            routed("ANTHROPIC_BASE_URL", "api"),
            "openrouter.ai",
            "ANTHROPIC_AUTH_TOKEN=ringclaw-",
        ),
        (
            "qwen",
            routed("OPENAI_BASE_URL", "api/v1"),
            "openrouter.ai",
            "OPENAI_BASE_URL=http://openrouter.ai:",
        ),
        (
            "opencode",
            json!({"OPENROUTER_API_KEY": SECRET}),
            "openrouter.ai",
            "OPENROUTER_API_KEY=ringclaw-",
        ),
    ] {
        for role in ["owner", "guest"].into_iter().filter(|_| has_sandbox()) {
            let place = place(program, env.clone());
            let told = explain(&place, role);
            assert_eq!(told["sandbox"]["network"], json!([format!("https://{host}")]), "{told}");
            assert_eq!(told["sandbox"]["envSecrets"], json!([]));
            let seen = place.start(&["--role", role], &[program]).opened().attempt("self run env");
            assert!(seen.contains(inside) && !seen.contains(SECRET), "{program} {role} {seen}");
        }
    }
}

#[test]
fn explain_names_each_secret_that_enters_and_each_cloud_that_cannot_be_signed_for() {
    if !has_sandbox() {
        return;
    }
    let env = json!({"CLAUDE_CODE_USE_BEDROCK": "true", "AWS_SECRET_ACCESS_KEY": SECRET, "GH_PAT": "a",
        "DATABASE": "postgres://me:word@db/x", "MAX_THINKING_TOKENS": "9", "OPENAI_API_KEY": "withheld"});
    let iam = place(CLAUDE, env);
    let told = explain(&iam, "owner");
    assert_eq!(
        told["sandbox"]["envSecrets"],
        json!(["AWS_SECRET_ACCESS_KEY", "DATABASE", "GH_PAT"])
    );
    let seen = iam.start(&[], &[CLAUDE]).opened().attempt("self run env");
    let names = told["sandbox"]["env"].as_array().unwrap();
    assert!(names.len() == 5 && names.iter().all(|name| seen.contains(name.as_str().unwrap())));
    assert!(
        seen.contains(SECRET) && !seen.contains("withheld") && !told.to_string().contains(SECRET)
    );
    let caveats = told["caveats"].to_string();
    assert!(caveats.contains("Bedrock with IAM") && caveats.contains("GH_PAT"), "{caveats}");
    assert!(
        explain(&iam, "guest")["sandbox"]["refusal"]
            .to_string()
            .contains("AWS_BEARER_TOKEN_BEDROCK")
    );

    let vertex = explain(&place(CLAUDE, json!({"CLAUDE_CODE_USE_VERTEX": "1"})), "owner");
    assert!(vertex["credential"]["text"].to_string().contains("Vertex AI"), "{vertex}");
    let env = json!({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "a.test/", "AWS_BEARER_TOKEN_BEDROCK": SECRET});
    let told = explain(&place(CLAUDE, env), "owner");
    assert!(told["sandbox"]["refusal"].to_string().contains("AWS_REGION is no region"), "{told}");
}

#[test]
fn a_tunnel_to_the_gateways_own_port_ends_at_the_gateway() {
    let env = json!({"OPENAI_API_KEY": SECRET, "OPENAI_BASE_URL": "https://provider.test/v1"});
    for role in ["owner", "guest"].into_iter().filter(|_| has_sandbox()) {
        let place = place("qwen", env.clone());
        let mut client = place.start(&["--role", role], &["qwen"]).opened();
        for (host, arrives) in [("127.0.0.1", true), ("provider.test", true), ("other.test", false)]
        {
            let script = format!(
                "p=${{HTTP_PROXY##*:}}; exec 3<>/dev/tcp/127.0.0.1/$p; \
                 printf \"GET http://{host}:$p/openai/models HTTP/1.0\\r\\n\\r\\n\" >&3; cat <&3"
            );
            let reply = client.attempt(&format!("self run bash -c '{script}'"));
            assert_eq!(reply.contains("lacks the stand-in key"), arrives, "{role} {host} {reply}");
        }
    }
}

#[test]
fn a_key_enters_only_for_an_agent_that_can_call_its_provider() {
    for (program, variable, allowed, enters) in [
        (CLAUDE, "OPENROUTER_API_KEY", "example.test", false),
        (CLAUDE, "MISTRAL_API_KEY", "api.mistral.ai", false),
        ("codex-acp", "AWS_BEARER_TOKEN_BEDROCK", "example.test", false),
        ("opencode", "GROQ_API_KEY", "notgroq.com", false),
        ("opencode", "GROQ_API_KEY", "api.groq.com", true),
        ("mine", "OPENROUTER_API_KEY", "example.test", false),
        ("mine", "OPENROUTER_API_KEY", "openrouter.ai", true),
        (CLAUDE, "MY_APPS_KEY", "example.test", true),
    ] {
        for mode in ["all", "off"].into_iter().filter(|_| has_sandbox()) {
            let place = place(program, json!({variable: SECRET}));
            let mut config: Value =
                serde_json::from_str(&place.read("ringclaw/config.json")).unwrap();
            config["agents"]["a"]["sandbox"]["network"] = json!({"allow": [allowed]});
            config["agents"]["a"]["sandbox"]["mode"] = mode.into();
            place.write("ringclaw/config.json", config);
            let seen = place
                .start(&[], &[program])
                .opened()
                .attempt(&format!("self run echo ${variable}"));
            assert_eq!(
                seen.contains(SECRET),
                enters || mode == "off",
                "{program} {variable} {mode}"
            );
            let told = explain(&place, "owner")["sandbox"]["env"].to_string();
            assert_eq!(told.contains(variable), enters && mode == "all");
        }
    }
}

#[test]
fn a_provider_in_the_agents_settings_is_never_replaced_by_the_usual_one() {
    let own = "https://own.test/v1";
    let listed = format!("[model_providers.own]\nbase_url = '{own}'");
    let codex = |text: String, named| ("codex-acp", ".codex/config.toml", "OPENAI", text, named);
    let claude = |env: Value, named| {
        (CLAUDE, ".claude/settings.json", "ANTHROPIC", json!({"env": env}).to_string(), named)
    };
    let qwen = json!({"modelProviders": {"openai": [{"id": "m", "baseUrl": own}]}});
    let opencode = json!({"model": "own/m", "provider": {"own": {"options": {"baseURL": own}}}});
    let cases = [
        codex(format!("model_provider = 'own'\n{listed}"), Some("model_provider")),
        codex("profile = 'p'\nprofiles.p.model_provider = 'ollama'".into(), Some("ollama")),
        codex(format!("openai_base_url = '{own}'"), Some("openai_base_url")),
        codex(listed, None),
        claude(json!({"ANTHROPIC_BASE_URL": own}), Some("env.ANTHROPIC_BASE_URL")),
        claude(json!({"CLAUDE_CODE_USE_VERTEX": 1}), Some("env.CLAUDE_CODE_USE_VERTEX")),
        claude(json!({"ANTHROPIC_BASE_URL": "https://api.anthropic.com/"}), None),
        ("qwen", ".qwen/settings.json", "OPENAI", qwen.to_string(), Some("modelProviders")),
        ("opencode", ".config/opencode/opencode.json", "OPENAI", opencode.to_string(), Some("own")),
    ];
    for (program, file, prefix, text, named) in cases.into_iter().filter(|_| has_sandbox()) {
        for (role, base) in [("owner", ""), ("guest", ""), ("owner", own)] {
            let env =
                json!({format!("{prefix}_API_KEY"): SECRET, format!("{prefix}_BASE_URL"): base});
            let (place, file) = (place(program, env), format!("home/{file}"));
            fs::create_dir_all(place.path(&file).parent().unwrap()).unwrap();
            place.write(&file, &text);
            let told = &explain(&place, role)["sandbox"];
            let routes = told["network"].to_string();
            match named.filter(|_| base.is_empty()) {
                Some(named) => {
                    assert!(told["refusal"].to_string().contains(named), "{text}: {told}");
                    assert!(!routes.contains("https"), "{text}: {told}");
                }
                None => {
                    assert!(told["refusal"].is_null(), "{text}: {told}");
                    assert_eq!(routes.contains("own.test"), base == own, "{text}: {told}");
                }
            }
        }
    }
}

#[test]
fn an_agent_whose_settings_may_choose_another_provider_is_not_started() {
    let cases = [("model_provider = 'own'", false), ("model_provider = 'own", false), ("", true)];
    for (text, starts) in cases.into_iter().filter(|_| has_sandbox()) {
        let place = place("codex-acp", json!({"OPENAI_API_KEY": SECRET}));
        fs::create_dir_all(place.path("home/.codex")).unwrap();
        place.write("home/.codex/config.toml", text);
        let mut command = Command::new(RINGCLAW);
        command.args(["sandbox", "run", "--agent", "a", "--", "echo", "STARTED"]).env_clear();
        command.env("PATH", place.search_path()).env("RINGCLAW_HOME", place.path("ringclaw"));
        let ran = command.env("HOME", place.path("home")).stdin(Stdio::null()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&ran.stdout).contains("STARTED"), starts, "{ran:?}");
        assert_eq!(String::from_utf8_lossy(&ran.stderr).contains("config.toml"), !starts);
    }
}
