//! A model of a working day, in a real repository. The agent edits and runs commands, the user
//! saves, commits and reviews, and commands are cancelled or lose their server.
//!
//! Every line is unique. The rules are that no line which the user wrote becomes unreachable, and
//! that a reject changes nothing that the agent did not. `VIBING_SEEDS=FIRST..END` chooses the seeds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use bstr::ByteSlice;
use fastrand::Rng;
use vibing_tools::ledger::{Selection, announce};

use crate::commands::until_exists;
use crate::project::{Project, file};

const STEPS: usize = 14;
const NAMES: [&str; 6] = ["a", "b", "d/c", "d/e", ".env", "new"];

type Lines = BTreeSet<String>;

struct Day {
    rng: Rng,
    project: Project,
    /// The lines that the user has written, and has neither removed nor agreed to lose.
    owed: Lines,
    /// The files that the agent has changed.
    touched: BTreeSet<String>,
    counter: usize,
    log: Vec<String>,
}

impl Drop for Day {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log.join("\n"));
        }
    }
}

impl Day {
    async fn new(seed: u64) -> Self {
        let mut day = Self {
            rng: Rng::with_seed(seed),
            project: Project::new(&[(".gitignore", ".env\n!.env/\n")]),
            owed: Lines::new(),
            touched: BTreeSet::new(),
            counter: 0,
            log: vec![format!("seed {seed}")],
        };
        for name in &NAMES[..5] {
            let lines: Vec<_> = (0..4).map(|_| day.line("user")).collect();
            day.project.put(name, lines.concat());
            day.owed.extend(lines);
        }
        let setup =
            "git init -q -b main --template=; git add -A; git commit -qm m; git branch other";
        day.project.own_sh(setup).await;
        day
    }

    fn line(&mut self, author: &str) -> String {
        self.counter += 1;
        format!("{author} {}.\n", self.counter)
    }

