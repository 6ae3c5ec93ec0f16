//! What mounts cannot keep from a command on Linux: sockets, and a few system calls.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::path::Path;

use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

/// io_uring makes system calls that seccomp does not see, and the keyrings hold the user's secrets.
const REFUSED: [i64; 4] = [
    libc::SYS_io_uring_setup,
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
];

/// On x86-64, each system call has a second number with this bit set.
const X32: i64 = 0x4000_0000;

/// Restricts this process and its children for good. A socket in the work tree can be reached even
/// through a read-only mount. Landlock tells such a socket from the command's own, from Linux 7.1 on.
/// Before that, a command gets no Unix sockets but connected pairs.
pub fn apply(shared: Option<&Path>) -> io::Result<()> {
    let allows_unix_sockets = scope_sockets(shared).is_ok();
    filter_calls(allows_unix_sockets).map_err(io::Error::other)
}

fn scope_sockets(shared: Option<&Path>) -> Outcome {
    // Landlock forbids moving files between folders unless it is told otherwise.
    let mut rules = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?
        .scope(Scope::AbstractUnixSocket)?
        .create()?
        .add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::Refer))?;
    if let Some(folder) = shared {
        rules = rules.add_rule(PathBeneath::new(
            PathFd::new(folder)?,
            AccessFs::ResolveUnix,
        ))?;
    }
    rules.restrict_self()?;
    Ok(())
}

fn filter_calls(allows_unix_sockets: bool) -> Outcome {
    let rule = |index, operator, value: i32| -> Outcome<SeccompRule> {
        let condition =
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value as u64)?;
        Ok(SeccompRule::new(vec![condition])?)
    };
    let mut rules = BTreeMap::from(REFUSED.map(|call| (call, Vec::new())));
    // This family reaches the host of a virtual machine, from any network namespace.
    let mut families = vec![rule(0, SeccompCmpOp::Eq, libc::AF_VSOCK)?];
    if !allows_unix_sockets {
        families.push(rule(0, SeccompCmpOp::Eq, libc::AF_UNIX)?);
        // A datagram socket can send to any address, also one of a pair. A raw one is the same.
        let has_type = |kind| rule(1, SeccompCmpOp::MaskedEq(0xF), kind);
        rules.insert(
            libc::SYS_socketpair,
            vec![has_type(libc::SOCK_DGRAM)?, has_type(libc::SOCK_RAW)?],
        );
    }
    rules.insert(libc::SYS_socket, families);
    if cfg!(target_arch = "x86_64") {
        rules.extend(
            rules
                .clone()
                .into_iter()
                .map(|(call, rules)| (call | X32, rules)),
        );
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        refusal,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
