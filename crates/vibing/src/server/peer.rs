//! Who is at the other end of a connection.

use rustix::process::{Pid, getpid, getsid};

/// Whether the process was started, directly or not, by one of the server's commands.
pub fn is_descendant(pid: i32) -> bool {
    let own = getpid();
    let in_our_session = Pid::from_raw(pid).is_some_and(|pid| getsid(Some(pid)) == Ok(own));
    in_our_session
        || std::iter::successors(parent(pid), |&it| parent(it)).any(|it| it == own.as_raw_pid())
}

/// Only Linux has this file.
fn parent(pid: i32) -> Option<i32> {
    let status = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
}
