//! What the confined commands of one chat share, and starting one of them.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use vibing_core::sandbox::{Layout, View, bubblewrap, seatbelt};

use super::watch::Watch;
use super::{Plan, Sandbox, helper};
use crate::private::{self, LockedFolder};
use crate::shell::child;

/// Under the state folder.
pub const FOLDERS: &str = "sandbox/chats";

pub struct Enclosure {
    program: PathBuf,
    /// Holds the temporary folder, and the copies that stand in for files.
    folder: LockedFolder,
    /// On Linux, the user and network namespaces that have this chat's loopback.
    namespaces: Option<[File; 2]>,
    pub watch: Watch,
}

/// A confined program, to which arguments can be added.
pub struct Launch {
    pub command: Command,
    /// On Linux, the connection to the sandbox's first process. The command's stdin and stdout are
    /// then taken, and all output goes to its stderr.
    pub control: Option<UnixStream>,
}

impl Enclosure {
    /// Blocks.
    pub fn create(sandbox: &Sandbox) -> io::Result<Self> {
        Self::with(sandbox, sandbox.program().map_err(io::Error::other)?)
    }

    pub(super) fn with(sandbox: &Sandbox, program: &Path) -> io::Result<Self> {
        let folder = LockedFolder::create(&sandbox.site.state.join(FOLDERS))?;
        private::create_folder(&folder.path.join("tmp"))?;
        Ok(Self {
            namespaces: cfg!(target_os = "linux")
                .then(|| create_namespaces(program))
                .transpose()?,
            program: program.into(),
            folder,
            watch: Watch::default(),
        })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder.path
    }

    pub(super) fn temporary(&self) -> PathBuf {
        self.folder.path.join("tmp")
    }

    pub fn launch(&self, sandbox: &Sandbox, plan: &Plan, program: &OsStr) -> io::Result<Launch> {
        let (layout, environment) = (&plan.layout, &sandbox.environment);
        let start = |program: &OsStr| {
            let mut command = child::command(program, environment).into_std();
            for (name, value) in &plan.variables.changes {
                match value {
                    Some(value) => command.env(name, value),
                    None => command.env_remove(name),
                };
            }
            command
        };
        let Some(namespaces) = &self.namespaces else {
            let mut command = start(self.program.as_ref());
            command
                .arg("-p")
                .arg(seatbelt::profile(layout))
                .arg(program);
            return Ok(Launch {
                command,
                control: None,
            });
        };
        let mut command = if layout.has_network {
            start(self.program.as_ref())
        } else {
            let mut command = start(helper::OWN_PROGRAM.as_ref());
            let path =
                |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
            command
                .args([helper::NAME, "join"])
                .args(namespaces.iter().map(path));
            command.arg(&self.program);
            command
        };
        command.args(bubblewrap::arguments(layout, &plan.folder));
        // Our program comes in as an open file, which works even after an upgrade has replaced it.
        command.stdout(File::open(helper::OWN_PROGRAM)?);
        command.args(["--", "/proc/self/fd/1", helper::NAME, "init"]);
        let tmp = Path::new("/tmp");
        command.arg(if layout.below(tmp).next().is_none() {
            tmp
        } else {
            "".as_ref()
        });
        for (path, view) in layout.entries() {
            command.args(expectation(layout, path, view)?.into_iter().flatten());
        }
        let (control, theirs) = UnixStream::pair()?;
        command.arg("--").args(&plan.absent);
        command.arg("--").arg(program).stdin(OwnedFd::from(theirs));
        Ok(Launch {
            command,
            control: Some(control),
        })
    }
}

/// For a mount in a folder that a running job can change: its path, and the inode that belongs there.
/// The helper checks those, since the job could swap the path for a link while the mount is made.
fn expectation(layout: &Layout, path: &Path, view: &View) -> io::Result<Option<[PathBuf; 2]>> {
    let source = match view {
        _ if !path.ancestors().skip(1).any(|it| layout.is_writable(it)) => return Ok(None),
        View::Read(_) | View::Write => path.symlink_metadata()?.ino().to_string(),
        _ => String::new(),
    };
    Ok(Some([path.into(), source.into()]))
}

/// Bubblewrap makes the namespaces, since only it may be allowed to. They last while they are open.
fn create_namespaces(bwrap: &Path) -> io::Result<[File; 2]> {
    let mut holder = Command::new(bwrap)
        .args(["--unshare-user", "--unshare-net", "--dev-bind", "/", "/"])
        .args(["/bin/sh", "-c", "echo $$; read -r _"])
        .env_clear()
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut pid = String::new();
    if let Some(output) = holder.stdout.take() {
        BufReader::new(output.take(20)).read_line(&mut pid)?;
    }
    let open = |kind| File::open(format!("/proc/{}/ns/{kind}", pid.trim()));
    let namespaces = open("user").and_then(|user| Ok([user, open("net")?]));
    let complaint = holder.wait_with_output()?.stderr;
    namespaces.map_err(|error| match String::from_utf8_lossy(&complaint).trim() {
        "" => error,
        complaint => io::Error::other(complaint.to_owned()),
    })
}
