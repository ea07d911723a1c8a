//! Which addresses are public. The ranges are those of IANA's special-purpose registries.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Public,
    /// Open to a run that holds its origin as `intranet`.
    Private,
    /// Cloud metadata services, and what cannot be one ordinary server.
    Forbidden,
}

const FORBIDDEN: &str = "0.0.0.0/8 169.254.0.0/16 224.0.0.0/3 100.100.100.200/32 168.63.129.16/32 192.0.0.0/24 \
    ::/128 fe80::/10 ff00::/8 fd00:ec2::/32 fd20:ce::254/128 fd00:c1::a9fe:a9fe/128 fd00:42::42/128 \
    fd00:a9fe:a9fe::1/128 64:ff9b:1::/48 2001::/32";
const PRIVATE: &str = "10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 172.16.0.0/12 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 \
    198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 ::1/128 2001::/23 2001:db8::/32 3fff::/20";
const PUBLIC: &str = "0.0.0.0/0 2000::/3";
/// IPv6 ranges whose last 32 bits are an IPv4 address: mapped, translated, compatible and NAT64.
const ENDS_IN_IPV4: &str = "::ffff:0:0/96 ::ffff:0:0:0/96 ::/96 64:ff9b::/96";

static RANGES: LazyLock<[Vec<IpNet>; 4]> = LazyLock::new(|| {
    [FORBIDDEN, PRIVATE, PUBLIC, ENDS_IN_IPV4]
        .map(|ranges| ranges.split(' ').map(|range| range.parse().expect("the ranges are valid")).collect())
});

pub(super) fn classify(address: IpAddr) -> Class {
    let [forbidden, private, public, ends_in_ipv4] =
        RANGES.each_ref().map(|ranges| ranges.iter().any(|range| range.contains(&address)));
    let inner = |octets: [u8; 16], at: usize| {
        classify(Ipv4Addr::new(octets[at], octets[at + 1], octets[at + 2], octets[at + 3]).into())
    };
    match address {
        _ if forbidden => Class::Forbidden,
        _ if private => Class::Private,
        IpAddr::V6(outer) if ends_in_ipv4 => inner(outer.octets(), 12),
        // 6to4
        IpAddr::V6(outer) if outer.segments()[0] == 0x2002 => inner(outer.octets(), 2),
        _ if public => Class::Public,
        _ => Class::Private,
    }
}

pub(super) fn is_metadata_name(name: &str) -> bool {
    matches!(
        name,
        "metadata.google.internal" | "metadata.goog" | "metadata.tencentyun.com" | "instance-data.ec2.internal"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_the_same_class_in_every_wrapping() {
        for (class, addresses) in [
            (Class::Public, "8.8.8.8 172.32.0.1 100.128.0.1 223.255.255.255"),
            (Class::Private, "127.0.0.1 10.1.2.3 172.31.255.255 192.168.0.1 100.64.0.1 198.19.0.1"),
            (
                Class::Forbidden,
                "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 0.1.2.3 224.0.0.1 255.255.255.255",
            ),
        ] {
            for address in addresses.split(' ') {
                let [a, b, c, d] = address.parse::<Ipv4Addr>().unwrap().octets();
                let hex = format!("{a:x}{b:02x}:{c:x}{d:02x}");
                for form in [
                    address.to_owned(),
                    format!("::ffff:{hex}"),
                    format!("::{hex}"),
                    format!("64:ff9b::{hex}"),
                    format!("2002:{hex}::1"),
                ] {
                    assert_eq!(classify(form.parse().unwrap()), class, "{form}");
                }
            }
        }
    }

    #[test]
    fn only_global_unicast_ipv6_is_public() {
        for (class, addresses) in [
            (Class::Public, "2606:4700::1111"),
            (Class::Private, "::1 fd12::1 fec0::1 2001:db8::1 100::1"),
            (Class::Forbidden, ":: fe80::1 ff02::1 fd00:ec2::254 2001:0:1::1"),
        ] {
            addresses.split(' ').for_each(|address| assert_eq!(classify(address.parse().unwrap()), class, "{address}"));
        }
    }
}
