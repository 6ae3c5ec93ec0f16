//! A layout as a profile for `sandbox-exec`, on macOS.
//!
//! There are no mounts there, so a file that Linux would replace with a copy is hidden, and commands
//! find the sandbox's own folders through variables. There is no private loopback either.

use std::fmt::Write;
use std::path::Path;

use super::{Layout, View};

/// What any program needs. LaunchServices, launchd, the keychain and the pasteboard are left out,
/// since each leads outside. The last rule that matches decides.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow file-read-metadata)
(allow file-read* (literal "/") (subpath "/dev"))
(allow file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/dtracehelper") (subpath "/dev/fd"))
(allow ipc-posix-sem ipc-posix-shm)
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.system.notification_center"))
"#;

const NETWORK: &str = r#"(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.networkd")
  (global-name "com.apple.trustd.agent"))
"#;

pub fn profile(layout: &Layout) -> String {
    let mut profile = BASE.to_owned();
    if layout.has_network {
        profile += NETWORK;
    }
    let mut add = |rule: &str, filter: &str, path: &Path| {
        let path = path
            .to_string_lossy()
            .replace('\\', r"\\")
            .replace('"', "\\\"");
        writeln!(profile, "({rule} ({filter} \"{path}\"))").ok();
    };
    for (path, view) in layout.entries() {
        match view {
            View::Read(_) => {
                add("allow file-read*", "subpath", path);
                add("deny file-write*", "subpath", path);
            }
            View::Write => {
                add("allow file-read* file-write*", "subpath", path);
                // Renaming one of these would free what is protected inside it.
                for folder in layout.folders_above_entries(path).chain([path]) {
                    add("deny file-write-unlink", "literal", folder);
                }
            }
            View::Hidden { .. } | View::Copy(_) => {
                add("deny file-read-data file-write*", "subpath", path);
            }
            View::Own(_) | View::Link(_) => {}
        }
    }
    // These lie in the state folder, which is hidden above.
    for (_, view) in layout.entries() {
        if let View::Own(own) = view {
            add("allow file-read* file-write*", "subpath", own);
        }
    }
    profile
}
