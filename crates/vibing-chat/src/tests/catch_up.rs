use std::fs;

use super::fixture::{Fixture, converse, draft, replayed, set_draft, spoken};
use crate::chat::Chat;
use crate::store;

fn open_after_one_turn() -> (Fixture, Chat) {
    let fixture = Fixture::new();
    let mut chat = fixture.open();
    converse(&mut chat, "one");
    (fixture, chat)
}

fn save_their_draft(fixture: &Fixture, text: &str) {
    let mut theirs = fixture.open();
    set_draft(&mut theirs, text);
    store::save(&mut theirs).unwrap();
}

#[test]
fn turns_that_someone_else_appended_are_taken_in_above_our_draft() {
    let (fixture, mut chat) = open_after_one_turn();
    set_draft(&mut chat, "ours");
    fixture.converse(&["two"]);
    assert!(chat.file.is_behind());

    store::catch_up(&mut chat).unwrap();
    assert!(!chat.file.is_behind());
    assert_eq!(draft(chat.text.bytes()), "ours");
    assert_eq!(
        replayed(&mut chat),
        ["[one]", "[Re: one]", "[two]", "[Re: two]"]
    );
}

#[test]
fn saving_keeps_the_turns_that_someone_else_appended() {
    let (fixture, mut chat) = open_after_one_turn();
    fixture.converse(&["two"]);
    store::save(&mut chat).unwrap();
    assert_eq!(spoken(fixture.read()), ["one", "Re: one", "two", "Re: two"]);
}

#[test]
fn their_draft_is_added_to_ours_once() {
    let (fixture, mut chat) = open_after_one_turn();
    set_draft(&mut chat, "ours");
    save_their_draft(&fixture, "theirs");
    store::catch_up(&mut chat).unwrap();
    fixture.replace("theirs\n", "theirs\n\n");
    store::catch_up(&mut chat).unwrap();
    assert_eq!(draft(chat.text.bytes()), "ours\ntheirs");
}

#[test]
fn an_older_file_takes_no_turn_away_and_does_not_bring_a_sent_draft_back() {
    let (fixture, mut chat) = open_after_one_turn();
    save_their_draft(&fixture, "tw");
    let older = fixture.read();
    converse(&mut chat, "two");
    fs::write(&fixture.path, older).unwrap();

    store::catch_up(&mut chat).unwrap();
    assert_eq!(
        spoken(chat.text.bytes()),
        ["one", "Re: one", "two", "Re: two"]
    );
    assert_eq!(draft(chat.text.bytes()), "");
}

#[test]
fn a_file_that_has_diverged_is_neither_taken_in_nor_overwritten() {
    let (fixture, mut chat) = open_after_one_turn();
    fixture.replace("Re: one", "Another reply");
    let (ours, theirs) = (chat.text.bytes().to_vec(), fixture.read());
    for action in [store::catch_up, store::save] {
        assert_eq!(action(&mut chat).unwrap_err().to_string(), store::CHANGED);
        assert_eq!(chat.text.bytes(), ours);
        assert_eq!(fixture.read(), theirs);
    }
}

#[test]
fn autosave_keeps_only_our_latest_draft_in_a_file_that_has_diverged() {
    let (fixture, mut chat) = open_after_one_turn();
    save_their_draft(&fixture, "theirs");
    fixture.replace("Re: one", "Another reply");
    for text in ["first try", "second try"] {
        set_draft(&mut chat, text);
        store::autosave(&mut chat).unwrap();
        assert_eq!(spoken(fixture.read()), ["one", "Another reply"]);
        assert_eq!(draft(fixture.read()), format!("theirs\n\n{text}"));
    }
}

#[test]
fn a_deleted_file_is_written_again() {
    let (fixture, mut chat) = open_after_one_turn();
    let before = fixture.read();
    fs::remove_file(&fixture.path).unwrap();
    store::save(&mut chat).unwrap();
    assert_eq!(fixture.read(), before);
}