    fn name(&mut self) -> &'static str {
        NAMES[self.rng.usize(..NAMES.len())]
    }

    /// A name that is a plain file or can become one.
    fn writable(&mut self) -> Option<&'static str> {
        let name = self.name();
        let path = self.project.path(name);
        let is_plain = !path.is_symlink() && !path.is_dir();
        let has_folder = path
            .parent()
            .is_some_and(|it| it.is_dir() && !it.is_symlink());
        (is_plain && has_folder).then_some(name)
    }

    /// Replaces up to two lines of a file with a new one. Returns the text, and the lines that went.
    fn edited(&mut self, name: &str, line: &str) -> (String, Vec<String>) {
        let text = fs::read_to_string(self.project.path(name)).unwrap_or_default();
        let mut lines: Vec<_> = text.split_inclusive('\n').map(String::from).collect();
        let start = self.rng.usize(..=lines.len());
        let end = (start + self.rng.usize(..3)).min(lines.len());
        let gone = lines.splice(start..end, [line.into()]).collect();
        (lines.concat(), gone)
    }

    fn save(&mut self) -> Option<&'static str> {
        let (name, line) = (self.writable()?, self.line("user"));
        let (text, gone) = self.edited(name, &line);
        self.log.push(format!("the user saves {name}: {text:?}"));
        self.owed.retain(|it| !gone.contains(it));
        self.owed.insert(line);
        let path = self.project.path(name);
        announce(&path, || fs::write(&path, text)).unwrap();
        Some(name)
    }

    fn command(&mut self) -> String {
        let (from, to, line) = (self.name(), self.name(), self.line("agent"));
        let commands = [
            format!("mv -T {from} {to}"),
            format!("rm -r {from}"),
            format!("gzip -nf {from}"),
            format!("gunzip -f {from}.gz"),
            format!("ln -sfT ../nowhere {from}"),
            format!("[ -L {from} ] || echo {} >> {from}", line.trim()),
            format!("mv {from} x && mkdir {from} && mv x {from}/main"),
            format!("git checkout -q -- {from}"),
            "mv -T d moved".into(),
            "git stash -q".into(),
            "git stash -qu".into(),
            "git stash pop -q".into(),
            "git checkout -q other".into(),
            "git checkout -q main".into(),
            "git reset -q --hard; git clean -fdxq".into(),
        ];
        format!("{{ {}; }} || true", self.rng.choice(commands).unwrap())
    }

    async fn run_command(&mut self) {
        let (first, second, how) = (self.command(), self.command(), self.rng.u8(..6));
        let wait = "touch ../started; until [ -e ../go ]; do sleep 0.002; done";
        let (project, mut before) = (self.project.clone(), self.files());
        match how {
            0 => {
                self.log.push(format!("killed after: {first}"));
                self.project.kill_during(&first).await;
                self.project.pending().await;
            }
            1 => {
                self.log.push(format!("cancelled after: {first}"));
                let command = format!("{first}; {wait}");
                tokio::select! {
                    () = project.sh(&command) => unreachable!(),
                    () = until_exists(&project, "../started") => {}
                }
                project.context.ledger.idle().await;
            }
            2 => {
                self.log
                    .push(format!("runs: {first}, then after a save: {second}"));
                let command = format!("{first}; {wait}; {second}");
                tokio::join!(project.sh(&command), async {
                    until_exists(&project, "../started").await;
                    self.note_touched(&before);
                    self.save();
                    before = self.files();
                    project.put("../go", "");
                });
            }
            _ => {
                self.log.push(format!("runs: {first}; {second}"));
                project.sh(&format!("{first}; {second}")).await;
            }
        }
        for name in ["../started", "../go"] {
            fs::remove_file(project.path(name)).ok();
        }
        self.note_touched(&before);
    }

    fn note_touched(&mut self, before: &BTreeMap<String, Vec<u8>>) {
        self.touched.extend(changed(before, &self.files()));
    }

    async fn reject(&mut self) {
        let selection = match (self.rng.u8(..3), self.name()) {
            (0, name) => file(&self.project, name),
            (1, name) => self
                .rng
                .choice(self.project.hunks(name).await)
                .unwrap_or_default(),
            _ => Selection::default(),
        };
        let before = self.files();
        let outcome = self.project.reject_only(&selection).await;
        self.log.push(format!("rejects {selection:?}: {outcome:?}"));
        let after = self.files();
        for name in changed(&before, &after) {
            assert!(self.touched.contains(&name), "{name} is not the agent's");
        }
        let visible = &self.owed & &lines_of(&before);
        let lost = &(&visible - &lines_of(&after)) - &self.in_git(&visible - &lines_of(&after));
        assert!(lost.is_empty(), "the reject removed {lost:?}");
        if !outcome.restored.is_empty() && self.rng.u8(..3) == 0 {
            let outcome = self.project.undo_reject().await;
            self.log.push(format!("undoes that: {outcome:?}"));
            assert_eq!(changed(&before, &self.files()), BTreeSet::new());
        }
    }

    async fn step(&mut self) {
        match self.rng.u8(..16) {
            0..3 => {
                if let Some(name) = self.writable() {
                    let line = self.line("agent");
                    let (text, _) = self.edited(name, &line);
                    self.log.push(format!("the agent writes {name}: {text:?}"));
                    self.project.write(name, &text).await;
                    self.touched.insert(name.into());
                }
            }
            3..8 => self.run_command().await,
            8..11 => drop(self.save()),
            11..14 => self.reject().await,
            choice => {
                self.check_reachable().await;
                if choice == 14 {
                    self.log.push("the user commits".into());
                    self.project
                        .own_sh("git add -A; git commit -qm m --allow-empty")
                        .await;
                } else {
                    self.log.push("the user accepts".into());
                    self.project.accept(&Selection::default()).await;
                }
                self.owed = &self.owed & &lines_of(&self.files());
            }
        }
    }

    /// Every line that is owed is in a file, in git, or in what the preview offers as an original.
    async fn check_reachable(&mut self) {
        let missing = &self.owed - &lines_of(&self.files());
        let mut missing = &missing - &self.in_git(missing.clone());
        let (before, mut rounds) = (self.files(), 0);
        for _ in 0..STEPS {
            if !missing.is_empty() {
                let outcome = self.project.take_original(&Selection::default()).await;
                missing = &(&missing - &lines_of(&self.files())) - &self.originals().await;
                rounds += usize::from(!outcome.restored.is_empty());
                self.log
                    .push(format!("looks at the originals: {outcome:?}"));
            }
        }
        assert!(missing.is_empty(), "{missing:?} cannot be reached");
        for _ in 0..rounds {
            self.project.undo_reject().await;
        }
        assert_eq!(changed(&before, &self.files()), BTreeSet::new());
    }

    /// The lines that the preview shows as the originals of the files that a reject has left.
    async fn originals(&self) -> Lines {
        let (context, mut lines) = (&self.project.context, Lines::new());
        for file in self.project.pending().await {
            let original = context
                .ledger
                .original(&context.workspace, &file.path, None)
                .await;
            lines.extend(original.unwrap().into_iter().flatten().map(|it| it + "\n"));
        }
        lines
    }

    /// Those of `lines` that a commit or a stash has.
    fn in_git(&self, lines: Lines) -> Lines {
        if lines.is_empty() {
            return lines;
        }
        let script =
            "git rev-list --objects --no-object-names --all $(git stash list --format=%H) |
            while read -r it; do git cat-file -p $it | gzip -cdf; done";
        let held = output(self.project.root(), script);
        lines
            .into_iter()
            .filter(|it| held.contains_str(it))
            .collect()
    }

    /// The content of each file, unpacked, or the target of each link.
    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let (root, mut files) = (self.project.root(), BTreeMap::new());
        let mut folders = vec![root.to_owned()];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
                let name = path
                    .strip_prefix(root)
                    .unwrap()
                    .to_str()
                    .unwrap()
                    .to_owned();
                if let Ok(target) = fs::read_link(&path) {
                    files.insert(name, target.into_os_string().into_encoded_bytes());
                } else if path.is_dir() {
                    folders.extend((name != ".git").then_some(path));
                } else if name.ends_with(".gz") {
                    files.insert(name.clone(), output(root, &format!("gzip -cdf {name}")));
                } else {
                    files.insert(name, fs::read(path).unwrap());
                }
            }
        }
        files
    }
}

