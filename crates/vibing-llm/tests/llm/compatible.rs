//! Servers other than Claude, and chats that move between providers.

use serde_json::json;
use vibing_core::message::{self, Message, Role, ToolResult};
use vibing_llm::Request;

use crate::{Chat, last_body, provider_at, providers, scripted};

#[tokio::test]
async fn a_chat_moves_between_providers_and_each_gets_only_its_own_reasoning() {
    let names = ["anthropic", "deepseek", "compatible", "ollama"];
    let server = scripted(json!([]));
    let mut chat = Chat::on(&server, "anthropic");
    for (turn, name) in names.iter().chain(&names).enumerate() {
        let id = ["functions.Read:0", "call_0"][turn % 2];
        let blocks = json!([{ "thinking": format!("by {name}") }, { "tool": "Read", "id": id }]);
        server.add(json!([{ "blocks": blocks }])).unwrap();
        chat.provider = provider_at(&server.url(), name, json!({}));
        chat.step().await;
        assert!(chat.thinking.ends_with(name));
        let sent = last_body(&server).to_string();
        for author in names {
            let is_due = author == *name && turn >= names.len();
            assert_eq!(
                sent.contains(&format!("by {author}")),
                is_due,
                "{author} to {name}"
            );
        }
    }
}

#[tokio::test]
async fn a_compatible_server_gets_plain_text_and_no_field_meant_for_claude() {
    let server = scripted(json!(["ok"]));
    let mut chat = Chat::on(&server, "compatible");
    let cited = json!({ "type": "text", "text": "So", "citations": [] });
    let search = json!({ "type": "server_tool_use", "id": "s" });
    let earlier = Message::new(Role::Assistant, vec![search, cited]);
    chat.messages.extend([earlier, Message::user("more")]);
    let request = Request {
        effort: Some("high"),
        ..Request::default()
    };
    chat.send(request).await.unwrap();
    assert_eq!(last_body(&server)["messages"][1]["content"], "So");
    let sent = last_body(&server).to_string();
    for field in [
        "cache_control",
        "thinking",
        "effort",
        "eager",
        "citations",
        "server_tool",
    ] {
        assert!(!sent.contains(field), "{sent}");
    }
}

#[tokio::test]
async fn results_and_their_files_are_translated() {
    let server = scripted(json!([{ "blocks": ["ok"], "repeat": true }]));
    let call = |id| json!({ "type": "tool_use", "id": id, "name": "Read", "input": {} });
    let file = |kind, media_type| json!({ "type": kind, "source": { "type": "base64", "media_type": media_type, "data": "AA" } });
    let files = ToolResult::blocks(vec![
        file("image", "image/png"),
        file("document", "application/pdf"),
    ]);
    let results = vec![
        files.into_block("a"),
        ToolResult::error("denied").into_block("b"),
        message::text("and?"),
    ];
    let history = [
        Message::user("again"),
        Message::new(Role::Assistant, vec![call("a"), call("b")]),
        Message::new(Role::User, results),
    ];
    for (name, pdf) in [("openai", "file"), ("ollama", "text")] {
        let mut chat = Chat::on(&server, name);
        chat.messages.extend(history.clone());
        chat.step().await;
        let messages = &last_body(&server)["messages"];
        assert_eq!(
            messages[0],
            json!({ "role": "system", "content": "Be brief." })
        );
        assert_eq!(messages[1]["content"], "hi\n\nagain");
        assert_eq!(messages[4]["content"], "Error: denied");
        let rest = messages[5]["content"].as_array().unwrap();
        assert_eq!(rest[0]["image_url"]["url"], "data:image/png;base64,AA");
        assert_eq!(
            rest.iter().any(|part| part["type"] == "file"),
            pdf == "file"
        );
        assert_eq!(rest.last().unwrap()["text"], "and?");
    }
}

#[tokio::test]
async fn limits_and_efforts_take_each_presets_spelling() {
    let server = scripted(json!([{ "blocks": ["ok"], "repeat": true }]));
    for (name, limit, effort) in [
        ("openai", "max_completion_tokens", "none"),
        ("deepseek", "max_tokens", "max"),
        ("gemini", "max_tokens", "high"),
    ] {
        let request = Request {
            effort: Some("max"),
            max_tokens: Some(99),
            ..Request::default()
        };
        let usage = Chat::on(&server, name).send(request).await.unwrap().usage;
        assert!(usage.dollars > 0.0 && !usage.unpriced);
        let body = last_body(&server);
        assert_eq!(
            (&body[limit], &body["reasoning_effort"]),
            (&json!(99), &json!(effort))
        );
    }
}

#[tokio::test]
async fn signatures_go_back_and_another_models_turn_gets_a_stand_in() {
    let extra = json!({ "google": { "thought_signature": "S1" } });
    let call = json!({ "id": "a", "function": { "name": "Read" }, "extra_content": extra });
    let server = scripted(json!([
        { "blocks": [{ "tool": "Read" }] },
        { "blocks": [{ "raw": { "tool_calls": [call] } }] },
        "ok",
        "ok",
    ]));
    let mut chat = Chat::on(&server, "anthropic");
    chat.step().await;
    chat.provider = provider_at(&server.url(), "gemini", json!({}));
    chat.step().await;
    chat.step().await;
    let sent = |at: usize| last_body(&server)["messages"][at].clone();
    assert!(
        sent(2)
            .to_string()
            .contains("skip_thought_signature_validator")
    );
    assert_eq!(sent(4)["tool_calls"][0]["extra_content"], extra);

    chat.provider = provider_at(&server.url(), "deepseek", json!({}));
    chat.step().await;
    assert_eq!(sent(4)["reasoning_content"], "");
    assert!(!sent(4).to_string().contains("extra_content"));
}

#[tokio::test]
async fn reasoning_details_go_back_whole() {
    let detail = |text, signature| json!({ "type": "reasoning.text", "index": 0, "text": text, "signature": signature });
    let piece = |text, signature| json!({ "raw": { "reasoning": text, "reasoning_details": [detail(text, signature)] } });
    let server = scripted(json!([{ "blocks": [piece("a", ""), piece("b", "S1"), "So"] }, "ok"]));
    let mut chat = Chat::on(&server, "openrouter");
    chat.step().await;
    chat.step().await;
    assert_eq!(chat.thinking, "ab");
    assert_eq!(
        last_body(&server)["messages"][2]["reasoning_details"],
        json!([detail("ab", "S1")])
    );
}

#[test]
fn claudes_aliases_mean_something_on_every_provider() {
    let options = json!({ "providers": { "ollama": { "models": ["big", "small"] } } });
    let providers = providers(options, &[]);
    for (name, sonnet, haiku) in [
        ("anthropic", "claude-sonnet-5-6", "claude-haiku-5-5"),
        ("openai", "gpt-6-sol", "gpt-6-luna"),
        ("ollama", "big", "big"),
    ] {
        let provider = providers.get(name).unwrap();
        assert_eq!(provider.model("sonnet").id, sonnet);
        assert_eq!(provider.model(provider.default_model()).id, sonnet);
        assert_eq!(provider.model("haiku").id, haiku);
        assert_eq!(provider.model(provider.cheapest_model()).id, haiku);
        assert_eq!(provider.model("other").id, "other");
        assert_eq!(provider.is_claude(), name == "anthropic");
    }
}

#[tokio::test]
async fn a_plain_connection_that_the_server_may_be_closing_is_not_reused() {
    let server = scripted(json!(["a", "b"]));
    let mut chat = Chat::on(&server, "ollama");
    chat.step().await;
    chat.step().await;
    assert_eq!(server.requests()[1].connection, 2);
}
