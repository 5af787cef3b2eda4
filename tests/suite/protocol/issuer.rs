//! An OpenID Connect issuer on loopback, which signs its tokens without the server's JWT library.

use std::sync::{Arc, Mutex};

use aws_lc_rs::{
    rand::SystemRandom,
    rsa,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    task::JoinHandle,
};

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub enum Key {
    Ec(&'static str, EcdsaKeyPair),
    Rsa(&'static str, rsa::KeyPair),
}

impl Key {
    pub fn ec(id: &'static str) -> Self {
        Self::Ec(id, EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    pub fn rsa(id: &'static str) -> Self {
        Self::Rsa(id, rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap())
    }

    pub fn jwk(&self) -> Value {
        match self {
            Self::Ec(id, pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({"kid": id, "kty": "EC", "crv": "P-256", "x": encode(x), "y": encode(y)})
            }
            Self::Rsa(id, pair) => {
                let n = encode(pair.public_key().modulus().big_endian_without_leading_zero());
                json!({"kid": id, "kty": "RSA", "use": "sig", "alg": "RS256", "n": n, "e": "AQAB"})
            }
        }
    }

    pub fn sign(&self, claims: &Value) -> String {
        let message = |algorithm, id| {
            format!("{}.{}", encode(json!({"alg": algorithm, "kid": id}).to_string()), encode(claims.to_string()))
        };
        match self {
            Self::Ec(id, pair) => {
                let message = message("ES256", id);
                format!("{message}.{}", encode(pair.sign(&SystemRandom::new(), message.as_bytes()).unwrap()))
            }
            Self::Rsa(id, pair) => {
                let (message, mut signature) = (message("RS256", id), vec![0; pair.public_modulus_len()]);
                pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature).unwrap();
                format!("{message}.{}", encode(signature))
            }
        }
    }
}

#[derive(Default)]
pub struct State {
    pub keys: Vec<Value>,
    pub down: bool,
    pub fetches: usize,
}

pub struct Issuer {
    pub url: String,
    pub state: Arc<Mutex<State>>,
    server: JoinHandle<()>,
}

impl Issuer {
    pub async fn start(keys: Vec<Value>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/realm", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { keys, ..State::default() }));
        Self { server: tokio::spawn(serve(listener, url.clone(), state.clone())), url, state }
    }

    /// Valid claims for the audience `rowveil`, with `changes` laid over them. A null removes a claim.
    pub fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({"iss": self.url, "aud": "rowveil", "sub": "ada", "exp": now() + 600, "org": 42});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        claims
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, url: String, state: Arc<Mutex<State>>) {
    while let Ok((mut stream, _)) = listener.accept().await {
        let mut head = String::new();
        let mut reader = BufReader::new(&mut stream);
        while reader.read_line(&mut head).await.is_ok_and(|length| length > 2) {}
        let (status, body) = {
            let mut state = state.lock().unwrap();
            match head.split(' ').nth(1) {
                _ if state.down => (503, json!({})),
                Some("/realm/.well-known/openid-configuration") => {
                    (200, json!({"issuer": url, "jwks_uri": format!("{url}/keys")}))
                }
                Some("/realm/keys") => {
                    state.fetches += 1;
                    (200, json!({"keys": state.keys}))
                }
                _ => (404, json!({})),
            }
        };
        stream.write_all(format!("HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}").as_bytes()).await.ok();
    }
}
