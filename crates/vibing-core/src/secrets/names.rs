//! The names that people give to secret files, and to variables that hold secrets.

const FILES: [&str; 33] = [
    ".authinfo",
    ".boto",
    ".claude.json",
    ".credentials.json",
    ".dockercfg",
    ".envrc",
    ".flaskenv",
    ".git-credentials",
    ".htpasswd",
    ".my.cnf",
    ".mylogin.cnf",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".rediscli_history",
    ".renviron",
    ".s3cfg",
    ".secret",
    ".secrets",
    ".terraformrc",
    ".vault-token",
    ".vault_pass",
    ".vault_password",
    "_netrc",
    "credentials.tfrc.json",
    "htpasswd",
    "key.properties",
    "keystore.properties",
    "kubeconfig",
    "local.settings.json",
    "rclone.conf",
    "wp-config.php",
];

const EXTENSIONS: [&str; 17] = [
    ".env",
    ".jks",
    ".kdbx",
    ".key",
    ".keystore",
    ".keytab",
    ".kubeconfig",
    ".ovpn",
    ".p12",
    ".p8",
    ".pem",
    ".pfx",
    ".ppk",
    ".secret",
    ".tfstate",
    ".tfvars",
    ".tfvars.json",
];

/// These may be followed by a variant's name, as in `.env.local`, `.env-prod` and `id_rsa_deploy`.
const STEMS: [&str; 6] = [
    ".env",
    ".dev.vars",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
];

/// A data file is secret if its name has one of these words. Code with such a name is not.
const WORDS: [&str; 8] = [
    "secret",
    "secrets",
    "credentials",
    "creds",
    "passwords",
    "serviceaccountkey",
    "adminsdk",
    "kubeconfig",
];
const DATA_EXTENSIONS: [&str; 11] = [
    "cfg",
    "conf",
    "csv",
    "ini",
    "json",
    "properties",
    "toml",
    "txt",
    "xml",
    "yaml",
    "yml",
];

/// Everything below these is secret.
const FOLDERS: [&str; 6] = [
    ".aws",
    ".gnupg",
    ".kube",
    ".password-store",
    ".secrets",
    ".ssh",
];
const PATHS: [&str; 7] = [
    ".cargo/credentials",
    ".codex/auth.json",
    ".composer/auth.json",
    ".docker/config.json",
    ".gem/credentials",
    ".m2/settings.xml",
    "gh/hosts.yml",
];

/// A name with one of these words is a template or a public key, and is meant to be read.
const PUBLIC_WORDS: [&str; 8] = [
    "dist", "example", "pub", "sample", "schema", "template", "tmpl", "tpl",
];
const TRANSLATIONS: [&str; 3] = ["i18n", "locale", "locales"];
const UNDOTTED_ENV: [&str; 6] = [
    "env.bak",
    "env.dev",
    "env.local",
    "env.prod",
    "env.production",
    "env.staging",
];
const CODE_EXTENSIONS: [&str; 8] = ["go", "js", "lua", "md", "py", "rb", "rs", "ts"];
const BACKUP_ENDINGS: [&str; 10] = [
    "~", "#", " copy", ".backup", ".bak", ".old", ".orig", ".save", ".swo", ".swp",
];

/// Whether a file's path says that it holds secrets. Letter case does not matter.
pub fn is_secret_path(path: &str) -> bool {
    !is_plain_source(path) && has_secret_name(path)
}

/// Whether it is ordinary source code, which no name makes secret or protected. This is a quick answer
/// for most files, since every name in a work tree is judged.
pub fn is_plain_source(path: &str) -> bool {
    let bytes = path.as_bytes();
    let after = |mark| memchr::memrchr(mark, bytes).map_or(0, |at| at + 1);
    let is_source = matches!(
        &bytes[after(b'.')..],
        b"c" | b"cc"
            | b"cpp"
            | b"cs"
            | b"css"
            | b"go"
            | b"h"
            | b"html"
            | b"java"
            | b"js"
            | b"jsx"
            | b"kt"
            | b"lua"
            | b"md"
            | b"png"
            | b"py"
            | b"rb"
            | b"rs"
            | b"svg"
            | b"swift"
            | b"ts"
            | b"tsx"
    );
    let starts_plainly = |at: usize| {
        !matches!(
            &bytes[at..],
            [b'.' | b'#', ..] | [b'i' | b'I', b'd' | b'D', b'_', ..]
        )
    };
    let mut starts = memchr::memchr_iter(b'/', bytes).map(|at| at + 1).chain([0]);
    is_source && after(b'.') > after(b'/') && starts.all(starts_plainly)
}

