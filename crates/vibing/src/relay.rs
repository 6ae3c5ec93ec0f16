//! `vibing daemon`: copies bytes between the plugin's stdio and the server's socket.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;

use crate::address::Address;
use crate::{Failure, pages};

const BUFFER_BYTES: usize = 64 << 10;

pub fn run() -> Result<(), Failure> {
    let from_server = Address::new().connect_or_start()?;
    let to_server = from_server.try_clone()?;
    let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let requests = std::thread::spawn(move || {
        copy(io::stdin(), &to_server).ok();
        to_server.shutdown(Shutdown::Write).ok();
    });
    pages::release_unmodified();
    if copy(from_server, stdout).is_err_and(|it| it.kind() == ErrorKind::BrokenPipe) {
        // Neovim has gone. What it wrote last may hold a draft.
        requests.join().ok();
    }
    Ok(())
}

/// `io::copy` would use splice(2), which holds the pipe's lock while it waits for the socket. That
/// blocks Neovim's next read, and with it the editor.
fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => to.write_all(&buffer[..count])?,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
