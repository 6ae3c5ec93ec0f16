use std::fs;
use std::path::{Path, PathBuf};

use vibing_protocol::ChatId;

use super::fixture::{Fixture, NEW_CHAT, converse, replayed};
use crate::{identity, store};

/// A chat with one turn, its id, and a free path beside it.
fn used_chat() -> (Fixture, ChatId, PathBuf) {
    let fixture = Fixture::new();
    fixture.converse(&["one"]);
    let id = identity::id_in_file(&fixture.path).unwrap();
    let other = fixture.path.with_file_name("other.vibing");
    (fixture, id, other)
}

/// Uses the chat at `path`, and returns the id that its file has afterwards.
fn id_after_use(fixture: &Fixture, path: &Path) -> ChatId {
    let mut chat = fixture.open_at(path);
    let records = identity::ensure(&mut chat).unwrap();
    store::save(&mut chat).unwrap();
    let id = identity::id_in_file(path).unwrap();
    assert_eq!(records.conversation.id, id.as_str());
    id
}

#[test]
fn a_chat_gets_an_id_when_it_is_first_used_and_keeps_it() {
    let fixture = Fixture::new();
    assert!(identity::known(&mut fixture.open()).unwrap().is_none());
    let id = id_after_use(&fixture, &fixture.path);
    assert_eq!(id_after_use(&fixture, &fixture.path), id);
}

#[test]
fn a_copy_gets_a_new_id_and_the_original_keeps_its_own() {
    let (fixture, id, copy) = used_chat();
    fs::copy(&fixture.path, &copy).unwrap();
    assert_eq!(identity::own_id(&fixture.open_at(&copy)).unwrap(), None);
    let new = id_after_use(&fixture, &copy);
    assert_ne!(new, id);
    assert_eq!(id_after_use(&fixture, &copy), new);
    assert_eq!(id_after_use(&fixture, &fixture.path), id);
}

#[test]
fn a_copy_keeps_its_exact_history_and_then_goes_its_own_way() {
    let (fixture, _, copy) = used_chat();
    fs::copy(&fixture.path, &copy).unwrap();
    converse(&mut fixture.open_at(&copy), "two");
    assert_eq!(
        replayed(&mut fixture.open_at(&copy)),
        ["[one]", "[Re: one]", "[two]", "[Re: two]"]
    );
    let original = store::claim(&mut fixture.open()).unwrap();
    assert_eq!(original.journal.lock().exchanges.len(), 1);
}

#[test]
fn a_moved_chat_keeps_its_id_and_its_history() {
    let (fixture, id, moved) = used_chat();
    fs::rename(&fixture.path, &moved).unwrap();
    assert_eq!(id_after_use(&fixture, &moved), id);
    assert_eq!(
        replayed(&mut fixture.open_at(&moved)),
        ["[one]", "[Re: one]"]
    );
}

#[test]
fn a_moved_chat_keeps_its_id_when_another_chat_takes_its_old_name() {
    let (fixture, id, moved) = used_chat();
    fs::rename(&fixture.path, &moved).unwrap();
    fs::write(&fixture.path, NEW_CHAT).unwrap();
    assert_ne!(id_after_use(&fixture, &fixture.path), id);
    assert_eq!(id_after_use(&fixture, &moved), id);
}

#[test]
fn a_copy_at_the_old_name_of_a_moved_chat_gets_a_new_id() {
    let (fixture, id, moved) = used_chat();
    fs::rename(&fixture.path, &moved).unwrap();
    id_after_use(&fixture, &moved);
    fs::copy(&moved, &fixture.path).unwrap();
    assert_ne!(id_after_use(&fixture, &fixture.path), id);
}

#[test]
fn a_symbolic_link_is_not_a_copy() {
    let (fixture, id, link) = used_chat();
    std::os::unix::fs::symlink(&fixture.path, &link).unwrap();
    assert_eq!(id_after_use(&fixture, &link), id);
}

#[test]
fn the_journal_tells_a_copy_from_its_original_if_no_owner_was_noted() {
    let (fixture, id, copy) = used_chat();
    fs::remove_dir_all(fixture.state().join("owners")).unwrap();
    fs::copy(&fixture.path, &copy).unwrap();
    assert!(identity::is_copy(fixture.state(), &id, &copy));
    assert!(!identity::is_copy(fixture.state(), &id, &fixture.path));
}

#[test]
fn the_id_is_found_in_a_file_with_crlf() {
    let (fixture, id, _) = used_chat();
    fs::write(&fixture.path, fixture.read().replace('\n', "\r\n")).unwrap();
    assert_eq!(identity::id_in_file(&fixture.path), Some(id));
}
