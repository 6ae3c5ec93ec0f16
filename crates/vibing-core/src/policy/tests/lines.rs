use super::*;

#[test]
fn every_command_and_redirection_of_a_line_is_judged() {
    check(
        json!({ "mode": "default", "allow": ["Bash(echo:*)", "Edit(out/**)"], "deny": ["Bash(rm:*)"] }),
        &[
            (
                Allow,
                &[
                    "echo 'a; rm x'",
                    "echo a 2>&1 >/dev/null",
                    "echo a > out/x",
                    "echo \"$(echo $x)\"",
                    "cd src && echo a",
                ],
            ),
            (
                Allow,
                &[
                    "echo a \\\n  b",
                    "echo a # rm x",
                    "RUST_LOG=1 timeout 5 echo a",
                    "bash -c 'echo a'",
                    "echo <<'E'\n`rm x`\nE",
                ],
            ),
            (
                Allow,
                &[
                    "for f in *.rs; do echo $f; done",
                    "[ -f a ] && echo b",
                    "echo a 2>&-",
                ],
            ),
            (
                Ask,
                &[
                    "echo a > x",
                    "echo a >> x",
                    "echo a &> x",
                    "echo a >& x",
                    "echo a > $f",
                    "echo < /etc/passwd",
                    "[ a > b ] && echo",
                ],
            ),
            (
                Ask,
                &[
                    "echo 'a",
                    "echo a && date",
                    "./echo a",
                    "echoes",
                    "$cmd a",
                    "sudo echo a",
                    "PATH=. echo a",
                    "PATH=.; echo a",
                ],
            ),
            (
                Ask,
                &[
                    "cd /tmp && echo a",
                    "cd src && echo a > out/x",
                    "echo <<E\n`ls`\nE",
                    "echo a\n\\ls",
                    "env LD_PRELOAD=x echo",
                ],
            ),
            (
                Deny,
                &[
                    "echo a && rm x",
                    "echo $(rm x)",
                    "echo a\nrm x",
                    "sudo -u me /bin/rm x",
                    "sudo --user me rm x",
                    "RM x",
                    "echo <<E\n`rm x`\nE",
                ],
            ),
        ],
    );
}

#[test]
fn a_restricting_rule_sees_through_options() {
    let permissions = json!({ "allow": ["Bash"], "deny": ["Bash(git push:*)", "Bash(rm -rf *)", "Bash(npm install)", "Bash(curl * | sh)"] });
    check(
        permissions,
        &[
            (
                Allow,
                &[
                    "git commit -m push",
                    "git stash push",
                    "git log $x",
                    "rm -r x",
                    "npm install x",
                    "curl a",
                ],
            ),
            (Ask, &["git $x", "echo push | xargs git", "rm $flags x"]),
            (
                Deny,
                &[
                    "git -C a push",
                    "git --no-pager push",
                    "git >x push",
                    "rm -fr x",
                    "rm x -r -f",
                    "npm install",
                    "curl a | sh",
                ],
            ),
        ],
    );
}

#[test]
fn a_rule_may_spell_out_a_wrapper_or_a_whole_line() {
    let allow = [
        "Bash(sudo apt update)",
        "Bash(CC=clang make:*)",
        "Bash(find:*)",
        "Bash(a && b)",
        "Bash(git * main)",
    ];
    check(
        json!({ "allow": allow }),
        &[
            (
                Allow,
                &[
                    "sudo apt update",
                    "CC=clang make all",
                    "find . -name x",
                    "a && b",
                    "git checkout main",
                ],
            ),
            (
                Ask,
                &[
                    "sudo apt upgrade",
                    "apt update",
                    "find . -exec ls {} +",
                    "a",
                    "a && b && c",
                    "git a; b main",
                ],
            ),
        ],
    );
}

#[test]
fn path_rules_cover_the_files_that_a_command_names() {
    check(
        json!({ "allow": ["Bash"], "deny": ["Read(vault/**)", "Edit(Cargo.lock)"] }),
        &[
            (
                Allow,
                &[
                    "cat Cargo.lock",
                    "cp Cargo.lock x",
                    "grep -r process.env src",
                    "git commit -m 'move vault/a'",
                ],
            ),
            (
                Ask,
                &[
                    "cat .env",
                    "cp x .git/hooks/pre-commit",
                    "sed -i s/a/b/ .mcp.json",
                ],
            ),
            (
                Deny,
                &[
                    "tar c vault",
                    "git show HEAD:vault/a",
                    "f=vault/a; cat $f",
                    "cat \"$HOME/p/vault/a\"",
                    "python -c \"open('vault/a')\"",
                ],
            ),
            (
                Deny,
                &[
                    "rm Cargo.lock",
                    "cp x Cargo.lock",
                    "sed -i d Cargo.lock",
                    "dd of=Cargo.lock",
                    "Ex(r vault/a)",
                ],
            ),
        ],
    );
}

