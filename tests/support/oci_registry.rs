//! A real OCI registry on loopback, with each kind of login.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use rcgen::{CertificateParams, KeyPair, PKCS_RSA_SHA256, SigningKey};
use serde_json::{Value, json};

use super::web_server::{WebServer, response};
use super::{Home, program, wait_until};

const LOGIN: &str = "someone:a password";
const HTPASSWD: &str = "someone:$2b$04$bxQKKVUrYptJnYxCR.OVqeMjb3DN.3plrjfkpJbkds8S9KccXOXNC";

#[derive(Clone, Copy)]
pub enum Login {
    None,
    Password,
    /// Anyone gets a token to pull, and only the login one to push.
    Token,
}

pub struct OciRegistry {
    process: Child,
    dir: tempfile::TempDir,
    host: String,
}

impl OciRegistry {
    pub fn start(login: Login) -> Option<Self> {
        let (program, dir) = (program("docker-registry")?, tempfile::tempdir().unwrap());
        let file = |name: &str, text: String| {
            std::fs::write(dir.path().join(name), text).unwrap();
            dir.path().join(name)
        };
        let host = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut config =
            json!({"version": 0.1, "http": {"addr": host}, "storage": {"filesystem": {"rootdirectory": dir.path()}}});
        match login {
            Login::None => {}
            Login::Password => {
                config["auth"] = json!({"htpasswd": {"realm": "test", "path": file("users", HTPASSWD.into())}});
            }
            Login::Token => {
                let (realm, certificate) = token_service();
                let bundle = file("issuer.pem", certificate);
                config["auth"] =
                    json!({"token": {"realm": realm, "service": "test", "issuer": "test", "rootcertbundle": bundle}});
            }
        }
        let mut command = Command::new(program);
        command.arg("serve").arg(file("config.yml", config.to_string())).stdout(Stdio::null()).stderr(Stdio::null());
        let registry = Self { process: command.spawn().unwrap(), dir, host };
        wait_until("the registry listens", || TcpStream::connect(&registry.host).is_ok());
        Some(registry)
    }

    pub fn reference(&self, rest: &str) -> String {
        format!("oci://{}/{rest}", self.host)
    }

    /// Stores the login as `docker login` does.
    pub fn log_in(&self, home: &Home) {
        home.file(
            "docker/config.json",
            json!({"auths": {&self.host: {"auth": BASE64_STANDARD.encode(LOGIN)}}}).to_string(),
        );
    }

    /// Where it keeps the blob with this digest.
    pub fn blob(&self, hex: &str) -> PathBuf {
        self.dir.path().join(format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }
}

impl Drop for OciRegistry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Returns its address, and the certificate of its tokens.
fn token_service() -> (String, String) {
    let key = KeyPair::generate_for(&PKCS_RSA_SHA256).unwrap();
    let certificate = CertificateParams::default().self_signed(&key).unwrap();
    let head = json!({"typ": "JWT", "alg": "RS256", "x5c": [BASE64_STANDARD.encode(certificate.der())]});
    let server = WebServer::start(move |request| {
        let scope = request.path.split("scope=repository%3A").nth(1).unwrap().replace("%2F", "/");
        let may_push = scope.ends_with("push") && request.headers.contains(&BASE64_STANDARD.encode(LOGIN));
        let access = json!({"type": "repository", "name": scope.split("%3A").next(), "actions": (["pull", "push"][..=usize::from(may_push)])});
        let claims = json!({"iss": "test", "aud": "test", "exp": 1_u64 << 32, "access": [access]});
        let signed = [&head, &claims].map(Value::to_string).map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
        let signature = BASE64_URL_SAFE_NO_PAD.encode(key.sign(signed.as_bytes()).unwrap());
        response("200 OK", json!({"token": format!("{signed}.{signature}")}).to_string())
    });
    (server.url("/token"), certificate.pem())
}
