use super::*;

/// No line of this file may look like a real key, or reading it would ask.
fn tail() -> String {
    "a1B2c3D4e5".repeat(4)
}

fn pem(line: &str) -> String {
    format!("-----{line} RSA PRIVATE KEY-----")
}

fn is_certain(text: &str) -> bool {
    !Scanner::certain().find(text.as_bytes()).is_empty()
}

/// `«` and `»` mark what must be masked.
fn check(marked: &str) {
    let text = marked.replace(['«', '»'], "");
    let mut parts = marked.split(['«', '»']).enumerate();
    let expected: String = (parts.by_ref())
        .map(|(index, part)| if index % 2 == 1 { MASK } else { part })
        .collect();
    assert_eq!(mask(&text).0, expected);
    assert_eq!(mask(&expected), (expected.clone(), 0), "masked twice");
}

#[test]
fn keys_and_tokens_are_certain() {
    let (tail, begin, end) = (tail(), pem("BEGIN"), pem("END"));
    for marked in [
        format!("use «sk-ant-api03-{tail}»."),
        format!("キーは«ghp_{tail}»です"),
        format!("API_KEY=\"«sk-{tail}»\""),
        format!("https://«hooks.slack.com/services/T0/B0/{tail}» ok"),
        format!("aws_secret_access_key = «{tail}»"),
        format!("url = https://me:«{tail}»@git.corp.net/a.git"),
        format!("{begin}\n«{tail}»\n«{tail}»\n«QQ==»\n{end}\nx"),
        format!("{begin}\r\n  «{tail}»\r\n  «{tail}»\r\n{end}"),
        format!("{begin}\nProc-Type: 4,ENCRYPTED\n\n«{tail}{tail}»\n{end}"),
        format!("{{\"private_key\": \"«{begin}\\n{tail}\\n{end}\\n»\"}}"),
        format!("{begin}\n«{tail}»\ncut off"),
        format!("cut off\n«{tail}»\n«QQ==»\n{end}"),
        format!("Private-Lines: 1\n«{tail}»\n"),
    ] {
        assert!(is_certain(&marked.replace(['«', '»'], "")), "{marked}");
        check(&marked);
    }
}

#[test]
fn everyday_secrets_are_likely() {
    for marked in [
        "DB_PASS=«xq7z9k» make",
        "export PGPASSWORD=«correcthorse»",
        "PW=«TT4471»",
        "SECRET_KEY_BASE=«f3c9d8e7b6a5f4»",
        "STRIPE_KEY=«f3c9d8e7b6»",
        "mysql -uroot -p«xq7z9k» shop",
        "sshpass -p «xq7z9k» ssh host",
        "redis-cli -h db -a «xq7z9k»",
        "curl -s -u me:«xq7z9k» localhost",
        "login --password «horse» --user me",
        "deploy --api-key=«abcdef»",
        "password: «SevenHorseBattery»",
        "db.password=«battery»",
        "Server=a;AccountKey=«f3c9d8e7b6a5f4==»;",
        "Cookie: session=«f3c9d8e7b6a5f4; theme=dark» fails",
        "Authorization: Basic «bWU6aG9yc2U=»",
        "postgres://me:«horse»@db/x",
        "postgres://me:«ho@rse»@db/x",
        "{\"password\": \"«two words»\"}",
        "config['apiKey'] = '«two words»'",
        "the password is «hunter22».",
        "**Password:** «hunter22» and **API_KEY**: `«f3c9d8e7b6»`",
        "| password | «hunter22» |",
        "const password: string = \"«hunter22»\"; let token: &str = \"«f3c9d8e7b6»\";",
        "define('DB_PASSWORD', '«hunter22»');",
        "ENV DB_PASSWORD «hunter22»",
        "- name: DB_PASSWORD\n  value: «hunter22»",
        "aws configure set aws_secret_access_key «f3c9d8e7b6»",
        "CREATE USER a IDENTIFIED BY '«horse»';",
        "machine a login me password «horse»",
        "パスワードは「«hunter22»」です",
        "https://a.net/x?token=«f3c9d8e7»&page=2",
        "⏺ Bash(curl -H x:«ghp_a1B2c3D4...»)",
        "⏺ Read(app/.env)\n  ⎿  «1\tCOLOUR=teal»\n     «2\tSIZE=9»\n\nDone.",
    ] {
        check(marked);
    }
}

#[test]
fn code_and_prose_about_secrets_are_left_alone() {
    for text in [
        "token: String, secret = config.secret; TOKEN=$GITHUB_TOKEN; the token is expired",
        "a task-runner-with-a-very-long-name, bearer authentication, http://localhost:8080/a@b",
        "fn check(password: &str, new_password: Password) { let password = read_line(); }",
        "password = request.form[\"password\"]; login(password=password); password = entered",
        "PASSWORD_MIN_LENGTH=12 PASSWORD_FILE=/run/a password_field: 'pw1' if password == other:",
        "token: \"identifier\", key = \"user1\", max_tokens: 64000, token = lexer.next()",
        "api_key = \"OPENAI_API_KEY\"",
        "SECRET_KEY=\"dev\" password: \"Password is required\" ---token calls to the server",
        "| password | required | let token: &str = \"identifier\";",
        "--- PASS: TestShelf (0.00s)\nPWD=/home/me\n12 passed, bypass=1234a",
        "session_id: 0b6f1c0e-5a0d-4f0e-9d55-2f3f6f3c8a11",
        "The password is incorrect. Pass the --password flag. mysql --port 3306",
        "git@github.com:me/a.git ssh://git@host/a mkdir -p a",
        "⏺ Read(.env)\n  ⎿  ✗ The user refused this.\n⏺ Read(a.rs)\n  ⎿  1\tfn a() {}",
    ] {
        check(text);
    }
}

