//! A small HTTP/1.1 server on loopback, with or without TLS, that remembers what it was asked.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    /// As lines, with the names in lower case.
    pub headers: String,
    pub body: Vec<u8>,
}

pub struct WebServer {
    pub port: u16,
    scheme: &'static str,
    requests: Arc<Mutex<Vec<Request>>>,
    connections: Arc<AtomicUsize>,
}

/// `head` is the status, and any header lines after it.
pub fn response(head: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = head.replace('\n', "\r\n");
    [format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n", body.as_ref().len()).as_bytes(), body.as_ref()].concat()
}

pub fn html(body: &str) -> Vec<u8> {
    response("200 OK\ncontent-type: text/html; charset=utf-8", body)
}

/// Says back all that it was sent.
pub fn echo(request: &Request) -> Vec<u8> {
    let Request { method, path, headers, body } = request;
    response("200 OK", [format!("{method} {path}\n{headers}\n").as_bytes(), body].concat())
}

impl WebServer {
    pub fn start(answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::listen(None, answer)
    }

    /// With a certificate that expires as that year begins. Also returns its authority, as PEM.
    pub fn start_tls(year: i32, answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> (Self, String) {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, format!("Test authority {year}"));
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let (mut site, key) = (CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(), KeyPair::generate().unwrap());
        site.not_after = date_time_ymd(year, 1, 1);
        let chain = vec![site.signed_by(&key, &authority).unwrap().der().clone()];
        (Self::listen(Some(tls_config(chain, &key)), answer), authority.pem())
    }

    /// With a certificate for `name` that is its own authority, as `openssl req -x509` makes them.
    pub fn start_self_signed(name: &str, year: i32) -> (Self, String) {
        let (mut site, key) = (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
        (site.is_ca, site.not_after) = (IsCa::Ca(BasicConstraints::Unconstrained), date_time_ymd(year, 1, 1));
        let certificate = site.self_signed(&key).unwrap();
        (Self::listen(Some(tls_config(vec![certificate.der().clone()], &key)), echo), certificate.pem())
    }

    fn listen(tls: Option<Arc<ServerConfig>>, answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, scheme) = (listener.local_addr().unwrap().port(), if tls.is_some() { "https" } else { "http" });
        let server = Self { port, scheme, requests: Arc::default(), connections: Arc::default() };
        let (requests, connections) = (server.requests.clone(), server.connections.clone());
        let answer = Arc::new(move |request: Request| {
            requests.lock().unwrap().push(request.clone());
            answer(&request)
        });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                let (answer, tls) = (answer.clone(), tls.clone());
                std::thread::spawn(move || match tls {
                    Some(config) => {
                        converse(StreamOwned::new(ServerConnection::new(config).unwrap(), stream), &*answer)
                    }
                    None => converse(stream, &*answer),
                });
            }
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://127.0.0.1:{}{path}", self.scheme, self.port)
    }

    pub fn permission(&self) -> String {
        format!("intranet:127.0.0.1:{}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn tls_config(chain: Vec<rustls::pki_types::CertificateDer<'static>>, key: &KeyPair) -> Arc<ServerConfig> {
    let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(builder.with_single_cert(chain, key.serialize_der().try_into().unwrap()).unwrap())
}

/// An empty answer closes the connection.
fn converse(stream: impl Read + Write, answer: &dyn Fn(Request) -> Vec<u8>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let head: Vec<String> =
            (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut first = head.first()?.split(' ').map(String::from);
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        stream.read_exact(&mut body).ok()?;
        let reply = answer(Request { method: first.next()?, path: first.next()?, headers: head[1..].join("\n"), body });
        stream.get_mut().write_all(Some(&reply).filter(|reply| !reply.is_empty())?).ok()?;
        stream.get_mut().flush().ok()?;
    }
}
