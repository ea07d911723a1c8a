//! The example skills that reach outside, against real services.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::sshd::Sshd;
use crate::support::web_server::{WebServer, echo, html};
use crate::support::{Home, guests};

#[test]
fn check_ssl_gives_the_real_expiry_date_of_a_good_and_an_expired_certificate() {
    let ((good, first), (expired, second)) = (WebServer::start_tls(2999, echo), WebServer::start_tls(2020, echo));
    let home = Home::with(&["check_ssl"]);
    home.ok(&["grant", "check_ssl", &good.permission(), &expired.permission()]);
    home.file("home/ours.pem", first + &second);
    home.file("home/skillbox.toml", "[http]\nca_certificates = [\"ours.pem\"]");
    let check = |server: &WebServer| {
        home.ok(&["run", "check_ssl", "--input", &json!({"domain": format!("127.0.0.1:{}", server.port)}).to_string()])
    };
    let (good, expired) = (check(&good), check(&expired));
    assert!(good.contains("expires on 2999-01-01T00:00:00Z") && good.ends_with("It is trusted."), "{good}");
    assert!(expired.contains("EXPIRED on 2020-01-01T00:00:00Z. It is NOT trusted"), "{expired}");
}

#[test]
fn disk_report_covers_this_machine_and_a_host_over_ssh() {
    let Some(sshd) = Sshd::start() else { return };
    let home = Home::new();
    home.ok(&["add", &guests::path("disk_report"), "--grant"]);
    home.ok(&["grant", "disk_report", "shell:web:df -P -k"]);
    sshd.add_to(&home);
    let report = home.ok(&["run", "disk_report"]);
    let (local, remote) = report.split_once("\n\n# web\n").unwrap();
    assert!(local.starts_with("# localhost\n- ") && remote.contains("% full"), "{report}");
}

#[test]
fn page_watcher_reports_what_changed() {
    let visits = AtomicUsize::new(0);
    let shop = WebServer::start(move |_| {
        html(if visits.fetch_add(1, Ordering::SeqCst) < 2 { "<h1>Shop</h1>Sold out" } else { "<h1>Shop</h1>In stock" })
    });
    let home = Home::with(&["page_watcher"]);
    home.ok(&["grant", "page_watcher", &shop.permission()]);
    let looks = [(); 3].map(|()| home.invoke("page_watcher", &json!({"url": shop.url("/")}))["output"].clone());
    assert_eq!(looks, [&*format!("Now watching {}.", shop.url("/")), "No change.", "- Sold out\n+ In stock"]);
}
