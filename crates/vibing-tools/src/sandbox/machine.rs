//! The part of a sandbox's layout that is the same for any project.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use vibing_core::policy::Policy;
use vibing_core::sandbox::{Area, Layout, OwnFolders, View};

use super::{Enclosure, Sandbox};
use crate::private;
use crate::workspace::resolve;

const SYSTEM: &str = "/Applications /Library /System /bin /etc /gnu /home/linuxbrew /lib /lib32 /lib64 /nix \
    /opt /private/var/db/timezone /private/var/select /run/current-system /sbin /snap /sys /usr \
    /var/cache/fontconfig /var/lib/ca-certificates";

/// Only root can read these, and people do work as root in containers.
const SYSTEM_SECRETS: &str = "/Library/Keychains /etc/gshadow /etc/gshadow- /etc/letsencrypt /etc/pki/tls/private \
    /etc/shadow /etc/shadow- /etc/ssh /etc/ssl/private /etc/wireguard";

/// Adds the system, an empty home folder, the toolchains and the sandbox's own folders.
pub fn add_to(
    layout: &mut Layout,
    sandbox: &Sandbox,
    policy: &Policy,
    enclosure: &Enclosure,
) -> io::Result<OwnFolders> {
    let (site, toolchains) = (&sandbox.site, sandbox.toolchains());
    show_system(layout);
    if layout.has_network {
        show(layout, "/etc/resolv.conf".as_ref(), Area::Shared);
    }
    let project = sandbox.project_folder();
    let mut own = OwnFolders {
        temporary: enclosure.temporary(),
        cache: project.join("cache"),
    };
    private::create_folder(&own.cache)?;
    File::open(project)?.set_modified(SystemTime::now())?;
    for path in ["/tmp", "/var/tmp"] {
        layout.set(path.as_ref(), View::Own(own.temporary.clone()));
    }
    layout.set(&toolchains.cache, View::Own(own.cache.clone()));
    if site.home.parent().is_some() && site.home != Path::new("/tmp") {
        layout.set(&site.home, View::Hidden { is_folder: true });
        link(
            layout,
            sandbox
                .environment
                .get("HOME")
                .unwrap_or(site.home.as_ref())
                .as_ref(),
            &site.home,
        );
    }
    if cfg!(target_os = "linux") {
        (own.temporary, own.cache) = ("/tmp".into(), toolchains.cache.clone());
    }
    for folder in &toolchains.folders {
        if !policy.has_rule_hiding(&resolve(folder)) {
            show(layout, folder, Area::Shared);
        }
    }
    let readable = SYSTEM_SECRETS.split(' ').map(PathBuf::from);
    let readable =
        readable.filter(|_| rustix::process::geteuid().is_root() || cfg!(target_os = "macos"));
    let named = policy.hidden_outside().into_iter();
    for path in readable
        .chain(toolchains.credentials.iter().cloned())
        .chain(named)
    {
        if let Ok(real) = path.canonicalize() {
            layout.hide(&real, real.is_dir());
        }
    }
    Ok(own)
}

pub fn show_system(layout: &mut Layout) {
    for folder in SYSTEM.split(' ') {
        show(layout, folder.as_ref(), Area::Shared);
    }
}

/// Shows a path that may have links in it, under both of its names. Returns the canonical one.
pub fn show(layout: &mut Layout, path: &Path, area: Area) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    layout.show(&real, area);
    link(layout, path, &real);
    Some(real)
}

pub fn link(layout: &mut Layout, path: &Path, real: &Path) {
    if path != real && !layout.shows(path) && !path.iter().any(|it| it == "..") {
        layout.set(path, View::Link(real.into()));
    }
}
