//! The line format, and the cryptography that links and seals records.
//!
//! A chain has its own random id and its own keys. A line ends with an HMAC of everything before it, which includes
//! its number and the HMAC of the line before.

use std::io::Write;

use anyhow::{Context, anyhow};
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::{constant_time, hmac};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::record::{Entry, Kind};
use crate::keys::{Key, KeyId};

/// How every record starts, whatever a log collector puts before it.
pub const MARKER: &str = "{\"rowveil_audit\":";
pub const FORMAT: u32 = 1;
const MAC_FIELD: &[u8] = b",\"mac\":\"";

/// Half an HMAC-SHA-256, in hex.
type Mac = [u8; 32];

pub struct ChainKeys {
    link: hmac::Key,
    seal: LessSafeKey,
}

impl ChainKeys {
    pub fn new(key: &Key, chain: &str) -> anyhow::Result<Self> {
        let link = hmac::Key::new(hmac::HMAC_SHA256, &key.derive("audit link", chain)?);
        let seal = UnboundKey::new(&AES_256_GCM, &key.derive("audit seal", chain)?);
        Ok(Self { link, seal: LessSafeKey::new(seal.map_err(|_| anyhow!("cannot make the audit key"))?) })
    }

    fn mac(&self, signed: &[u8]) -> Mac {
        let mut mac = [0; 32];
        let tag = hmac::sign(&self.link, signed);
        hex::encode_to_slice(tag.as_ref().split_at(16).0, &mut mac).map_or([0; 32], |()| mac)
    }

    /// Whether `text`, from [`MARKER`] to the closing brace, is as its writer left it.
    pub fn signed(&self, text: &[u8]) -> bool {
        let parts = text.strip_suffix(b"\"}").and_then(|rest| rest.split_last_chunk::<32>());
        parts.is_some_and(|(rest, mac)| {
            let expected = rest.strip_suffix(MAC_FIELD).map(|signed| self.mac(signed));
            expected.is_some_and(|expected| constant_time::verify_slices_are_equal(&expected, mac).is_ok())
        })
    }

    pub fn unseal(&self, line: &Line<'_>) -> anyhow::Result<Vec<u8>> {
        let mut bytes = STANDARD.decode(line.sealed.context("the record has no sealed part")?)?;
        let opened = self.seal.open_in_place(nonce(line.seq), Aad::empty(), &mut bytes);
        let length = opened.map_err(|_| anyhow!("the sealed part does not open with these keys"))?.len();
        bytes.truncate(length);
        Ok(bytes)
    }
}

/// A chain's key seals each number once: a chain is abandoned, never rewound, when a write fails.
fn nonce(seq: u64) -> Nonce {
    let [_, _, _, _, bytes @ ..] = u128::from(seq).to_be_bytes();
    Nonce::assume_unique_for_key(bytes)
}

/// The writing end of a chain.
pub struct Chain {
    pub id: String,
    pub next: u64,
    start: String,
    keys: ChainKeys,
    previous: Mac,
    encoded: String,
}

impl Chain {
    pub fn new(key: &Key) -> anyhow::Result<Self> {
        let id = crate::envelope::id::dated("");
        let start = format!("{MARKER}{FORMAT},\"key\":{},\"chain\":\"{id}\",\"seq\":", key.id());
        Ok(Self { keys: ChainKeys::new(key, &id)?, id, next: 0, start, previous: [b'0'; 32], encoded: String::new() })
    }

    pub fn append(&mut self, entry: Entry, time: &str, out: &mut Vec<u8>) -> anyhow::Result<()> {
        let begin = out.len();
        write!(out, "{}{},\"time\":\"{time}\",\"kind\":", self.start, self.next)?;
        serde_json::to_writer(&mut *out, &entry.kind)?;
        out.extend_from_slice(b",\"body\":");
        out.extend_from_slice(&entry.clear);
        if let Some(mut secret) = entry.sealed {
            let sealed = self.keys.seal.seal_in_place_append_tag(nonce(self.next), Aad::empty(), &mut secret);
            sealed.map_err(|_| anyhow!("cannot seal a record"))?;
            self.encoded.clear();
            STANDARD.encode_string(&secret, &mut self.encoded);
            extend(out, [b",\"sealed\":\"", self.encoded.as_bytes(), b"\""]);
        }
        extend(out, [b",\"prev\":\"", &self.previous, b"\""]);
        self.previous = self.keys.mac(out.split_at(begin).1);
        extend(out, [MAC_FIELD, &self.previous, b"\"}\n"]);
        self.next += 1;
        Ok(())
    }
}

fn extend(out: &mut Vec<u8>, parts: [&[u8]; 3]) {
    parts.into_iter().for_each(|part| out.extend_from_slice(part));
}

/// A record as it is read back.
#[derive(Deserialize)]
pub struct Line<'a> {
    #[serde(rename = "rowveil_audit")]
    pub format: u32,
    pub key: KeyId,
    pub chain: &'a str,
    pub seq: u64,
    pub time: Timestamp,
    pub kind: Kind,
    #[serde(borrow)]
    pub body: &'a RawValue,
    pub sealed: Option<&'a str>,
    pub prev: &'a str,
    pub mac: &'a str,
}
