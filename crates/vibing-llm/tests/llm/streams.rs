//! Reading replies, over both APIs.

use serde_json::{Value, json};
use vibing_llm::{Progress, Request, Stop};

use crate::{BOTH, Chat, canned, scripted};

fn replaying(name: &str, events: &str) -> Chat {
    canned(name, 200, "text/event-stream", events)
}

fn events(data: &[Value]) -> String {
    data.iter()
        .map(|data| format!("data: {data}\r\n\r\n"))
        .collect()
}

#[tokio::test]
async fn a_reply_arrives_whole_however_it_is_cut() {
    let mut rng = fastrand::Rng::with_seed(16);
    let alphabet = [
        "😀", "日", "é", "a", "\n", "\r\n", "\"", "\\", "data: ", "\u{2028}",
    ];
    for round in 0..40 {
        let pick = |_| alphabet[rng.usize(..alphabet.len())];
        let text = (0..20).map(pick).collect::<String>() + ".";
        let input = json!({ "content": text });
        let server = scripted(json!([{
            "blocks": [text, { "tool": "Write", "input": input }],
            "chunk": rng.usize(1..30), "split_bytes": rng.usize(1..9),
        }]));
        let mut chat = Chat::on(&server, BOTH[round % 2]);
        let reply = chat.step().await;
        assert_eq!(chat.text, text);
        assert_eq!(reply.blocks[0]["text"], text);
        assert_eq!(reply.blocks[1]["input"], input);
    }
}

#[tokio::test]
async fn a_delta_is_reported_before_the_next_is_sent() {
    for name in BOTH {
        let fault = json!({ "kind": "stall", "after": 1 });
        let server =
            scripted(json!([{ "side": true, "blocks": ["ab"], "chunk": 1, "fault": fault }]));
        let chat = Chat::on(&server, name);
        let request = Request {
            messages: &chat.messages,
            ..Request::default()
        };
        let mut report = |progress: Progress| {
            if !matches!(progress, Progress::Started(_)) {
                assert!(matches!(progress, Progress::Text("a" | "b")));
                server.release();
            }
        };
        let reply = chat.provider.send(&request, &mut report).await.unwrap();
        assert_eq!(reply.blocks[0]["text"], "ab");
    }
}

#[tokio::test]
async fn blank_replies_leave_nothing_blank_to_replay() {
    for name in BOTH {
        let server = scripted(json!([
            { "blocks": [] },
            { "blocks": [{ "thinking": "hm" }, " "] },
            { "blocks": ["\n\n", { "tool": "Read" }] },
            "ok",
        ]));
        let mut chat = Chat::on(&server, name);
        assert!(chat.step().await.blocks.is_empty());
        assert!(chat.step().await.blocks.is_empty());
        let reply = chat.step().await;
        assert_eq!((reply.stop, reply.blocks.len()), (Stop::ToolUse, 1));
        assert_eq!(reply.blocks[0]["input"], json!({}));
        assert!(reply.broken_calls.is_empty());
        chat.step().await;
    }
}

#[tokio::test]
async fn a_cut_off_or_malformed_call_is_never_repaired() {
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(125), "]".repeat(125));
    for name in BOTH {
        for (input, reason) in [
            (r#"{"file_path":"a","content":"hal"#, "max_tokens"),
            ("", "max_tokens"),
            ("[1]", "tool_use"),
            ("{'a':1}", "tool_use"),
            (&deep, "tool_use"),
        ] {
            let blocks = json!([{ "tool": "Read" }, { "tool": "Write", "input": input }]);
            let server = scripted(json!([{ "blocks": blocks, "stop_reason": reason }, "ok"]));
            let mut chat = Chat::on(&server, name);
            let reply = chat.step().await;
            assert_eq!(json!(reply.broken_calls), json!([reply.blocks[1]["id"]]));
            assert_eq!(reply.blocks[1]["input"], json!({}));
            chat.step().await;
        }
    }
}

#[tokio::test]
async fn streams_captured_from_llama_cpp_are_read() {
    for (name, stream) in [
        ("compatible", include_str!("fixtures/tool-call.sse")),
        ("ollama", include_str!("fixtures/completion.sse")),
    ] {
        let reply = replaying(name, stream).step().await;
        assert_eq!(reply.stop, Stop::ToolUse);
        assert_eq!(
            reply.blocks[0]["input"],
            json!({ "file_path": "src/main.rs" })
        );
        assert_eq!((reply.usage.prompt(), reply.usage.output), (299, 35));
    }

    let mut chat = replaying("compatible", include_str!("fixtures/after-tool.sse"));
    assert_eq!(chat.step().await.stop, Stop::Done);
    assert!(chat.text.contains("tangerine"));

    let reply = replaying("compatible", include_str!("fixtures/cut-tool-call.sse"))
        .step()
        .await;
    assert_eq!((reply.stop, reply.broken_calls.len()), (Stop::MaxTokens, 1));
}