#[test]
fn examples_and_test_passwords_are_not_certain() {
    let (begin, end) = (pem("BEGIN"), pem("END"));
    for text in [
        "password = \"hunter22\"; postgres://me:secret@localhost/db".into(),
        ".sk-fading-circle-animation-delay-12 {}".into(),
        format!("AKIAIOSFODNN7EXAMPLE ghp_{}", "x".repeat(36)),
        "sk-ant-api03-your-key-goes-in-this-place".into(),
        format!("const A = \"{begin}\";\nconst B = \"{end}\";\nparsePKCS8PrivateKeyFromPem(A);"),
        format!("{begin}\nMIIEvQIBADANBg...\n{end}"),
        format!("{begin}\n<your key>\n{end}"),
        format!("-----BEGIN CERTIFICATE-----\n{}\n", tail().repeat(2)),
    ] {
        assert!(!is_certain(&text), "{text}");
    }
}

#[test]
fn the_lines_of_a_secret_file_are_found_whatever_they_look_like() {
    let mut known = KnownSecrets::new();
    known.add_file(
        b"# note\r\nexport COLOUR=teal\r\nDB_PASS='Lantern!'\r\nDEBUG=true\r\nPG_PASS=postgres\n",
    );
    known.add_variable("EDITOR", b"neovim-nightly");
    known.add_variable("GH_TOKEN", b"Harbour-light");
    let text =
        "COLOUR=teal, a teal door, Lantern! DEBUG=true postgres neovim-nightly Harbour-light";
    let expected =
        "COLOUR=[masked], a teal door, [masked] DEBUG=true postgres neovim-nightly [masked]";
    assert_eq!(Scanner::likely(known).mask(text), (expected.into(), 3));
}

#[test]
fn a_key_in_a_secret_file_is_found_alone_and_a_versioned_name_is_not() {
    let mut known = KnownSecrets::new();
    known.add_file(
        b"STRIPE='Ab12Cd34Ef56Gh78' # live\nIMAGE=postgres:16-alpine\nBUCKET=my-app-uploads-2024\n",
    );
    let (scanner, names) = (
        Scanner::likely(known),
        "postgres:16-alpine my-app-uploads-2024",
    );
    assert_eq!(scanner.mask("Ab12Cd34Ef56Gh78").1, 1);
    assert_eq!(scanner.mask(names).1, 0);
}

#[test]
fn secret_files_are_known_by_name() {
    let secret = ".env .ENV.local .env~ .env-local .env_prod .env.bak #.env# prod.env .dev.vars \
        secrets.yaml .streamlit/secrets.toml config/app.secrets.json credentials.json \
        client_secret_12.json service-account.json serviceAccountKey.json terraform.tfvars \
        terraform.tfstate.backup .htpasswd id_rsa_deploy AuthKey_X1.p8 deploy.ppk .bash_history \
        .config/gh/hosts.yml .cargo/credentials.toml .vault-token secrets/db_password .ssh .ssh/config \
        auth.json env.local";
    let ordinary = ".env.example .env.local.sample example.env .environment .env.d.ts env.py \
        id_rsa.pub src/secrets.rs src/secrets/mod.rs aws/credentials credentials.py docs/secrets.md \
        secretary.json secrets.schema.json .docker/Dockerfile locales/en/auth.json keyboard.json \
        locales/en/credentials.json";
    for path in secret.split_whitespace() {
        assert!(is_secret_path(path), "{path}");
    }
    for path in ordinary.split_whitespace() {
        assert!(!is_secret_path(path), "{path}");
    }
}

#[test]
fn masking_keeps_the_number_of_lines_and_removes_every_token() {
    let (token, begin, end) = (format!("ghp_{}", tail()), pem("BEGIN"), pem("END"));
    let (spaced, tail) = (format!(" {token} "), tail());
    let pieces = [
        &*spaced,
        &*begin,
        &*end,
        &*tail,
        "\n",
        "\r\n",
        "\\n",
        " ",
        "password",
        "KEY",
        "=",
        ": ",
        "\"",
        "'",
        "://",
        "@",
        "é",
        "--",
        "mysql -p",
        "⏺ Read(.env)\n  ⎿  ",
    ];
    let mut rng = fastrand::Rng::with_seed(15);
    for _ in 0..3000 {
        let text: String = (0..rng.usize(..16))
            .map(|_| pieces[rng.usize(..pieces.len())])
            .collect();
        let masked = mask(&text).0;
        assert_eq!(masked.lines().count(), text.lines().count(), "{text:?}");
        assert!(!masked.contains(&token), "{text:?}");
        assert!(!masked.contains('\u{fffd}'), "{text:?}");
    }
}
