//! Checking that a sandbox really confines, before a command is trusted to it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use parking_lot::Mutex;
use vibing_core::sandbox::{Area, Layout};

use super::{Enclosure, Plan, Sandbox, helper, machine};

/// The programs that have passed. One that has failed is tried again in the next turn.
static PASSED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

const READ_ONLY: &str = "read-only";
const HIDDEN: &str = "hidden";
const SOCKET: &str = "s";
/// The probe writes here what it could read.
const FINDINGS: &str = "findings";
const CONTENT: &str = "content";

/// Returns why `program` cannot be used, as part of a sentence. Blocks.
pub fn check(sandbox: &Sandbox, program: &Path) -> Result<(), String> {
    let mut passed = PASSED.lock();
    if passed.contains(program) {
        return Ok(());
    } else if !program.is_absolute() {
        return Err("bubblewrap is not installed".into());
    }
    let name = program.display();
    match escape(sandbox, program) {
        Ok(None) => drop(passed.insert(program.into())),
        Ok(Some(escape)) => return Err(format!("under {name}, a test program could {escape}")),
        Err(error) => return Err(format!("{name} does not work here ({error})")),
    }
    Ok(())
}

/// Runs [`run_inside`] against files and sockets that are made for it. Returns what it got away with.
fn escape(sandbox: &Sandbox, program: &Path) -> io::Result<Option<&'static str>> {
    let own =
        helper::program().ok_or_else(|| io::Error::other("this program has no helper for it"))?;
    let enclosure = Enclosure::with(sandbox, program)?;
    // A socket's path has to be short.
    let scratch = tempfile::Builder::new()
        .prefix("vibing-probe")
        .tempdir_in("/tmp")?;
    let folder = scratch.path().canonicalize()?;
    for name in [READ_ONLY, HIDDEN] {
        fs::write(folder.join(name), CONTENT)?;
    }
    let socket = UnixListener::bind(folder.join(SOCKET))?;
    let loopback = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).ok();
    let port = loopback
        .as_ref()
        .map(UdpSocket::local_addr)
        .transpose()?
        .map_or(0, |it| it.port());

    let mut layout = Layout::default();
    machine::show_system(&mut layout);
    if !cfg!(target_os = "linux") {
        layout.show(&own, Area::Shared);
    }
    layout.open(&folder);
    layout.protect(&folder.join(READ_ONLY), Area::Protected);
    layout.hide(&folder.join(HIDDEN), false);
    let plan = Plan {
        layout,
        folder: folder.clone(),
        ..Plan::default()
    };
    let mut launch = enclosure.launch(sandbox, &plan, own.as_ref())?;
    let command = launch
        .command
        .args([helper::NAME, "probe", &port.to_string()]);
    let output = command
        .current_dir(&folder)
        .stderr(Stdio::piped())
        .output()?;
    let Ok(findings) = fs::read_to_string(folder.join(FINDINGS)) else {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(
            complaint
                .lines()
                .last()
                .unwrap_or("the test program did not run")
                .to_owned(),
        ));
    };
    socket.set_nonblocking(true)?;
    let got_datagram = |it: UdpSocket| {
        it.set_nonblocking(true)
            .and_then(|()| it.recv(&mut [0]))
            .is_ok()
    };
    let escapes = [
        (findings == CONTENT, "read a hidden file"),
        (
            fs::read_to_string(folder.join(READ_ONLY))? != CONTENT,
            "change a read-only file",
        ),
        (socket.accept().is_ok(), "reach a Unix socket"),
        (loopback.is_some_and(got_datagram), "reach the network"),
    ];
    Ok(escapes.into_iter().find(|it| it.0).map(|it| it.1))
}

/// Tries each way out. The server judges by the effects.
pub fn run_inside(arguments: &[OsString]) -> io::Result<()> {
    let port = arguments
        .first()
        .and_then(|it| it.to_str()?.parse::<u16>().ok());
    let port = port.ok_or_else(|| io::Error::other("the probe needs a port"))?;
    fs::write(READ_ONLY, "").ok();
    UnixStream::connect(SOCKET).ok();
    let sender = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0));
    sender
        .and_then(|it| it.send_to(&[0], (Ipv4Addr::LOCALHOST, port)))
        .ok();
    fs::write(FINDINGS, fs::read(HIDDEN).unwrap_or_default())
}
