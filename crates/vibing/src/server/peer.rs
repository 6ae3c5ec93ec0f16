//! Who is at the other end of a connection.

use rustix::process::getpid;

/// Whether the process was started, directly or not, by one of the server's commands.
pub fn is_descendant(pid: i32) -> bool {
    let own = getpid().as_raw_pid();
    session(pid) == Some(own)
        || std::iter::successors(parent(pid), |&it| parent(it)).any(|it| it == own)
}

/// In a container the session can be 0, which `getsid` must not be asked for.
#[cfg(target_os = "linux")]
fn session(pid: i32) -> Option<i32> {
    status_field(pid, 3)
}

#[cfg(not(target_os = "linux"))]
fn session(pid: i32) -> Option<i32> {
    let pid = rustix::process::Pid::from_raw(pid)?;
    Some(rustix::process::getsid(Some(pid)).ok()?.as_raw_pid())
}

fn parent(pid: i32) -> Option<i32> {
    status_field(pid, 1)
}

/// Counts from the field after the program's name. Only Linux has this file.
fn status_field(pid: i32, index: usize) -> Option<i32> {
    let status = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let (_, fields) = status.rsplit_once(") ")?;
    fields.split(' ').nth(index)?.parse().ok()
}
