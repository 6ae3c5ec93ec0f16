//! Finding the definitions in a syntax tree.

use bstr::ByteSlice;
use tree_sitter::{Node, Range, Tree};

use super::language::{Language, Role};
use super::outline::{Symbol, name_parts};

/// Calls that define a test or a group of them, whose name is their first argument.
const TEST_CALLS: [&str; 6] = ["describe", "context", "suite", "it", "test", "bench"];
const DEEPEST_MACRO: usize = 3;
/// In bytes.
const LONGEST_NAME: usize = 100;

/// Where in the file a node stands.
#[derive(Clone, Copy, Default)]
struct Scope<'a> {
    /// The index of the symbol around it.
    parent: Option<usize>,
    is_local: bool,
    /// The outermost node that only wraps it.
    wrapper: Option<Node<'a>>,
}

/// In the order of the file, each after the one that holds it.
pub fn collect(language: &Language, tree: &Tree, text: &[u8]) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    add(&mut symbols, language, tree, text, None, DEEPEST_MACRO);
    symbols
}

/// `parent` is the index of the symbol around `tree`.
fn add(
    symbols: &mut Vec<Symbol>,
    language: &Language,
    tree: &Tree,
    text: &[u8],
    parent: Option<usize>,
    depth: usize,
) {
    let roles = language.roles(&tree.language());
    let role_of = |node: Node| *roles.get(usize::from(node.kind_id()))?;
    let mut cursor = tree.walk();
    let mut nodes = vec![(
        tree.root_node(),
        Scope {
            parent,
            ..Scope::default()
        },
    )];
    while let Some((node, scope)) = nodes.pop() {
        let mut inner = Scope {
            wrapper: None,
            ..scope
        };
        if let Some(items) = macro_items(node, text).filter(|_| !scope.is_local && depth > 0) {
            if let Some(tree) = super::parse_within(language, text, &[items]) {
                add(symbols, language, &tree, text, scope.parent, depth - 1);
            }
            continue;
        }
        let mut role = role_of(node);
        if role == Some(Role::Value) && value_of(node).and_then(role_of) == Some(Role::Closure) {
            role = Some(Role::Function);
        }
        let named = match role {
            Some(Role::Wrapper) => {
                let is_one = node.named_child_count() == 1
                    || !node.kind().ends_with("declaration")
                    || node.kind() == "template_declaration";
                inner.wrapper = scope.wrapper.or(is_one.then_some(node));
                None
            }
            Some(Role::Closure) => {
                inner.is_local = true;
                None
            }
            // The keys of an object or a table matter only if they hold functions.
            Some(Role::Value) if scope.is_local || matches!(node.kind(), "pair" | "field") => None,
            Some(role) => name_of(node, text).map(|it| (role, it)),
            None => test_of(node, text).map(|it| (Role::Function, it)),
        };
        if let Some((role, (name_node, parts))) = named {
            let parent = scope.parent.map(|it| &symbols[it]);
            let is_test = role_of(node).is_none();
            let outer = parent.filter(|_| !is_test).map(|it| it.path.clone());
            let whole = scope.wrapper.unwrap_or(node);
            let body = value_of(node).unwrap_or(node).child_by_field_name("body");
            let line = name_node.start_position().row + 1;
            symbols.push(Symbol {
                path: [outer.unwrap_or_default(), parts].concat(),
                role,
                depth: parent.map_or(0, |it| it.depth + 1),
                is_local: scope.is_local && !is_test,
                first: first_line(whole),
                line,
                header_end: body.map_or(line, |it| last_line_before(it).max(line)),
                last: last_line(whole),
            });
            inner.parent = Some(symbols.len() - 1);
            inner.is_local |= role == Role::Function;
        }
        let known = nodes.len();
        let children = node.named_children(&mut cursor);
        let may_define = |it: &Node| it.named_child_count() > 0;
        nodes.extend(children.filter(may_define).map(|it| (it, inner)));
        nodes[known..].reverse();
    }
}

