use super::*;

/// Takes back the changes between `versions`, of which the last is the present text.
fn reject(versions: &[&str]) -> Result<String, Vec<Region>> {
    let (present, agents) = versions.split_last().unwrap();
    let mut reversal = Reversal::of(Some(present.as_bytes()));
    for pair in agents.windows(2).rev() {
        let (before, after) = (Some(pair[0].as_bytes()), Some(pair[1].as_bytes()));
        let parts = parts(before, after).into_iter();
        let parts: Vec<_> = parts.map(|hunk| (hunk, Fate::Revert(0))).collect();
        reversal.revert(before, after, &parts);
    }
    match reversal.regions() {
        regions if regions.iter().any(|region| region.conflict) => Err(regions),
        _ => Ok(String::from_utf8(reversal.result().unwrap()).unwrap()),
    }
}

#[track_caller]
fn check(versions: &[&str], expect: &str) {
    assert_eq!(reject(versions), Ok(expect.into()));
}

#[test]
fn typing_elsewhere_survives_even_on_the_next_line() {
    check(&["1\n2\n3\n", "X\n2\n3\n", "X\n2\nY\n"], "1\n2\nY\n");
    check(&["1\n2\n3\n", "X\n2\n3\n", "0\nX\nY\n3\n"], "0\n1\nY\n3\n");
    check(&["1\n2\n3\n", "1\n3\n", "1\nY\n"], "1\n2\nY\n");
}

#[test]
fn typing_in_a_changed_line_is_one_conflict() {
    let regions = reject(&["0\na\n", "0\nb\n", "0\nc\n", "0\nmine\n"]).unwrap_err();
    let hunks: Vec<_> = regions.into_iter().map(|region| region.hunk).collect();
    assert_eq!(
        hunks,
        [Hunk {
            old: 1..2,
            new: 1..2
        }]
    );
}

#[test]
fn a_part_that_was_undone_is_not_undone_twice() {
    for after in ["1\nX\n3\n", "1\n3\n", "1\n2\nX\n3\n"] {
        check(&["1\n2\n3\n", after, "1\n2\n3\n4\n"], "1\n2\n3\n4\n");
    }
}

#[test]
fn a_final_newline_added_by_saving_is_no_conflict() {
    check(&["1\na", "1\nb", "1\nb\n"], "1\na");
    check(&["a", "b", "b\nmine\n"], "a\nmine\n");
    check(&["a\n", "a", "a"], "a\n");
}

#[test]
fn any_run_of_changes_is_taken_back_exactly() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut text = || -> String {
        let pieces = ["a\n", "b\n", "\n", "c\r\n", "d"];
        let count = random.usize(..9);
        (0..count).map(|_| pieces[random.usize(..5)]).collect()
    };
    for _ in 0..2000 {
        let (first, second, last) = (text(), text(), text());
        check(&[&first, &second, &last, &last], &first);
        // Whatever the user did, there is an answer.
        let _ = reject(&[&first, &second, &last, &text()]);
    }
}

#[test]
fn a_part_is_taken_back_after_a_formatter_has_rewrapped_it() {
    let (old, new) = ("a\nf(x)\nz\n", "a\nf(x, 'y')\nz\n");
    check(&[old, new, "a\nf(\n  x,\n  \"y\",\n);\nz\n"], old);
    // What the formatter did to the neighbours stays.
    check(&[old, new, " a\n f(x,'y')\n z\n"], " a\nf(x)\n z\n");
    check(
        &["f(\n1,\n)\n", "f(\n1,\n2,\n)\n", "f(1, 2)\n"],
        "f(\n1,\n)\n",
    );
    check(
        &["[\n1,\n2,\n3]\n", "[\n8,\n2,\n9]\n", "[8, 2, 9]\n"],
        "[\n1,\n2,\n3]\n",
    );
    assert!(reject(&[old, new, "a\nf(\n  x,\n  mine,\n)\nz\n"]).is_err());
    assert!(reject(&[old, new, "a\nif b:\n  f(x, 'y')\nz\n"]).is_err());
}

#[test]
fn a_part_is_followed_when_its_lines_are_moved() {
    let (a, b) = ("def a():\n  x\n  y\n", "def b():\n  1\n  2\n  3\n  4\n");
    let edited = a.replace("x\n", "x\n  agent()\n");
    let versions = [a.to_owned() + b, edited.clone() + b, b.to_owned() + &edited];
    check(
        &[&versions[0], &versions[1], &versions[2]],
        &(b.to_owned() + a),
    );
    let changed_too = versions[2].replace("x\n", "mine\n");
    let rejected = reject(&[&versions[0], &versions[1], &changed_too]);
    assert!(!rejected.is_ok_and(|text| text.contains("agent")));
}

#[test]
fn a_change_is_applied_beside_typing_but_not_over_it() {
    assert_eq!(
        apply(b"a\n-\n", b"b\n-\n", b"a\n-\nmine\n").unwrap(),
        b"b\n-\nmine\n"
    );
    assert_eq!(apply(b"a\n-\n", b"b\n-\n", b"mine\n-\n"), None);
}

#[test]
fn a_line_typed_between_changed_lines_survives() {
    check(
        &["1\n2\n3\n", "A\nB\n3\n", "A\nmine\nB\n3\n"],
        "1\nmine\n2\n3\n",
    );
}

#[test]
fn white_space_that_has_a_meaning_is_not_formatting() {
    assert!(reject(&["x\n", "f(\"a, b\")\n", "f(\"a b\")\n"]).is_err());
    let (before, after) = (
        Some(&b"if a:\n  b\nc\n"[..]),
        Some(&b"if a:\n  b\nd(1)\n"[..]),
    );
    let parts = [(parts(before, after).remove(0), Fate::Revert(0))];
    for (present, conflicts) in [
        ("if a:\n  b\n  d(1)\n", 1),
        ("if a:\n  b\nd(\n  1,\n)\n", 0),
    ] {
        let mut reversal = Reversal::of(Some(present.as_bytes())).in_file("a.py".as_ref());
        assert_eq!(reversal.revert(before, after, &parts).len(), conflicts);
    }
}
