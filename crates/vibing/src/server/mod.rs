//! The server process: its socket, and when it ends.

mod connection;
mod log;
mod peer;
mod reports;

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use vibing_agent::places::Places;
use vibing_chat::Service;
use vibing_protocol::{Call, Request, VERSION};
use vibing_tools::ledger;

use crate::address::{Address, is_linked, version_numbers};
use crate::client::Connection;
use crate::{Failure, pages};

/// How often the server checks whether it is still needed, once no client is connected.
const IDLE_CHECK: Duration = Duration::from_millis(50);
/// How often it checks that its socket file is still there.
const SOCKET_CHECK: Duration = Duration::from_secs(2);
/// How long chats get to save themselves when the server is stopped.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Server {
    service: Arc<Service>,
    stopping: CancellationToken,
    is_retiring: AtomicBool,
    /// Notified when there may be a new reason to end.
    changed: Notify,
}

pub async fn run(on_demand: bool) -> Result<(), Failure> {
    if on_demand {
        rustix::process::setsid()?;
    }
    let address = Address::new();
    let Some(socket) = Socket::bind(&address)
        .map_err(|error| format!("cannot listen at {}: {error}", address.socket.display()))?
    else {
        return match on_demand {
            true => Ok(()),
            false => Err("a server is running already; `vibing stop` ends it".into()),
        };
    };
    if on_demand {
        // The client that started us waits for this.
        rustix::stdio::dup2_stderr(File::options().write(true).open("/dev/null")?)?;
    }
    log::start();
    tokio::task::spawn_blocking(|| {
        vibing_core::secrets::warm();
        pages::release_unmodified();
        vibing_chat::prune(&Places::of_process().state);
    });
    tokio::task::spawn(retire_older_versions());
    let server = Arc::new(Server::default());
    let socket = server.listen(&address, socket, on_demand).await?;
    drop(socket.listener);
    server.service.stop();
    let saved = async {
        while !server.service.is_idle() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(STOP_TIMEOUT, saved).await.ok();
    if is_linked(&socket.lock) {
        address.remove();
    }
    ledger::remove_snapshots();
    Ok(())
}

struct Socket {
    listener: UnixListener,
    lock: File,
}

impl Socket {
    /// Returns `None` if another server has the address.
    fn bind(address: &Address) -> io::Result<Option<Self>> {
        let bind = |mut lock: File| {
            // The process id is only for people and tools. A full disk must not stop the server.
            lock.set_len(0)
                .and_then(|()| writeln!(lock, "{}", std::process::id()))
                .ok();
            Ok(Self {
                listener: Self::listen(address)?,
                lock,
            })
        };
        address.lock()?.map(bind).transpose()
    }

    fn listen(address: &Address) -> io::Result<UnixListener> {
        // A server that was killed leaves its socket behind.
        fs::remove_file(&address.socket).ok();
        let listener = UnixListener::bind(&address.socket)?;
        fs::set_permissions(&address.socket, Permissions::from_mode(0o600))?;
        Ok(listener)
    }

    /// Binds again if the socket file was cleaned away. Returns whether clients can reach us.
    fn restore(&mut self, address: &Address) -> bool {
        let has_lock = is_linked(&self.lock);
        if has_lock && address.socket.exists() {
            true
        } else if has_lock {
            Self::listen(address).map(|it| self.listener = it).is_ok()
        } else {
            Places::of_process().state.exists()
                && Self::bind(address)
                    .ok()
                    .flatten()
                    .map(|it| *self = it)
                    .is_some()
        }
    }
}

impl Server {
    /// Accepts clients until it is time to end.
    async fn listen(
        self: &Arc<Self>,
        address: &Address,
        mut socket: Socket,
        on_demand: bool,
    ) -> io::Result<Socket> {
        // While this is handled, a write past `ulimit -f` is an error and not the server's end.
        let _too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
        let (mut terminate, mut interrupt) = (
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        );
        loop {
            let is_retiring = self.is_retiring.load(Relaxed);
            let may_end = is_retiring || on_demand && !self.service.has_clients();
            tokio::select! {
                accepted = socket.listener.accept() => match accepted {
                    Ok((stream, _)) => connection::start(self, stream),
                    Err(error) => {
                        tracing::warn!(%error, "a connection was refused");
                        // Being out of descriptors would repeat at once.
                        sleep(IDLE_CHECK).await;
                    }
                },
                () = self.changed.notified() => {}
                () = sleep(if may_end { IDLE_CHECK } else { SOCKET_CHECK }) => {
                    let is_unreachable = !socket.restore(address) && !self.service.has_clients();
                    if may_end && self.service.is_idle() || (is_retiring || is_unreachable) && !self.service.has_work_to_finish().await {
                        break;
                    }
                }
                () = self.stopping.cancelled() => break,
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
            }
        }
        Ok(socket)
    }
}

async fn retire_older_versions() -> Result<(), Failure> {
    let address = Address::new();
    for (version, socket) in address.all_versions() {
        if version < version_numbers(VERSION)
            && let Some(stream) = tokio::task::block_in_place(|| address.connect_to(&socket))?
        {
            Connection::new(stream)?
                .call(&Call::new(0, &Request::Retire {}), drop)
                .await?;
        }
    }
    Ok(())
}