fn has_secret_name(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let (folders, full_name) = path.rsplit_once('/').unwrap_or(("", &path));
    let name = without_backup_ending(full_name.trim_start_matches('#'));
    let words = || name.split(['.', '-', '_', ' ']);
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    let is_data = extension.is_some_and(|it| DATA_EXTENSIONS.contains(&it));
    let is_variant = |stem: &&str| {
        let variant = name.strip_prefix(stem);
        variant.is_some_and(|it| it.is_empty() || it.starts_with(['.', '-', '_', ' ']))
            && !extension.is_some_and(|it| CODE_EXTENSIONS.contains(&it))
    };
    let is_secret_folder = |folder: &str| {
        FOLDERS.contains(&folder) || folder == "secrets" && (is_data || extension.is_none())
    };
    let is_secret = FILES.contains(&name)
        || STEMS.iter().any(is_variant)
        || EXTENSIONS.iter().any(|it| name.ends_with(it))
        || is_data && words().any(|word| WORDS.contains(&word))
        || name.ends_with(".json") && name.starts_with("service") && name.contains("account")
        || name.starts_with('.') && name.ends_with("_history")
        || FOLDERS.contains(&name)
        || folders.split('/').any(is_secret_folder)
        || PATHS.iter().any(|it| path.ends_with(it))
        || path == "auth.json"
        || UNDOTTED_ENV.contains(&full_name);
    let is_translation = is_data && folders.split('/').any(|it| TRANSLATIONS.contains(&it));
    is_secret && !is_translation && !words().any(|word| PUBLIC_WORDS.contains(&word))
}

/// Whether a file is a key or a certificate among a project's test data. Test suites need those, and
/// they protect nothing.
pub fn is_test_key(path: &str) -> bool {
    let folders = [
        "__fixtures__",
        "__tests__",
        "fixtures",
        "spec",
        "test",
        "testdata",
        "tests",
    ];
    let endings = [".jks", ".key", ".keystore", ".p12", ".pem", ".pfx"];
    !path.starts_with('/')
        && endings.iter().any(|it| path.ends_with(it))
        && path.split('/').any(|it| folders.contains(&it))
}

fn without_backup_ending(name: &str) -> &str {
    let mut shorter = BACKUP_ENDINGS.iter().filter_map(|it| name.strip_suffix(it));
    shorter.next().unwrap_or(name)
}

/// What a variable's name says of its value, from the surest sign of a secret to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Meaning {
    Password,
    Secret,
    /// Parsers and maps use these names too.
    Token,
    Vague,
}

/// A name that ends in one of these is about a secret, and does not hold one.
const DESCRIPTIONS: [&str; 24] = [
    "count", "dir", "enabled", "env", "error", "field", "file", "header", "id", "index", "kind",
    "label", "len", "length", "limit", "mode", "name", "path", "policy", "size", "sock", "stdin",
    "type", "url",
];

pub(super) fn meaning(name: &str) -> Option<Meaning> {
    // The shell's working folder, and the word with which test runners start a line.
    if matches!(name, "PWD" | "PASS" | "pass" | "Pass") {
        return None;
    }
    let words = words_of(name);
    if DESCRIPTIONS.contains(&words.last()?.as_str()) {
        return None;
    }
    let meanings = words.iter().enumerate().filter_map(|(index, word)| {
        let previous = index.checked_sub(1).map(|before| words[before].as_str());
        Some(match (previous, word.as_str()) {
            (_, "pass" | "passphrase" | "pw" | "pwd") => Meaning::Password,
            _ if word.ends_with("password") || word.ends_with("passwd") => Meaning::Password,
            (_, "secret" | "apikey" | "secretkey") => Meaning::Secret,
            (Some("api" | "access" | "account" | "private"), "key") => Meaning::Secret,
            (Some("public" | "primary" | "foreign" | "sort" | "cache"), "key") => return None,
            (_, "token" | "credential" | "credentials") | (Some(_), "key") => Meaning::Token,
            (_, "key" | "auth" | "session" | "sig" | "signature" | "salt") => Meaning::Vague,
            _ => return None,
        })
    });
    meanings.min()
}

/// Whether a variable's name says that it holds a secret.
pub fn is_secret_variable(name: &str) -> bool {
    meaning(name).is_some_and(|meaning| meaning <= Meaning::Token)
}

/// The words of a name in snake, kebab or camel case, in lower case and without digits.
fn words_of(name: &str) -> Vec<String> {
    let (mut words, mut previous) = (Vec::<String>::new(), '_');
    for letter in name.chars() {
        let starts_word = !previous.is_ascii_alphabetic()
            || previous.is_ascii_lowercase() && letter.is_ascii_uppercase();
        match words.last_mut() {
            _ if !letter.is_ascii_alphabetic() => {}
            Some(word) if !starts_word => word.push(letter.to_ascii_lowercase()),
            _ => words.push(letter.to_ascii_lowercase().into()),
        }
        previous = letter;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_answer_never_misses_a_secret_name() {
        let marks = [
            "/", "/", ".", ".c", ".rs", ".md", "#", "-", "a", "ID_RSA", "secrets",
        ];
        let parts = [
            &FILES[..],
            &EXTENSIONS,
            &STEMS,
            &FOLDERS,
            &PATHS,
            &marks.repeat(8),
        ]
        .concat();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let path: String = (0..random.usize(1..5))
                .map(|_| *random.choice(&parts).unwrap())
                .collect();
            assert_eq!(is_secret_path(&path), has_secret_name(&path), "{path}");
        }
    }
}