#[tokio::test]
async fn citations_and_unknown_blocks_are_kept_and_unknown_events_ignored() {
    let (citation, novel) = (json!({ "url": "u" }), json!({ "type": "novel", "n": 1 }));
    let stream = events(&[
        json!({ "type": "content_block_start", "content_block": { "type": "text" } }),
        json!({ "type": "content_block_delta", "delta": { "citation": citation } }),
        json!({ "type": "content_block_delta", "delta": { "text": "So" } }),
        json!({ "type": "novelty", "index": "first", "delta": 3 }),
        json!({ "type": "content_block_start", "index": 4_000_000_000_u64, "content_block": novel }),
        json!({ "type": "message_stop" }),
    ]);
    let reply = replaying("anthropic", stream.trim_end()).step().await;
    let text = json!({ "type": "text", "citations": [citation], "text": "So" });
    assert_eq!(reply.blocks, [text, novel]);
    assert!(reply.usage.unpriced);
}

#[tokio::test]
async fn calls_without_an_index_or_an_id_stay_apart() {
    let chunk = |call| json!({ "choices": [{ "delta": { "tool_calls": [call] } }] });
    let read = |arguments: Value| json!({ "name": "Read", "arguments": arguments });
    let stream = events(&[
        chunk(json!({ "function": read(r#"{"n":"#.into()) })),
        chunk(json!({ "function": { "arguments": "0}" } })),
        chunk(json!({ "function": read(json!({ "n": 1 })) })),
        chunk(json!({ "index": 0, "id": "a", "function": read(r#"{"n":2}"#.into()) })),
        chunk(json!({ "index": 0, "id": "b", "function": read(r#"{"n":3}"#.into()) })),
        json!({ "choices": [{ "finish_reason": "stop" }] }),
    ]);
    let reply = replaying("ollama", &stream).step().await;
    assert_eq!(reply.stop, Stop::ToolUse);
    let inputs: Vec<_> = reply
        .blocks
        .iter()
        .map(|call| &call["input"]["n"])
        .collect();
    assert_eq!(inputs, [0, 1, 2, 3]);
    assert_ne!(reply.blocks[0]["id"], reply.blocks[1]["id"]);
}

#[tokio::test]
async fn a_reported_cost_is_used() {
    let usage = json!({
        "prompt_tokens": 30, "completion_tokens": 5, "cost": 0.25,
        "prompt_tokens_details": { "cached_tokens": 20 },
    });
    let stream = events(&[json!({ "usage": usage })]) + "data: [DONE]";
    let usage = replaying("openrouter", &stream).step().await.usage;
    assert_eq!((usage.input, usage.cache_read, usage.output), (10, 20, 5));
    assert_eq!((usage.dollars, usage.unpriced), (0.25, false));
}

#[tokio::test]
async fn events_of_any_shape_give_a_replayable_reply_or_one_line() {
    fn junk(rng: &mut fastrand::Rng, depth: u32) -> Value {
        let names = "type index delta content_block text input id name partial_json usage choices \
            tool_calls function arguments content reasoning reasoning_details citation";
        let names: Vec<_> = names.split(' ').collect();
        let words = [
            "content_block_start",
            "content_block_delta",
            "text",
            "tool_use",
            "",
        ];
        match rng.u32(..if depth == 0 { 3 } else { 8 }) {
            0 => u64::MAX.into(),
            1 | 2 => words[rng.usize(..words.len())].into(),
            3 => json!([junk(rng, depth - 1)]),
            _ => (0..8)
                .map(|_| (names[rng.usize(..names.len())], junk(rng, depth - 1)))
                .collect(),
        }
    }
    let mut rng = fastrand::Rng::with_seed(9);
    for round in 0..100 {
        let data = [
            json!({
                "type": "content_block_start", "content_block": junk(&mut rng, 2),
                "choices": [{ "delta": junk(&mut rng, 3) }], "usage": junk(&mut rng, 1),
            }),
            junk(&mut rng, 3),
            json!({ "type": "message_stop", "choices": [{ "finish_reason": "stop" }] }),
        ];
        match replaying(BOTH[round % 2], &events(&data))
            .send(Request::default())
            .await
        {
            Ok(reply) => {
                let mut calls = reply
                    .blocks
                    .iter()
                    .filter(|block| block["type"] == "tool_use");
                assert!(calls.all(|call| call["input"].is_object() && call["id"].is_string()));
            }
            Err(error) => assert_eq!(error.to_string().lines().count(), 1),
        }
    }
}