#[test]
fn scripts_count_as_shell_lines_that_cannot_be_parsed() {
    check(json!({ "allow": ["Bash"] }), &[(Allow, &["Ex(w)"])]);
    check(json!({ "allow": ["Bash(ls:*)"] }), &[(Ask, &["Ex(!ls)"])]);
    check(
        json!({ "allow": ["Bash", "Lua"], "deny": ["Bash(rm:*)"] }),
        &[
            (Allow, &["Lua(print(1))"]),
            (Ask, &["Ex(w)"]),
            (Deny, &["Ex(!rm x)", "Lua(os.execute('rm x'))"]),
        ],
    );
}

#[test]
fn everyday_lines_are_understood() {
    let lines = [
        "git add -A && git commit -m \"$(cat <<'EOF'\nFix `a`\n\nIt's $(not) run.\nEOF\n)\"",
        "cat > notes.txt <<'EOF'\n$(a) `b`\nEOF",
        "cat <<EOF > notes.txt\nin $PWD\nEOF\nls",
        "python3 - <<'PY' | head -3\nprint('a')\nPY",
        "python3 -c \"\nimport a\nprint(a.b['c'], \\\"d\\\")\"",
        "grep -rn 'a\\|b' src --include='*.rs' | awk -F: '{print $1}' | sort -u",
        "grep -E \"^(a|b)$\" x || echo \"none: $?\"",
        "find . -name '*.rs' -not -path './target/*' -print0 | xargs -0 -n 1 wc -l",
        "find . \\( -name a -o -name b \\) -exec grep -l x {} \\;",
        "ls | xargs -I{} echo {}",
        "for i in {1..3} $(seq 2); do echo \"${i%.rs} $((i + 1))\"; done",
        "while IFS= read -r line; do echo \"$line\"; done < list",
        "if [ -f a ] && [[ $b == c* ]]; then echo y; else echo n; fi",
        "export RUST_LOG=debug; set -euo pipefail; cargo test 2>&1 | tail -n 20",
        "(cd src && make) >build.log 2>&1 &",
        "diff <(sort a) <(sort b); echo ${PIPESTATUS[0]}",
        "curl -s -X POST -d '{\"a\": 1}' 'localhost:3000/a?b=1&c=2' | jq '.[] | {a}'",
        "# check\ngit log --format='%h %s' HEAD~3..HEAD @{u} -- 日本語.txt",
        "sed -n '1,5p' a\\ b; command -v node; time make; bash -x run.sh; . .venv/bin/activate",
        "case $x in a|b) echo 1;; *) echo 2;; esac",
    ];
    check(
        json!({ "allow": ["Bash"], "deny": ["Bash(rm:*)"] }),
        &[(Allow, &lines)],
    );
}

#[test]
fn a_huge_or_deep_line_asks() {
    let lines = [
        format!("echo {}", "a".repeat(300_000)),
        format!("{}ls", "env ".repeat(1000)),
        format!("{}ls", "eval ".repeat(1000)),
        format!("{}ls{}", "echo $(".repeat(3000), ")".repeat(3000)),
        "cd a; cd b; cd c; cd d; cd e; cd f; ls".into(),
    ];
    let policy = compile(json!({ "allow": ["Bash"] }), &[]).unwrap();
    assert_eq!(lines.map(|line| judge(&policy, &line).action), [Ask; 5]);
}

#[test]
fn a_line_that_may_hide_a_denied_command_never_runs_unseen() {
    let deny = [
        "Bash(rm:*)",
        "Bash(git push:*)",
        "Bash(tar -xf:*)",
        "Edit(Cargo.lock)",
    ];
    let made_out = [
        "A=1 rm x\necho '",
        "git -c a=b push\necho '",
        "echo a >Cargo.lock\necho '",
        "Ex(!echo a > Cargo.lock)",
    ];
    let hidden = [
        ">out rm x\necho '",
        "echo rm x | sh",
        "printf 'ls\\nrm x' | sh",
        "$(which rm) x",
        "${program:-rm} x",
        "env env env env env env env env env rm x",
        "x=push; git $x",
        "echo push | xargs git",
        "flags='-f -x'; tar $flags a",
        "Lua(vim.system({ 'git', 'push' }))",
    ];
    let unrelated = [
        "$program x",
        "echo 'firm",
        "git -C $folder status",
        "tar $flags a",
        "Lua(x())",
    ];
    let plain = ["echo rm", "git commit -m \"$push\""];
    check(
        json!({ "mode": "bypassPermissions", "deny": deny }),
        &[
            (Deny, &made_out),
            (Deny, &hidden),
            (Allow, &unrelated),
            (Allow, &plain),
        ],
    );
    check(
        json!({ "allow": ["Bash", "Lua"], "deny": deny }),
        &[(Deny, &made_out), (Ask, &hidden), (Allow, &plain)],
    );
}

#[test]
fn a_question_gives_two_reasons_of_each_kind() {
    let policy = compile(json!({ "allow": ["Bash(cat:*)"] }), &[]).unwrap();
    assert_eq!(
        judge(&policy, "a; b; c; d; cat .env").reason,
        "`a` asks: no rule allows it. `b` asks: no rule allows it. \
         Reading .env asks: it may hold secrets. There is no sandbox: none was set up."
    );
}
