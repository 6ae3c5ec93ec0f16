//! Cutting some pages out of a PDF.

use std::collections::BTreeSet;

use lopdf::{Dictionary, Document, Object, ObjectId, dictionary};

/// What a page takes from the nodes above it, unless it has its own.
const INHERITED: [&[u8]; 4] = [b"Resources", b"MediaBox", b"CropBox", b"Rotate"];
/// These can refer to other pages, which would then be kept.
const LINKS: [&[u8]; 2] = [b"Annots", b"B"];
/// A damaged page tree can have a cycle.
const DEEPEST: usize = 64;

/// A PDF of the pages that `wanted` names, as in `3` or `1-5,9`. Also returns a line that says which
/// they are. Blocks.
pub fn pages(pdf: &[u8], wanted: &str) -> Result<(Vec<u8>, String), String> {
    let damaged = |error: lopdf::Error| format!("the PDF cannot be read: {error}");
    let mut document = Document::load_mem(pdf).map_err(damaged)?;
    if document.is_encrypted() {
        return Err("the PDF needs a password".into());
    }
    let all = document.get_pages();
    let numbers = numbers(wanted, all.len() as u32)?;
    let (tree, mut kids) = (document.new_object_id(), Vec::new());
    for &id in numbers.iter().filter_map(|number| all.get(number)) {
        let mut page = standalone(&document, id).map_err(damaged)?;
        page.set("Parent", tree);
        document.set_object(id, page);
        kids.push(Object::from(id));
    }
    let count = kids.len() as i64;
    document.set_object(
        tree,
        dictionary! { "Type" => "Pages", "Kids" => kids, "Count" => count },
    );
    let catalog = document.add_object(dictionary! { "Type" => "Catalog", "Pages" => tree });
    document.trailer = dictionary! { "Root" => catalog };
    document.prune_objects();
    let mut bytes = Vec::new();
    document
        .save_to(&mut bytes)
        .map_err(|error| error.to_string())?;
    Ok((
        bytes,
        format!(
            "{count} of its {} pages, from page {}",
            all.len(),
            numbers.first().unwrap_or(&1)
        ),
    ))
}

fn standalone(document: &Document, id: ObjectId) -> lopdf::Result<Dictionary> {
    let own = document.get_dictionary(id)?;
    let parent = |node: &&Dictionary| {
        document
            .get_dictionary(node.get(b"Parent").ok()?.as_reference().ok()?)
            .ok()
    };
    let mut page = own.clone();
    for key in INHERITED {
        let mut nodes = std::iter::successors(Some(own), parent).take(DEEPEST);
        if let Some(value) = nodes.find_map(|it| it.get(key).ok()) {
            page.set(key, value.clone());
        }
    }
    for key in LINKS {
        page.remove(key);
    }
    Ok(page)
}

/// A range may reach past the last page, or leave its end open.
fn numbers(wanted: &str, total: u32) -> Result<BTreeSet<u32>, String> {
    let mut numbers = BTreeSet::new();
    for range in wanted.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let last = if last.trim().is_empty() {
            Ok(u32::MAX)
        } else {
            last.trim().parse()
        };
        match (first.trim().parse::<u32>(), last) {
            (Ok(first), _) if first > total => return Err(format!("it has only {total} pages")),
            (Ok(first @ 1..), Ok(last)) if first <= last => numbers.extend(first..=last.min(total)),
            _ => return Err(format!("`{range}` names no pages; write them as 3 or 1-5")),
        }
    }
    Ok(numbers)
}

#[cfg(test)]
mod tests {
    use lopdf::Stream;

    use super::*;

    fn book(count: i64) -> Vec<u8> {
        let mut document = Document::with_version("1.5");
        let tree = document.new_object_id();
        let mut page = |number| {
            let text = format!("BT (page {number}) Tj ET").into_bytes();
            let text = document.add_object(Stream::new(dictionary! {}, text));
            document
                .add_object(dictionary! { "Type" => "Page", "Parent" => tree, "Contents" => text })
                .into()
        };
        let kids: Vec<Object> = (1..=count).map(&mut page).collect();
        let size: Vec<Object> = [0, 0, 9, 9].map(Object::from).into();
        document.set_object(
            tree,
            dictionary! { "Type" => "Pages", "Kids" => kids, "Count" => count, "MediaBox" => size },
        );
        let catalog = document.add_object(dictionary! { "Type" => "Catalog", "Pages" => tree });
        document.trailer.set("Root", catalog);
        let mut bytes = Vec::new();
        document.save_to(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn only_the_pages_asked_for_are_kept_with_what_they_inherit() {
        let (bytes, about) = pages(&book(5), "2, 4-9").unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let kept: Vec<_> = (1..=5)
            .filter(|it| text.contains(&format!("page {it}")))
            .collect();
        assert_eq!(
            (kept, about.as_str()),
            (vec![2, 4, 5], "3 of its 5 pages, from page 2")
        );
        let document = Document::load_mem(&bytes).unwrap();
        let sized = document
            .page_iter()
            .filter(|it| document.get_dictionary(*it).unwrap().has(b"MediaBox"));
        assert_eq!(sized.count(), 3);
    }

    #[test]
    fn bad_ranges_and_bad_files_are_named() {
        assert_eq!(pages(&book(2), "3").unwrap_err(), "it has only 2 pages");
        for wanted in ["0", "2-1", "x", ""] {
            assert!(
                pages(&book(2), wanted)
                    .unwrap_err()
                    .contains("names no pages")
            );
        }
        assert!(
            pages(b"%PDF-1.4 junk", "1")
                .unwrap_err()
                .contains("cannot be read")
        );
    }
}
