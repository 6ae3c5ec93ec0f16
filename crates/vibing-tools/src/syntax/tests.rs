use super::*;

/// `expect` has the lines and the full name of each symbol that is not local.
#[track_caller]
fn check(file: &str, text: &str, expect: &str) {
    for text in [
        text.into(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ] {
        let outline = Outline::of(file.as_ref(), text.as_bytes());
        let symbols = outline.symbols().iter().filter(|it| !it.is_local);
        let symbols: Vec<_> = symbols
            .map(|it| format!("{}-{} {}", it.first, it.last, it.full_name()))
            .collect();
        assert_eq!(symbols.join(", "), expect);
        assert_eq!(errors(file.as_ref(), text.as_bytes()), Some(Vec::new()));
    }
}

#[test]
fn python() {
    let text = "MAX = 3\n\n# Holds books.\nclass Shelf:\n    size: int = 0\n\n    @property\n    def count(self):\n        n = 1\n        def inner(): pass\n        return n\n";
    check(
        "a.py",
        text,
        "1-1 MAX, 3-11 Shelf, 5-5 Shelf.size, 7-11 Shelf.count",
    );
}

#[test]
fn rust() {
    let text = "use a; // no\n/// Doc.\n#[derive(Debug)]\nstruct Shelf<T> {\n    size: T,\n}\nimpl<T> fmt::Debug for &Shelf<T> {\n    fn count(&self) {\n        const N: u8 = 1;\n    }\n}\n";
    check(
        "a.rs",
        text,
        "2-6 Shelf, 5-5 Shelf.size, 7-11 Shelf, 8-10 Shelf.count",
    );
}

#[test]
fn rust_items_inside_a_macro() {
    let text = "cfg_net! {\n    pub struct Stream;\n}\nimpl Stream {\n    cfg_net! {\n        /// Doc.\n        fn connect() {}\n    }\n}\n";
    check("a.rs", text, "2-2 Stream, 4-9 Stream, 6-7 Stream.connect");
}

#[test]
fn typescript_and_javascript() {
    let text = "/** Doc. */\nexport const f = (a: number) => {\n  const n = 1;\n};\nexport class Shelf {\n  size = 0;\n  count() {}\n}\ndescribe('shelf', () => {\n  const s = 1;\n  it('counts', () => {});\n});\n";
    check(
        "a.ts",
        text,
        "1-4 f, 5-8 Shelf, 6-6 Shelf.size, 7-7 Shelf.count, 9-12 'shelf', 11-11 'counts'",
    );
    let text = "Shelf.prototype.count = function () {\n  return <b/>;\n};\nconst api = {\n  a: 1,\n  get: () => 2,\n};\n";
    check("a.js", text, "1-3 Shelf.count, 4-7 api, 6-6 api.get");
}

#[test]
fn go() {
    let text = "package a\n// Doc.\ntype Shelf struct {\n\tsize int\n}\nfunc (s *Shelf[T]) Count() {\n\tvar n int\n}\n";
    check("a.go", text, "2-5 Shelf, 4-4 Shelf.size, 6-8 Shelf.Count");
}

#[test]
fn lua() {
    let text =
        "local M = {}\n---Doc.\nfunction M:count()\n  local n = 1\nend\nM.add = function() end\n";
    check("a.lua", text, "1-1 M, 2-5 M.count, 6-6 M.add");
}

#[test]
fn c_and_cpp() {
    let text = "#define N 1\nstruct shelf { int size; };\nstatic char *count(struct shelf *s)\n{\n  int n;\n}\n";
    check("a.c", text, "1-1 N, 2-2 shelf, 2-2 shelf.size, 3-6 count");
    let text = "namespace n {\ntemplate <class T>\nint &Shelf<T>::count() {}\n}\n";
    check("a.cpp", text, "1-4 n, 2-3 n.Shelf.count");
}

#[test]
fn java_and_ruby() {
    let text = "class Shelf {\n  int size = 0;\n  @Override\n  int count() { int n; }\n}\n";
    check("A.java", text, "1-5 Shelf, 2-2 Shelf.size, 3-4 Shelf.count");
    check(
        "a.rb",
        "class Shelf\n  def empty?\n    n = 1\n  end\nend\n",
        "1-5 Shelf, 2-4 Shelf.empty?",
    );
}

#[test]
fn a_name_may_start_with_its_module() {
    let file = Path::new("/my-shop/books.py");
    let outline = Outline::of(file, b"class Shelf:\n    def count(self): pass\n");
    let rank = |name| outline.symbols()[1].rank(&name_parts(name), file);
    for name in [
        "count",
        "Shelf::count()",
        "def count",
        "my_shop.books.Shelf.count",
    ] {
        assert_eq!(rank(name), Some(0), "{name}");
    }
    for name in ["Box.count", "Count", "Shelf", ""] {
        assert_eq!(rank(name), None, "{name}");
    }
}

#[test]
fn broken_syntax_is_found_at_its_line() {
    let lines = |file: &str, text: &str| {
        Some(Vec::from_iter(
            errors(file.as_ref(), text.as_bytes())?
                .into_iter()
                .map(|it| it.0),
        ))
    };
    assert_eq!(
        lines("a.rs", "fn a() {}\nfn b() { let x = 1 }\n"),
        Some(vec![2])
    );
    assert_eq!(lines("a.py", "x = 1\ndef f(:\n    pass\n"), Some(vec![2]));
    assert_eq!(
        lines("a.json", "{\"a\": 1\n \"b\": 2}").map(|it| it.len()),
        Some(1)
    );
    assert_eq!(lines("a.py", "def f():\n    a\n      b\n"), Some(vec![3]));
    assert_eq!(
        lines("a.py", "def f():\nreturn 1\n").map(|it| it.len()),
        Some(1)
    );
    assert_eq!(
        lines("a.py", "if a: b; c\n  # note\ny = [\n 1]\n"),
        Some(vec![])
    );
    assert_eq!(lines("tsconfig.json", "{,}"), None);
    assert_eq!(lines("a.txt", "("), None);
}

#[test]
fn any_text_gives_symbols_within_it() {
    let pieces = [
        "fn ", "def ", "class ", "a", "é", "(", ")", "{", "}", ":", "=", "\n", " ", "\"", "//",
        "it(", "=>",
    ];
    let mut random = fastrand::Rng::with_seed(19);
    for _ in 0..300 {
        let text: String = (0..60).filter_map(|_| random.choice(pieces)).collect();
        let file = random
            .choice(["a.rs", "a.py", "a.ts", "a.c", "a.go", "a.lua", "a.rb"])
            .unwrap();
        let outline = Outline::of(file.as_ref(), text.as_bytes());
        outline.listing(text.as_bytes(), 100);
        for it in outline.symbols() {
            assert!(
                it.first <= it.line && it.line <= it.last && it.last <= text.lines().count(),
                "{it:?} in {text:?}"
            );
        }
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let text = format!("x = {}1{}", "[".repeat(50_000), "]".repeat(49_999));
    assert!(errors("a.py".as_ref(), text.as_bytes()).is_some_and(|it| !it.is_empty()));
    assert!(
        Outline::of("a.py".as_ref(), text.as_bytes())
            .symbols()
            .len()
            <= 1
    );
}
