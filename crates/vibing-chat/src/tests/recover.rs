use std::fs;

use super::fixture::{Fixture, Turn, draft, replayed, set_draft, spoken, unlock};
use crate::chat::Chat;
use crate::journal::Record;
use crate::reply::INTERRUPTED;
use crate::{identity, recover, store};

/// Sends `message` and saves, as a real send does.
fn send(fixture: &Fixture, message: &str) -> (Chat, Turn) {
    let mut chat = fixture.open();
    let turn = Turn::start(&mut chat, message);
    store::save(&mut chat).unwrap();
    (chat, turn)
}

/// Recovers the chat, and returns its file. Also checks that a second recovery changes nothing.
fn restart(fixture: &Fixture) -> String {
    let [first, second] = [(); 2].map(|()| {
        let mut chat = fixture.open();
        let id = store::claim(&mut chat).unwrap().conversation.id;
        unlock(&chat);
        let journal = fixture.state().join(format!("journal/{id}.jsonl"));
        (fixture.read(), fs::read_to_string(journal).unwrap())
    });
    assert_eq!(first, second);
    first.0
}

#[test]
fn a_chat_that_was_saved_in_full_is_left_alone() {
    let fixture = Fixture::new();
    fixture.converse(&["one"]);
    let before = fixture.read();
    assert_eq!(restart(&fixture), before);
}

#[test]
fn a_kill_during_a_reply_keeps_what_was_streamed() {
    let fixture = Fixture::new();
    fixture.converse(&["one"]);
    let (chat, turn) = send(&fixture, "two");
    turn.stream("Half a ");
    turn.stream("reply");
    turn.kill(chat);

    let file = restart(&fixture);
    assert_eq!(spoken(&file), ["one", "Re: one", "two", "Half a reply"]);
    assert_eq!(file.matches(INTERRUPTED).count(), 1);
    assert_eq!(draft(&file), "");
    assert_eq!(
        replayed(&mut fixture.open()),
        ["[one]", "[Re: one]", "[two]", "Half a reply"]
    );
}

#[test]
fn a_kill_before_the_first_word_keeps_the_message() {
    let fixture = Fixture::new();
    let (chat, turn) = send(&fixture, "one");
    turn.kill(chat);
    let file = restart(&fixture);
    assert_eq!(spoken(&file), ["one", ""]);
    assert!(file.contains(INTERRUPTED), "{file}");
}

#[test]
fn a_reply_that_was_partly_saved_is_completed_and_the_draft_is_kept() {
    let fixture = Fixture::new();
    let (mut chat, turn) = send(&fixture, "one");
    turn.stream("First line.\nSec");
    turn.draw(&mut chat);
    set_draft(&mut chat, "next");
    store::save(&mut chat).unwrap();
    turn.stream("ond line.");
    turn.kill(chat);

    let file = restart(&fixture);
    assert_eq!(spoken(&file), ["one", "First line.\nSecond line."]);
    assert_eq!(draft(&file), "next");
}

#[test]
fn a_reply_that_the_user_has_edited_since_is_not_overwritten() {
    let fixture = Fixture::new();
    let (mut chat, turn) = send(&fixture, "one");
    turn.stream("The model's words");
    turn.draw(&mut chat);
    store::save(&mut chat).unwrap();
    turn.kill(chat);
    fixture.replace("The model's words", "My words");

    let file = restart(&fixture);
    assert_eq!(spoken(&file), ["one", "My words"]);
    assert_eq!(file.matches(INTERRUPTED).count(), 1);
}

#[test]
fn a_kill_inside_a_code_fence_leaves_the_draft_outside_it() {
    let fixture = Fixture::new();
    let (chat, turn) = send(&fixture, "one");
    turn.stream("```rust\nfn main");
    turn.kill(chat);
    assert_eq!(spoken(restart(&fixture)), ["one", "```rust\nfn main"]);
}

#[test]
fn a_kill_during_a_tool_call_shows_it_as_interrupted() {
    let fixture = Fixture::new();
    let (chat, turn) = send(&fixture, "one");
    turn.call_tool("a", "first-command");
    turn.finish_tool("a", "first output");
    turn.call_tool("b", "second-command");
    turn.kill(chat);

    let reply = &spoken(restart(&fixture))[1];
    let (finished, interrupted) = reply.split_once("second-command").unwrap();
    assert_eq!(finished.matches("first-command").count(), 1, "{reply}");
    assert!(!finished.contains("Interrupted"), "{reply}");
    assert!(interrupted.contains("Interrupted"), "{reply}");
    assert_eq!(
        replayed(&mut fixture.open()),
        [
            "[one]",
            "call a",
            "started a",
            "result a",
            "call b",
            "started b"
        ]
    );
}

#[test]
fn a_reply_that_ended_before_the_kill_is_not_marked_as_interrupted() {
    let fixture = Fixture::new();
    let (chat, turn) = send(&fixture, "one");
    turn.end("All of it.");
    turn.kill(chat);

    let file = restart(&fixture);
    assert_eq!(spoken(&file), ["one", "All of it."]);
    assert!(!file.contains(INTERRUPTED), "{file}");
    assert_eq!(replayed(&mut fixture.open()), ["[one]", "[All of it.]"]);
}

