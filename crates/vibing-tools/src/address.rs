//! Which addresses belong to this machine or a private network.

use std::net::{IpAddr, Ipv4Addr};

use url::{Host, Url};

/// Whether the host is private on its face, with no lookup.
pub fn names_private_host(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => is_private(address.into()),
        Some(Host::Ipv6(address)) => is_private(address.into()),
        Some(Host::Domain(name)) => {
            let name = name.trim_end_matches('.');
            // A name without a dot is completed by the local network.
            name.rsplit_once('.')
                .is_none_or(|(_, last)| ["localhost", "local", "internal"].contains(&last))
        }
        None => true,
    }
}

/// As [`names_private_host`], for a host as a URL writes it.
pub fn is_private_host(host: &str) -> bool {
    Url::parse(&format!("http://{host}")).is_ok_and(|url| names_private_host(&url))
}

pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            address.is_loopback()
                || address.is_private()
                || address.is_link_local()
                // This network, carrier NAT, protocol assignments, benchmarking, multicast and above.
                || matches!(address.octets(), [0, ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] | [224..=255, ..])
        }
        IpAddr::V6(address) => {
            let embedded = |high: u16, low: u16| {
                is_private(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            };
            match address.segments() {
                // NAT64 and 6to4 lead to an IPv4 address.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    embedded(high, low)
                }
                [first, ..] => !(0x2000..0x4000).contains(&first),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_private_host_is_private() {
        let judge =
            |host: &str| names_private_host(&Url::parse(&format!("http://{host}/")).unwrap());
        let private = "localhost LOCALHOST. a.localhost wiki db.internal 127.1 2130706433 0x7f.1 0.0.0.0 \
            10.1.2.3 172.16.0.1 192.168.0.1 169.254.0.9 100.64.0.1 [::1] [::] [fd00::1] [fe80::1] \
            [::ffff:10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::]";
        for host in private.split(' ') {
            assert!(judge(host), "{host}");
        }
        for host in ["example.com", "203.0.113.7", "172.32.0.1", "[2001:db8::1]"] {
            assert!(!judge(host), "{host}");
        }
    }
}
