//! The languages that can be parsed, and which of their nodes define something.

use std::path::Path;

/// What a node is to an outline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// What is defined inside it is local.
    Function,
    /// A class, a module or another type, which can have members.
    Container,
    /// Adds members to a type that is defined elsewhere, as Rust's `impl` does.
    Extension,
    /// A variable, a constant or a field. It is a function if its value is one.
    Value,
    /// A function with no name.
    Closure,
    /// Decorates or exports the definition inside it.
    Wrapper,
}

pub struct Language {
    pub grammar: fn() -> tree_sitter::Language,
    extensions: &'static str,
    /// Languages of one family can use each other's symbols.
    family: &'static str,
    /// Kinds of node, separated by spaces.
    kinds: &'static [(Role, &'static str)],
}

use Role::{Closure, Container, Extension, Function, Value, Wrapper};

const TYPESCRIPT: &[(Role, &str)] = &[
    (
        Function,
        "function_declaration generator_function_declaration function_signature method_definition \
         method_signature abstract_method_signature",
    ),
    (
        Container,
        "class_declaration abstract_class_declaration interface_declaration enum_declaration \
         type_alias_declaration internal_module",
    ),
    (
        Value,
        "variable_declarator public_field_definition property_signature assignment_expression pair",
    ),
    (
        Closure,
        "arrow_function function_expression generator_function",
    ),
    (
        Wrapper,
        "export_statement lexical_declaration variable_declaration expression_statement",
    ),
];

const C: &[(Role, &str)] = &[
    (Function, "function_definition preproc_function_def"),
    (
        Container,
        "struct_specifier union_specifier enum_specifier class_specifier namespace_definition",
    ),
    (
        Value,
        "declaration field_declaration type_definition preproc_def enumerator alias_declaration",
    ),
    (Closure, "lambda_expression"),
    (Wrapper, "template_declaration"),
];

static LANGUAGES: [Language; 11] = [
    Language {
        grammar: || tree_sitter_rust::LANGUAGE.into(),
        extensions: "rs",
        family: "rust",
        kinds: &[
            (
                Function,
                "function_item function_signature_item macro_definition",
            ),
            (
                Container,
                "struct_item enum_item union_item trait_item mod_item type_item",
            ),
            (Extension, "impl_item"),
            (
                Value,
                "const_item static_item field_declaration enum_variant",
            ),
        ],
    },
    Language {
        grammar: || tree_sitter_python::LANGUAGE.into(),
        extensions: "py pyi",
        family: "python",
        kinds: &[
            (Function, "function_definition"),
            (Container, "class_definition"),
            (Value, "assignment"),
            (Closure, "lambda"),
            (Wrapper, "decorated_definition expression_statement"),
        ],
    },
    Language {
        grammar: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
        extensions: "ts mts cts",
        family: "javascript",
        kinds: TYPESCRIPT,
    },
    Language {
        grammar: || tree_sitter_typescript::LANGUAGE_TSX.into(),
        extensions: "tsx js jsx mjs cjs",
        family: "javascript",
        kinds: TYPESCRIPT,
    },
    Language {
        grammar: || tree_sitter_go::LANGUAGE.into(),
        extensions: "go",
        family: "go",
        kinds: &[
            (
                Function,
                "function_declaration method_declaration method_elem",
            ),
            (Container, "type_spec type_alias"),
            (Value, "const_spec var_spec field_declaration"),
            (Closure, "func_literal"),
            (
                Wrapper,
                "type_declaration const_declaration var_declaration",
            ),
        ],
    },
    Language {
        grammar: || tree_sitter_lua::LANGUAGE.into(),
        extensions: "lua",
        family: "lua",
        kinds: &[
            (Function, "function_declaration"),
            (Value, "assignment_statement field"),
            (Closure, "function_definition"),
            (Wrapper, "variable_declaration"),
        ],
    },
    Language {
        grammar: || tree_sitter_c::LANGUAGE.into(),
        extensions: "c",
        family: "c",
        kinds: C,
    },
    Language {
        grammar: || tree_sitter_cpp::LANGUAGE.into(),
        extensions: "h cc cpp cxx hh hpp hxx",
        family: "c",
        kinds: C,
    },
    Language {
        grammar: || tree_sitter_java::LANGUAGE.into(),
        extensions: "java",
        family: "java",
        kinds: &[
            (Function, "method_declaration constructor_declaration"),
            (
                Container,
                "class_declaration interface_declaration enum_declaration record_declaration",
            ),
            (
                Value,
                "field_declaration constant_declaration enum_constant",
            ),
            (Closure, "lambda_expression"),
        ],
    },
    Language {
        grammar: || tree_sitter_ruby::LANGUAGE.into(),
        extensions: "rb rake",
        family: "ruby",
        kinds: &[
            (Function, "method singleton_method"),
            (Container, "class module"),
            (Value, "assignment"),
            (Closure, "do_block block lambda"),
        ],
    },
    Language {
        grammar: || tree_sitter_json::LANGUAGE.into(),
        extensions: "json",
        family: "json",
        kinds: &[],
    },
];

impl Language {
    pub fn of(path: &Path) -> Option<&'static Self> {
        let extension = path.extension()?;
        let is_its = |it: &&Self| {
            it.extensions
                .split(' ')
                .any(|it| extension.eq_ignore_ascii_case(it))
        };
        LANGUAGES.iter().find(is_its)
    }

    /// Whether a function is declared apart from its definition.
    pub fn has_prototypes(&self) -> bool {
        self.family == "c"
    }

    pub(super) fn is_python(&self) -> bool {
        self.family == "python"
    }

    /// TypeScript counts too.
    pub fn is_javascript(&self) -> bool {
        self.family == "javascript"
    }

    pub fn infers_return_types(&self) -> bool {
        matches!(self.family, "python" | "javascript" | "lua" | "ruby")
    }

    pub(super) fn has_symbols(&self) -> bool {
        !self.kinds.is_empty()
    }

    /// The role of each kind of node, by the kind's id.
    pub(super) fn roles(&self, grammar: &tree_sitter::Language) -> Vec<Option<Role>> {
        let mut roles = vec![None; grammar.node_kind_count()];
        for (role, kinds) in self.kinds {
            for kind in kinds.split(' ') {
                // The id 0 means that this grammar has no such kind.
                if let id @ 1.. = grammar.id_for_node_kind(kind, true) {
                    roles[usize::from(id)] = Some(*role);
                }
            }
        }
        roles
    }
}

/// Whether code in one of these files could use a symbol of the other.
pub fn share_symbols(a: &Path, b: &Path) -> bool {
    match Language::of(a).zip(Language::of(b)) {
        Some((a, b)) => a.family == b.family,
        None => a.extension().is_some() && a.extension() == b.extension(),
    }
}
