//! Address rules, with an injected resolver. Whatever is connected to is a listener of these tests.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use skillbox_model::HttpRequest;

use super::*;
use crate::guard::tests::{holds, refusal};
use crate::{Reach, Vault};

fn zone(url: &str, held: &[&str]) -> Result<Zone, Fault> {
    zone_for(&parse_url(url)?, &holds(held).permissions)
}

fn resolving_to(address: &'static str, settings: &HttpSettings) -> Network {
    let resolver = move |_| -> Lookup { Box::pin(async move { Ok(vec![address.parse().unwrap()]) }) };
    Network::with_resolver(settings, Arc::new(resolver)).unwrap()
}

fn get(url: String) -> Fetch {
    HttpRequest { method: "GET".to_owned(), url, ..HttpRequest::default() }.into()
}

/// Answers every request with `head`, on connections that stay open. Returns its port.
fn serve(head: impl Fn(u16) -> String) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let head = head(port);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let head = head.clone();
            std::thread::spawn(move || {
                for _ in BufReader::new(&stream).lines().map_while(Result::ok).filter(String::is_empty) {
                    write!(&stream, "HTTP/1.1 {head}\r\ncontent-length: 0\r\n\r\n").unwrap();
                }
            });
        }
    });
    port
}

#[test]
fn an_address_in_a_url_is_judged_in_any_spelling() {
    for host in ["127.0.0.1", "2130706433", "0x7f.1", "0177.0.0.1", "127.1", "127.0.0.1.", "①②⑦.0.0.1"] {
        assert_eq!(refusal(zone(&format!("http://{host}/"), &["http:*"])), "intranet:127.0.0.1:80", "{host}");
    }
    for host in ["[::1]", "[::ffff:7f00:1]", "LOCALHOST.", "a.localhost"] {
        assert!(refusal(zone(&format!("http://{host}/"), &["http:*"])).starts_with("intranet:"), "{host}");
    }
}

#[test]
fn no_permission_opens_a_metadata_service() {
    for host in [
        "169.254.169.254",
        "0xa9fea9fe",
        "[::ffff:a9fe:a9fe]",
        "[fd00:ec2::254]",
        "metadata.google.internal.",
        "0.0.0.0",
    ] {
        assert_eq!(
            refusal(zone(&format!("http://{host}/"), &["http:*", &format!("intranet:{host}")])),
            "denied",
            "{host}"
        );
    }
    let found = |addresses: &[&str], zone| {
        within(zone, addresses.iter().map(|text| text.parse().unwrap()).collect()).map(|left| left.len()).ok()
    };
    assert_eq!(found(&["169.254.169.254"], Zone::Intranet), None);
    assert_eq!(found(&["169.254.169.254", "10.0.0.1"], Zone::Intranet), Some(1));
    assert_eq!(found(&["8.8.8.8", "10.0.0.1", "::1"], Zone::Public), Some(1));
}

#[test]
fn a_name_needs_its_own_permission_and_a_url_must_be_plain() {
    assert_eq!(zone("https://API.example.com.:8443/", &["http:api.example.com"]), Ok(Zone::Public));
    assert_eq!(refusal(zone("https://other.example.com/", &["http:api.example.com"])), "http:other.example.com");
    for url in ["file:///etc/passwd", "https://api.example.com@other.example/", "example.com", "http://*.example.com/"]
    {
        assert_eq!(refusal(zone(url, &["http:*"])), "invalid_input", "{url}");
    }
}

#[tokio::test]
async fn a_public_name_that_leads_inside_is_refused_even_beside_an_open_connection_to_it() {
    let port = serve(|_| "200 OK".to_owned());
    let (network, vault) = (resolving_to("127.0.0.1", &HttpSettings::default()), Vault::default());
    let (url, inside) =
        (format!("http://rebound.example:{port}/path?query"), format!("intranet:rebound.example:{port}"));

    let guard = holds(&[&inside]);
    assert_eq!(network.fetch(&guard, &vault, get(url.clone())).await.unwrap().response.status, 200);
    assert_eq!(*guard.audited.lock(), [(Reach::Looks, format!("GET http://rebound.example:{port}"))]);
    assert_eq!(refusal(network.fetch(&holds(&["http:*"]), &vault, get(url)).await), inside);
}

#[tokio::test]
async fn each_redirect_is_checked_by_name_and_by_address() {
    let port = serve(|port| format!("302 Found\r\nlocation: http://next.example:{port}/"));
    let (network, vault) = (resolving_to("127.0.0.1", &HttpSettings::default()), Vault::default());
    let (first, next) = (format!("intranet:first.example:{port}"), format!("intranet:next.example:{port}"));
    for (also, expected) in [("history", "http:next.example"), ("http:next.example", &next), (&next, "unreachable")] {
        let result = network.fetch(&holds(&[&first, also]), &vault, get(format!("http://first.example:{port}/"))).await;
        assert_eq!(refusal(result), expected);
    }
}

#[tokio::test]
async fn a_configured_proxy_gets_public_requests_and_no_private_one() {
    let port = serve(|_| "203 From the proxy".to_owned());
    let settings = HttpSettings { proxy: format!("http://127.0.0.1:{port}").parse().ok(), ..HttpSettings::default() };
    let through = async |address| {
        resolving_to(address, &settings)
            .fetch(&holds(&["http:*"]), &Vault::default(), get("http://site.example/".to_owned()))
            .await
    };
    assert_eq!(refusal(through("127.0.0.1").await), "intranet:site.example:80");

    // With no address at all, nothing but the proxy could be connected to.
    let nowhere =
        Network::with_resolver(&settings, Arc::new(|_| -> Lookup { Box::pin(async { Ok(Vec::new()) }) })).unwrap();
    let fetched = nowhere.fetch(&holds(&["http:*"]), &Vault::default(), get("http://site.example/".to_owned())).await;
    assert_eq!(fetched.unwrap().response.status, 203);

    let service = |url: String| reqwest::Request::new(reqwest::Method::GET, url.parse().unwrap());
    assert_eq!(nowhere.send_to_service(service("http://site.example/".to_owned())).await.unwrap().status(), 203);
    let private = format!("http://site.example:{}/", serve(|_| "200 OK".to_owned()));
    assert_eq!(resolving_to("127.0.0.1", &settings).send_to_service(service(private)).await.unwrap().status(), 200);
}
