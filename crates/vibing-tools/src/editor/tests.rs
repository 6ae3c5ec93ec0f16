use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;

use super::*;

fn two_editors() -> (Arc<EditorList>, [Arc<FakeEditor>; 2]) {
    let (list, editors) = (
        Arc::new(EditorList::default()),
        [(); 2].map(|()| Arc::<FakeEditor>::default()),
    );
    list.add(1, editors[0].clone());
    list.add(2, editors[1].clone());
    (list, editors)
}

#[tokio::test]
async fn an_edit_goes_to_the_editor_that_has_unsaved_changes() {
    let (list, [own, other]) = two_editors();
    let (editors, path) = (Editors::new(list, 1), Path::new("/a"));
    own.type_in(path, "");
    own.discard(path);
    other.type_in(path, "typed");
    let buffer = editors.buffer(path).await.unwrap().unwrap();
    assert_eq!(editors.number_of(&buffer), None);
    editors.replace(&buffer, b"edited").await.unwrap();
    assert_eq!(other.unsaved_in(path).unwrap(), b"edited");
}

#[tokio::test]
async fn only_a_modified_file_waits_for_a_blocked_editor() {
    let (list, [own, _]) = two_editors();
    let editors = Editors::new(list, 1);
    let [clean, modified] = ["/clean", "/modified"].map(Path::new);
    own.type_in(clean, "");
    own.discard(clean);
    own.type_in(modified, "typed");
    own.set_blocked(true);
    assert_eq!(editors.buffer(clean).await, Ok(None));
    assert_eq!(editors.buffer("/other".as_ref()).await, Ok(None));
    let mut waiting = Box::pin(editors.buffer(modified));
    assert!((&mut waiting).now_or_never().is_none());
    own.set_blocked(false);
    assert_eq!(waiting.await.unwrap().unwrap().unsaved.unwrap(), b"typed");
}

#[tokio::test]
async fn a_viewer_stands_in_for_an_editor_that_has_gone() {
    let (list, [own, _]) = two_editors();
    let viewers = Viewers::default();
    let editors = Editors::new(list.clone(), 1).for_turn(viewers.clone(), drop);
    own.type_in("/a".as_ref(), "typed");
    list.remove(1);
    assert_eq!(editors.abandoned(), [Path::new("/a")]);
    let refusal = async || {
        editors
            .call("x", Value::Null)
            .await
            .unwrap_err()
            .to_string()
    };
    assert!(refusal().await.starts_with("No Neovim shows"));
    viewers.lock().push(2);
    assert_eq!(refusal().await, "no operation x");
}
