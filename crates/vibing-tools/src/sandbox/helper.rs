//! `vibing sandbox …`: the steps of confining a command that need a process of their own.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;

pub const NAME: &str = "sandbox";
/// On Linux.
pub(super) const OWN_PROGRAM: &str = "/proc/self/exe";

static IS_AVAILABLE: OnceLock<()> = OnceLock::new();

/// A program calls this to say that it passes the arguments after [`NAME`] to [`run`].
pub fn declare() {
    IS_AVAILABLE.set(()).ok();
}

/// The program that has the helper.
pub(super) fn program() -> Option<PathBuf> {
    IS_AVAILABLE.get()?;
    if cfg!(target_os = "linux") {
        return Some(OWN_PROGRAM.into());
    }
    std::env::current_exe()
        .and_then(|it| it.canonicalize())
        .ok()
}

/// Call this before any thread is started.
pub fn run(arguments: &[OsString]) -> io::Result<()> {
    match arguments {
        [step, rest @ ..] if step == "probe" => super::probe::run_inside(rest),
        #[cfg(target_os = "linux")]
        [step, user, network, program, rest @ ..] if step == "join" => {
            linux::join(user, network, program, rest)
        }
        #[cfg(target_os = "linux")]
        [step, shared, rest @ ..] if step == "init" => linux::init(shared, rest),
        _ => Err(io::Error::other("only the server runs this command")),
    }
}

/// What the sandbox's first process tells the server when the command has ended.
pub struct Report {
    /// As `wait` returns it.
    pub status: i32,
    pub has_survivors: bool,
}

impl Report {
    pub const SIZE: usize = 5;

    #[cfg(target_os = "linux")]
    fn encode(&self) -> [u8; Self::SIZE] {
        let [a, b, c, d] = self.status.to_le_bytes();
        [a, b, c, d, self.has_survivors.into()]
    }

    pub fn decode([status @ .., survivors]: [u8; Self::SIZE]) -> Self {
        Self {
            status: i32::from_le_bytes(status),
            has_survivors: survivors != 0,
        }
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::{OsStr, OsString};
    use std::fs::File;
    use std::io::{self, Read, Write};
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::time::Duration;

    use rustix::fs::{
        AtFlags, CWD, RenameFlags, StatxAttributes, StatxFlags, renameat_with, statx,
    };
    use rustix::io::Errno;
    use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};
    use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

    use super::Report;
    use crate::sandbox::filters;

    /// Between TERM and KILL, so that programs can remove their lock files.
    const GRACE: Duration = Duration::from_secs(1);

    static IS_ENDING: AtomicBool = AtomicBool::new(false);
    /// False once the server is known to have taken over.
    static NEEDS_REVIEW: AtomicBool = AtomicBool::new(true);

    /// Enters the chat's namespaces, and becomes `program`.
    pub fn join(
        user: &OsStr,
        network: &OsStr,
        program: &OsStr,
        arguments: &[OsString],
    ) -> io::Result<()> {
        let (user, network) = (File::open(user)?, File::open(network)?);
        move_into_link_name_space(user.as_fd(), Some(LinkNameSpaceType::User))?;
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
        Err(Command::new(program).args(arguments).exec())
    }

    /// Runs a command as the first process of its namespace, which the command cannot signal or
    /// trace. When this process ends, the kernel kills all the others. `shared` is the folder, if any,
    /// in which other commands' sockets can be reached. `arguments` are the mounts to check, the
    /// protected files that do not exist, and the command, with `--` between them.
    pub fn init(shared: &OsStr, arguments: &[OsString]) -> io::Result<()> {
        // Anywhere else, the signals below would go to all of the user's processes.
        if !process::getpid().is_init() {
            return Err(io::Error::other("it has no process namespace of its own"));
        }
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let parts: Vec<_> = arguments.splitn(3, |it| it == "--").collect();
        let [mounts, absent, [program, arguments @ ..]] = parts[..] else {
            return Err(io::Error::other("there is no command"));
        };
        for [path, inode] in mounts.as_chunks().0 {
            check_mount(path, inode)?;
        }
        filters::apply((!shared.is_empty()).then_some(shared.as_ref()))?;
        let mut control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut lifeline = control.try_clone()?;
        let command = Command::new(program)
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(io::stderr())
            .spawn()
            .map_err(|error| {
                io::Error::other(format!("cannot start {}: {error}", program.display()))
            })?;
        std::thread::spawn(move || {
            // The server sends a byte to stop the command. If it dies, the kernel closes its end.
            let has_died = lifeline.read_exact(&mut [0]).is_err();
            NEEDS_REVIEW.fetch_and(has_died, Relaxed);
            IS_ENDING.store(true, Relaxed);
            process::kill_process_group(Pid::INIT, Signal::TERM).ok();
            std::thread::sleep(GRACE);
            process::kill_process_group(Pid::INIT, Signal::KILL).ok();
        });
        loop {
            match process::wait(WaitOptions::empty()) {
                Ok(Some((pid, status))) if pid == Pid::from_child(&command) => {
                    let mut ended = std::iter::repeat_with(|| process::wait(WaitOptions::NOHANG));
                    let report = Report {
                        status: status.as_raw(),
                        has_survivors: matches!(
                            ended.find(|it| !matches!(it, Ok(Some(_)))),
                            Some(Ok(None))
                        ),
                    };
                    if !IS_ENDING.load(Relaxed) && control.write_all(&report.encode()).is_ok() {
                        NEEDS_REVIEW.store(false, Relaxed);
                    }
                }
                Err(Errno::CHILD) => break,
                _ => {}
            }
        }
        // The server has died, so it cannot ask about the protected files that are new.
        for path in absent.iter().filter(|_| NEEDS_REVIEW.load(Relaxed)) {
            let aside = [path.as_os_str(), ".unapproved".as_ref()].join(OsStr::new(""));
            renameat_with(CWD, path, CWD, aside, RenameFlags::NOREPLACE).ok();
        }
        Ok(())
    }

    /// `inode` is empty if any will do.
    fn check_mount(path: &OsStr, inode: &OsStr) -> io::Result<()> {
        let found = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::INO);
        let is_mounted = found.is_ok_and(|it| {
            // Linux before 5.8 cannot say.
            let lacks = it.stx_attributes_mask - it.stx_attributes;
            !lacks.contains(StatxAttributes::MOUNT_ROOT)
                && (inode.is_empty() || *inode == *it.stx_ino.to_string())
        });
        let changed = || {
            format!(
                "{} changed while the sandbox was set up. Try again.",
                path.display()
            )
        };
        is_mounted
            .then_some(())
            .ok_or_else(|| io::Error::other(changed()))
    }
}