#[test]
fn queued_messages_go_back_to_the_draft_after_what_it_holds() {
    let fixture = Fixture::new();
    let (mut chat, turn) = send(&fixture, "one");
    assert!(turn.0.steer("two".into()) && turn.0.steer("three".into()));
    set_draft(&mut chat, "typed");
    store::save(&mut chat).unwrap();
    turn.kill(chat);

    let file = restart(&fixture);
    assert_eq!(draft(&file), "typed\ntwo\n\nthree");
    assert_eq!(spoken(&file), ["one", ""]);
}

#[test]
fn a_message_that_the_file_has_only_as_its_draft_is_restored_as_sent() {
    for saved_draft in ["", "a long", "a long message"] {
        let fixture = Fixture::new();
        let mut chat = fixture.open();
        identity::ensure(&mut chat).unwrap();
        set_draft(&mut chat, saved_draft);
        store::save(&mut chat).unwrap();
        let turn = Turn::start(&mut chat, "a long message");
        turn.stream("Half");
        turn.kill(chat);

        let file = restart(&fixture);
        assert_eq!(spoken(&file), ["a long message", "Half"]);
        assert_eq!(draft(&file), "");
    }
}

#[test]
fn an_unrelated_draft_stays_under_a_restored_message() {
    let fixture = Fixture::new();
    fixture.converse(&["one"]);
    let mut chat = fixture.open();
    set_draft(&mut chat, "something else");
    store::save(&mut chat).unwrap();
    Turn::start(&mut chat, "two").kill(chat);

    let file = restart(&fixture);
    assert_eq!(spoken(&file), ["one", "Re: one", "two", ""]);
    assert_eq!(draft(&file), "something else");
}

#[test]
fn a_chat_that_was_never_saved_is_restored_into_the_text_that_a_buffer_brings() {
    let fixture = Fixture::new();
    let template = fixture.read();
    fs::remove_file(&fixture.path).unwrap();
    let mut chat = fixture.unsaved(template.as_bytes());
    identity::ensure(&mut chat).unwrap();
    let buffer = chat.text.bytes().to_vec();
    let turn = Turn::start(&mut chat, "one");
    turn.stream("Half");
    turn.kill(chat);
    assert!(!fixture.path.exists());

    store::claim(&mut fixture.unsaved(&buffer)).unwrap();
    assert_eq!(spoken(fixture.read()), ["one", "Half"]);
    assert_eq!(fixture.read(), restart(&fixture));
}

#[test]
fn a_withdrawn_message_is_not_restored() {
    let fixture = Fixture::new();
    fixture.converse(&["one"]);
    let (before, mut chat) = (fixture.read(), fixture.open());
    let turn = Turn::start(&mut chat, "two");
    turn.0.records.journal.lock().append(Record::Withdrawn);
    turn.kill(chat);
    assert_eq!(restart(&fixture), before);
}

#[test]
fn a_kill_during_recovery_neither_loses_nor_repeats_anything() {
    for was_saved in [false, true] {
        let fixture = Fixture::new();
        let (chat, turn) = send(&fixture, "one");
        turn.stream("Half");
        turn.0.steer("two".into());
        turn.kill(chat);

        let mut chat = fixture.open();
        let journal = identity::ensure(&mut chat).unwrap().journal;
        assert!(journal.lock().lock().unwrap());
        assert!(recover::recover(&mut chat, &mut journal.lock()));
        if was_saved {
            store::save(&mut chat).unwrap();
        }
        unlock(&chat);
        assert_eq!(
            restart(&fixture),
            String::from_utf8_lossy(chat.text.bytes()),
            "{was_saved}"
        );
    }
}

#[test]
fn a_turn_that_still_runs_in_another_server_is_not_recovered() {
    let fixture = Fixture::new();
    let (_chat, turn) = send(&fixture, "one");
    turn.stream("Half");
    let before = fixture.read();
    let error = store::claim(&mut fixture.open()).err().unwrap().to_string();
    assert!(error.contains("This chat is running"), "{error}");
    assert_eq!(fixture.read(), before);
}

#[test]
fn a_copy_does_not_take_the_unsaved_turn_of_its_original() {
    let fixture = Fixture::new();
    fixture.converse(&["one"]);
    let copy = fixture.path.with_file_name("copy.vibing");
    fs::copy(&fixture.path, &copy).unwrap();
    let (chat, turn) = send(&fixture, "two");
    turn.stream("Half");
    turn.kill(chat);

    assert_eq!(
        replayed(&mut fixture.open_at(&copy)),
        ["[one]", "[Re: one]"]
    );
    assert_eq!(spoken(restart(&fixture)), ["one", "Re: one", "two", "Half"]);
}

#[test]
fn a_chat_that_was_moved_after_the_kill_is_recovered() {
    let mut fixture = Fixture::new();
    let (chat, turn) = send(&fixture, "one");
    turn.stream("Half");
    turn.kill(chat);
    let moved = fixture.path.with_file_name("moved.vibing");
    fs::rename(&fixture.path, &moved).unwrap();
    fixture.path = moved;
    assert_eq!(spoken(restart(&fixture)), ["one", "Half"]);
}