/// What stands between the braces of a Rust macro such as `cfg_net! { … }`, which is often items.
fn macro_items(node: Node, text: &[u8]) -> Option<Range> {
    let tokens = (node.kind() == "macro_invocation")
        .then(|| node.child(node.child_count().checked_sub(1)?))??;
    let (open, close) = (
        tokens.child(0)?,
        tokens.child(tokens.child_count().checked_sub(1)?)?,
    );
    (text.get(open.start_byte()) == Some(&b'{') && open.end_byte() < close.start_byte()).then(
        || Range {
            start_byte: open.end_byte(),
            start_point: open.end_position(),
            end_byte: close.start_byte(),
            end_point: close.start_position(),
        },
    )
}

fn value_of(node: Node) -> Option<Node> {
    let listed = || node.named_child(1)?.child_by_field_name("value");
    let field = |name| node.child_by_field_name(name);
    field("value").or_else(|| field("right")).or_else(listed)
}

/// The node of the name, and the name's parts.
fn name_of<'a>(node: Node<'a>, text: &[u8]) -> Option<(Node<'a>, Vec<String>)> {
    let field = |name| node.child_by_field_name(name);
    // `struct point origin;` only uses the type.
    if node.kind().ends_with("_specifier") && field("body").is_none() {
        return None;
    }
    let name = match node.kind() {
        "impl_item" => innermost(field("type")?, &["type", "name"]),
        "assignment_statement" => node.named_child(0)?.child_by_field_name("name")?,
        _ => {
            let name = ["name", "declarator", "left", "key"]
                .into_iter()
                .find_map(field)?;
            let name = innermost(name, &["declarator"]);
            if name.kind().ends_with("_declarator") {
                name.named_child(0)?
            } else {
                name
            }
        }
    };
    let spelled = text[name.byte_range()].to_str().ok()?;
    let is_plain = spelled.len() <= LONGEST_NAME && !spelled.contains([',', '[', '{', '\n']);
    let receiver = field("receiver").and_then(|it| it.named_child(0));
    let receiver = receiver.and_then(|it| {
        text[it.child_by_field_name("type")?.byte_range()]
            .to_str()
            .ok()
    });
    let parts = receiver.into_iter().chain([spelled]).flat_map(name_parts);
    let parts: Vec<_> = parts
        .filter(|it| *it != "prototype")
        .map(String::from)
        .collect();
    (is_plain && !parts.is_empty()).then_some((name, parts))
}

fn innermost<'a>(mut node: Node<'a>, fields: &[&str]) -> Node<'a> {
    while let Some(inner) = fields.iter().find_map(|it| node.child_by_field_name(it)) {
        node = inner;
    }
    node
}

/// The name of a call such as `it("counts", () => {})`.
fn test_of<'a>(node: Node<'a>, text: &[u8]) -> Option<(Node<'a>, Vec<String>)> {
    let arguments = matches!(node.kind(), "call_expression" | "function_call")
        .then(|| node.child_by_field_name("arguments"))??;
    let title = arguments
        .named_child(0)
        .filter(|it| it.kind().ends_with("string"))?;
    let callee = text[node.named_child(0)?.byte_range()].to_str().ok()?;
    let is_test = callee.split('.').take(2).any(|it| TEST_CALLS.contains(&it));
    let has_body = arguments
        .named_child(1)
        .is_some_and(|it| it.kind().contains("function"));
    let name = text[title.byte_range()]
        .to_str()
        .ok()
        .filter(|_| is_test && has_body)?;
    Some((
        title,
        vec![name[..name.floor_char_boundary(LONGEST_NAME)].replace('\n', " ")],
    ))
}

/// With the comments and attributes right above it.
fn first_line(mut node: Node) -> usize {
    while let Some(above) = node.prev_named_sibling()
        && ["comment", "attribute_item", "decorator"]
            .iter()
            .any(|it| above.kind().ends_with(it))
        && last_line(above) >= node.start_position().row
        && above
            .prev_sibling()
            .is_none_or(|it| last_line(it) <= above.start_position().row)
    {
        node = above;
    }
    node.start_position().row + 1
}

/// A node that ends with a newline does not reach the next line.
fn last_line(node: Node) -> usize {
    let end = node.end_position();
    end.row + usize::from(end.column > 0)
}

fn last_line_before(body: Node) -> usize {
    body.prev_sibling().map_or(0, last_line)
}