fn output(folder: &Path, script: &str) -> Vec<u8> {
    let mut sh = Command::new("sh");
    sh.args(["-c", script]).current_dir(folder).env_clear();
    sh.env("PATH", std::env::var_os("PATH").unwrap());
    sh.output().unwrap().stdout
}

fn lines_of(files: &BTreeMap<String, Vec<u8>>) -> Lines {
    let lines = files.values().flat_map(|it| it.lines_with_terminator());
    lines.map(|it| it.to_str_lossy().into()).collect()
}

fn changed(
    before: &BTreeMap<String, Vec<u8>>,
    after: &BTreeMap<String, Vec<u8>>,
) -> BTreeSet<String> {
    let names = before.keys().chain(after.keys());
    names
        .filter(|it| before.get(*it) != after.get(*it))
        .cloned()
        .collect()
}

#[test]
fn no_day_loses_the_users_work() {
    let seeds = std::env::var("VIBING_SEEDS").unwrap_or("0..40".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let live = |seed| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build().unwrap().block_on(async {
            let mut day = Day::new(seed).await;
            for _ in 0..STEPS {
                day.step().await;
            }
            day.check_reachable().await;
        });
    };
    let failed = seeds.filter(|&seed| std::panic::catch_unwind(|| live(seed)).is_err());
    assert_eq!(Vec::from_iter(failed), [0; 0]);
}
