use super::*;

const ORDINARY: &[&str] = &[
    r#"{"anthropic_version":"v","anthropic_beta":["b"],"toolConfig":{"functionCallingConfig":{}}}"#,
    r#"{"fallback_credit_token":"t","messages":[{"role":"assistant",
        "content":[{"type":"fallback","from":{"model":"a"},"to":{"model":"b"}}]}]}"#,
    r#"{"prompt_cache_options":{},"input":[{"type":"context_compaction"},
        {"type":"agent_message","content":[{"type":"encrypted_content","encrypted_content":"A"}]}]}"#,
    r#"{"diagnostics":{},"inference_geo":"us","fallbacks":[{"model":"m"}],"messages":[
        {"reasoning_details":[{"type":"reasoning.text"}]},
        {"content":[{"type":"tool_definition","definition":{"name":"f","input_schema":{}}}]}]}"#,
    r#"{"model":"m","max_tokens":9,"system":[{"type":"text","text":"see https://a.test"}],
        "tools":[{"name":"Fetch","input_schema":{"type":"object","properties":{"url":{}}}},
                 {"type":"bash_20250124","name":"bash"}],
        "messages":[{"role":"assistant","content":[{"type":"tool_use","input":{"url":"a.test"}}]},
          {"role":"user","content":[{"type":"image","source":{"type":"base64","data":"AA=="}}]}]}"#,
    r#"{"tools":[{"type":"tool_search","execution":"client"},
                 {"type":"custom","name":"patch","format":{"type":"grammar"}},
                 {"type":"namespace","name":"n","tools":[{"type":"function","name":"f"}]}],
        "previous_response_id":null,
        "input":[{"role":"user","content":[{"type":"input_image","image_url":"data:,"}]}]}"#,
    r#"{"messages":[{"content":[{"type":"image_url","image_url":{"url":"data:,"}}]}]}"#,
    r#"{"tools":[{"functionDeclarations":[{"name":"f","parameters":{"type":"OBJECT"}}]}],
        "contents":[{"parts":[{"functionCall":{"args":{"url":"a.test"}}},{"inlineData":{}}]}]}"#,
];

const HOSTED: &[&str] = &[
    r#"{"fallbacks":[{"model":"sonar"}]}"#,
    r#"{"toolConfig":{"tools":[{"systemTool":{"name":"nova_grounding"}}]}}"#,
    r#"{"provider":{"order":["another"]}}"#,
    r#"{"messages":[{"type":"tool_definition","definition":{"type":"web_search_20250305"}}]}"#,
    r#"{"messages":[{"type":"tool_definition","definition":{"google_search":{}}}]}"#,
    r#"{"tools":[{"type":"web_search_20250305","name":"web_search"}]}"#,
    r#"{"tools":[{"type":"bash_code_execution_20250825"}]}"#,
    r#"{"tools":[{"type":"not_invented_yet"}]}"#,
    r#"{"tools":[{"type":"tool_search"}]}"#,
    r#"{"tools":[{"type":"namespace","tools":[{"type":"mcp"}]}]}"#,
    r#"{"tools":[{"type":"function","Type":"web_search"}]}"#,
    r#"{"tools":[{"functionDeclarations":[],"google_search":{}}]}"#,
    r#"{"tools":{"urlContext":{}}}"#,
    r#"{"generateContentRequest":{"tools":[{"codeExecution":{}}]}}"#,
    r#"{"input":[{"type":"tool_search_output","tools":[{"type":"web_search"}]}]}"#,
    r#"{"mcp_servers":[{"url":"https://a.test"}]}"#,
    r#"{"web_search_options":{}}"#,
    r#"{"previous_response_id":"resp_1"}"#,
    r#"{"cachedContent":"cachedContents/1"}"#,
    r#"{"model":"gpt-4o-Search-preview"}"#,
    r#"{"messages":[{"content":[{"type":"tool_result","content":[{"source":{"type":"url"}}]}]}]}"#,
    r#"{"messages":[{"content":[{"source":{"type":"file","file_id":"file_1"}}]}]}"#,
    r#"{"messages":[{"content":[{"type":"image_url","image_url":{"url":"https://a.test"}}]}]}"#,
    r#"{"input":[{"role":"user","content":[{"type":"input_file","file_url":"https://a.test"}]}]}"#,
    r#"{"input":[{"id":"msg_1"}]}"#,
    r#"{"contents":[{"parts":[{"file_data":{"file_uri":"https://a.test"}}]}]}"#,
    r#"{"contents":[{"parts":[{"functionResponse":{"parts":[{"fileData":{"fileUri":"a"}}]}}]}]}"#,
    r#"{"tools":[{"type":"web_search"}],"tool\u0073":[]}"#,
    r#"{"toolſ":[{"type":"web_search"}]}"#,
    r#"{"messages":{"$serde_json::private::RawValue":"[]"}}"#,
    r#"{} {"tools":[{"type":"web_search"}]}"#,
    "[]",
    "",
];

#[tokio::test]
async fn a_guest_gets_words_only_and_an_owner_everything() {
    let origin = Origin::start(OK).await;
    let guest = Running::start(Role::Guest, &origin.url(), &[]).await;
    let owner = Running::start(Role::Owner, &origin.url(), &[]).await;
    for body in ORDINARY {
        let reply = guest.ask(MESSAGES, SIGNED, body).await;
        assert!(origin.heard().concat().ends_with(body), "{reply}");
    }
    let deep = format!(r#"{{"messages":{}{}}}"#, "[".repeat(999), "]".repeat(999));
    let wide = format!(r#"{{"messages":[{}0]}}"#, "0,".repeat(1_000_000));
    let bodies = HOSTED.iter().copied().chain([&*deep, &*wide]);
    for (line, headers, body) in bodies.map(|body| (MESSAGES, SIGNED, body)).chain([
        (MESSAGES, "x-api-key: stand-in\r\ncontent-encoding: zstd\r\n", "{}"),
        ("POST /google/v1beta/models/deep-research:generateContent", SIGNED, "{}"),
    ]) {
        assert_eq!(status(&guest.ask(line, headers, body).await), "403", "{body:.200}");
        assert_eq!(origin.heard(), [""; 0]);
        owner.ask(line, headers, body).await;
        assert_eq!(origin.heard().len(), 1);
    }
}
