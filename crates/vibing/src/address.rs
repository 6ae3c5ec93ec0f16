//! Where the server listens, and how a client reaches or starts it.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use vibing_agent::places::{self, Places};
use vibing_core::digest::Digest;
use vibing_protocol::VERSION;

/// The server writes this once it has accepted a connection. It may end before that.
pub const READY: &[u8] = b"\n";

/// In bytes. The limit is 104 on macOS and 108 on Linux.
const LONGEST_SOCKET_PATH: usize = 100;
const START_TIMEOUT: Duration = Duration::from_secs(8);

/// All that the server gets of the environment of the client that starts it.
const SERVER_VARIABLES: [&str; 6] = [
    "HOME",
    "XDG_STATE_HOME",
    "XDG_CONFIG_HOME",
    "TMPDIR",
    "SSL_CERT_DIR",
    "VIBING_LOG",
];

pub struct Address {
    pub socket: PathBuf,
    /// The start of the socket's name, which all versions share.
    prefix: String,
}

impl Address {
    /// Clients share a server only if they see the same files: a state folder can be shared between
    /// machines, and with containers.
    pub fn new() -> Self {
        let Places { home, state, .. } = Places::of_process();
        let (host, mounts) = (
            rustix::system::uname(),
            fs::read_link("/proc/self/ns/mnt").ok(),
        );
        let digest = Digest::of(format!("{:?}", (home, &state, host.nodename(), mounts)));
        let prefix = format!("{}-", &digest.as_str()[..12]);
        let name = format!("{prefix}{VERSION}.sock");
        let in_state = state.join("run").join(&name);
        let socket = match in_state.as_os_str().len() <= LONGEST_SOCKET_PATH
            && vibing_tools::private::create_folder(&state.join("run")).is_ok()
        {
            true => in_state,
            false => Path::new(&format!("/tmp/vibing-{}", user())).join(name),
        };
        Self { socket, prefix }
    }

    fn folder(&self) -> &Path {
        self.socket.parent().expect("the socket is in a folder")
    }

    /// Creates the socket's folder, and makes sure that only this user can use it.
    pub fn prepare_folder(&self) -> io::Result<()> {
        let folder = self.folder();
        vibing_tools::private::create_folder(folder)?;
        let metadata = fs::symlink_metadata(folder)?;
        if metadata.uid() != user() || metadata.mode() & 0o022 != 0 {
            return Err(io::Error::other(format!(
                "other users can write to {}",
                folder.display()
            )));
        }
        Ok(())
    }

    /// Only the holder of this lock may bind the socket. Returns `None` if another server holds it.
    pub fn lock(&self) -> io::Result<Option<File>> {
        self.prepare_folder()?;
        let path = self.socket.with_extension("lock");
        let file = places::open_log(&path)?;
        match file.try_lock() {
            // A server removes the file when it ends, so the lock may be on a removed one.
            Ok(()) => Ok(Some(file).filter(is_linked)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Removes the socket and the lock. Only the lock's holder may do this.
    pub fn remove(&self) {
        fs::remove_file(&self.socket).ok();
        fs::remove_file(self.socket.with_extension("lock")).ok();
    }

    /// The sockets of all versions, each with the numbers in its version.
    pub fn all_versions(&self) -> Vec<(Vec<u64>, PathBuf)> {
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let sockets = entries.filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let version = name.strip_prefix(&self.prefix)?.strip_suffix(".sock")?;
            Some((version_numbers(version), entry.path()))
        });
        sockets.collect()
    }

    /// Returns `None` if no server listens at `socket`, which is one of this address's versions.
    pub fn connect_to(&self, socket: &Path) -> io::Result<Option<UnixStream>> {
        self.prepare_folder()?;
        let connected = UnixStream::connect(socket).and_then(|mut stream| {
            stream.set_read_timeout(Some(START_TIMEOUT))?;
            stream.read_exact(&mut [0; READY.len()])?;
            stream.set_read_timeout(None)?;
            Ok(stream)
        });
        connected.map(Some).or_else(|error| match error.kind() {
            ErrorKind::NotFound
            | ErrorKind::ConnectionRefused
            | ErrorKind::ConnectionReset
            | ErrorKind::UnexpectedEof => Ok(None),
            ErrorKind::WouldBlock => Err(io::Error::other("the server does not answer")),
            _ => Err(error),
        })
    }

    pub fn connect_or_start(&self) -> io::Result<UnixStream> {
        let (began, mut pause) = (Instant::now(), Duration::ZERO);
        while began.elapsed() < START_TIMEOUT {
            if let Some(stream) = self.connect_to(&self.socket)? {
                return Ok(stream);
            }
            // After the first try, another server is starting or ending.
            std::thread::sleep(pause);
            pause = pause * 2 + Duration::from_millis(2);
            start_server()?;
        }
        Err(io::Error::other("the server did not start"))
    }
}

/// Whether an open file still has a name.
pub fn is_linked(file: &File) -> bool {
    file.metadata().is_ok_and(|it| it.nlink() > 0)
}

pub fn version_numbers(version: &str) -> Vec<u64> {
    version.split(['.', '+']).flat_map(str::parse).collect()
}

pub fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Returns once the server listens or has ended. Either closes its stderr.
fn start_server() -> io::Result<()> {
    let variables = SERVER_VARIABLES
        .iter()
        .filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut server = Command::new(std::env::current_exe()?)
        .args(["serve", "--on-demand"])
        .env_clear()
        .envs(variables)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let problem = io::read_to_string(server.stderr.take().expect("it is piped"))?;
    match problem.trim().trim_start_matches("vibing: ") {
        "" => Ok(()),
        problem => Err(io::Error::other(format!(
            "the server did not start: {problem}"
        ))),
    }
}
