//! Tokens: `tok_<class>_a<key id><body>`, where `a` is the format's version.
//!
//! The body is AES-SIV (RFC 5297) of the scope's fingerprint and the padded value, with the text before it as associated
//! data. The fingerprint is inside the ciphertext so that a key holder needs nothing but the token to turn it back.

use std::collections::BTreeMap;

use aes::Aes128Enc;
use aes_siv::siv::{CmacSiv, IV_SIZE};
use aes_siv::{KeyInit, Tag};

use crate::keys::{Key, KeyId, Keys};

const PREFIX: &str = "tok_";
const VERSION: char = 'a';
const FINGERPRINT: usize = 6;
/// UTF-8 never holds this byte, so padding needs no length.
const PADDING: u8 = 0xff;

/// Letters and digits only: a token is one word to SQL, TSV and JSON, and the class ends at its last underscore.
const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// Eight bytes take this many digits.
const GROUP: usize = 11;

/// Makes and reads the tokens of one scope. Creating one costs a single HMAC.
#[derive(Clone)]
pub struct Tokenizer {
    keys: Keys,
    scope: Vec<u8>,
    fingerprint: [u8; FINGERPRINT],
    header: String,
    salt: String,
}

impl Tokenizer {
    /// `scope` is the role's `tokenScope`, or else its name. `attributes` are those that the role's filters use, with
    /// the caller's values; their order does not matter.
    pub fn new<'a>(
        keys: &Keys,
        namespace: &str,
        scope: &str,
        attributes: impl IntoIterator<Item = (&'a str, &'a [String])>,
    ) -> Self {
        let mut canonical = Vec::with_capacity(128);
        let mut push = |kind: u8, text: &str| {
            canonical.push(kind);
            canonical.extend((text.len() as u64).to_be_bytes());
            canonical.extend(text.as_bytes());
        };
        push(b'n', namespace);
        push(b's', scope);
        for (name, values) in attributes.into_iter().collect::<BTreeMap<_, _>>() {
            push(b'a', name);
            let mut values: Vec<_> = values.iter().collect();
            values.sort_unstable();
            values.dedup();
            values.into_iter().for_each(|value| push(b'v', value));
        }
        let (fingerprint, salt) = secrets(keys.current(), &canonical);
        let header = format!("_{VERSION}{}", keys.current().id());
        Self { keys: keys.clone(), scope: canonical, fingerprint, header, salt: hex::encode(salt) }
    }

    /// Secret hex digits for ordering this scope's tokenized values by hash.
    pub fn salt(&self) -> &str {
        &self.salt
    }

    pub fn encoder(&self) -> Encoder<'_> {
        Encoder { scope: self, cipher: None, plain: Vec::new(), token: Vec::new() }
    }

    /// Appends one token. For many, an [`Encoder`] is faster.
    pub fn encode(&self, class: &str, value: &str, out: &mut String) {
        out.push_str(self.encoder().encode(class, value));
    }

    /// The value behind a token, if the token is authentic and of this class and scope.
    pub fn decode(&self, class: &str, token: &str) -> Option<String> {
        let parts = Parts::of(token).filter(|parts| parts.class == class)?;
        let key = self.keys.get(parts.key)?;
        let (fingerprint, value) = parts.open(&key)?;
        let current = key.id() == self.keys.current().id();
        let expected = if current { self.fingerprint } else { secrets(&key, &self.scope).0 };
        (fingerprint == expected).then_some(value)
    }
}

/// Makes one token after another, with one key schedule and the same buffers.
pub struct Encoder<'a> {
    scope: &'a Tokenizer,
    cipher: Option<Box<CmacSiv<Aes128Enc>>>,
    plain: Vec<u8>,
    token: Vec<u8>,
}

impl Encoder<'_> {
    /// The token for a value's canonical text.
    pub fn encode(&mut self, class: &str, value: &str) -> &str {
        let Self { scope, plain, token, .. } = self;
        let size = padded_size(FINGERPRINT + value.len());
        plain.clear();
        plain.reserve(size);
        plain.extend_from_slice(&scope.fingerprint);
        plain.extend_from_slice(value.as_bytes());
        plain.resize(size, PADDING);
        token.clear();
        token.reserve(2 * size + 64);
        [PREFIX, class, &scope.header].into_iter().for_each(|part| token.extend_from_slice(part.as_bytes()));

        let cipher = self.cipher.get_or_insert_with(|| Box::new(cipher(scope.keys.current())));
        // The cipher refuses only more than 126 headers.
        if let Ok(tag) = cipher.encrypt_inout_detached([&*token], plain.as_mut_slice().into()) {
            write_digits(&tag, token);
            write_digits(plain, token);
        }
        str::from_utf8(token).unwrap_or_default()
    }
}

/// The class of a text that is shaped like a token, authentic or not.
pub fn class_of(text: &str) -> Option<&str> {
    Parts::of(text).map(|parts| parts.class)
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RevealError {
    #[error("this is not a whole token: expected tok_<class>_ and then letters and digits")]
    Malformed,
    #[error("the token was made with key-{0}, which is not among these keys")]
    UnknownKey(KeyId),
    #[error("the token was changed, or was made with other keys")]
    NotAuthentic,
}

/// The value behind a token of any scope.
pub fn reveal(keys: &Keys, token: &str) -> Result<String, RevealError> {
    let parts = Parts::of(token).ok_or(RevealError::Malformed)?;
    let key = keys.get(parts.key).ok_or(RevealError::UnknownKey(parts.key))?;
    parts.open(&key).map(|(_, value)| value).ok_or(RevealError::NotAuthentic)
}

struct Parts<'a> {
    class: &'a str,
    key: KeyId,
    header: &'a str,
    body: &'a str,
}

impl<'a> Parts<'a> {
    fn of(token: &'a str) -> Option<Self> {
        let (class, rest) = token.strip_prefix(PREFIX)?.rsplit_once('_')?;
        let rest = rest.strip_prefix(VERSION)?;
        // The body is whole groups, so what is left over is the key id.
        let (key, body) = rest.split_at_checked(rest.len() % GROUP)?;
        let shaped = body.len() >= (IV_SIZE + padded_size(0)) / 8 * GROUP;
        let shaped = shaped && rest.bytes().all(|byte| byte.is_ascii_alphanumeric());
        shaped.then_some(Self { class, key: key.parse().ok()?, header: token.strip_suffix(body)?, body })
    }

    fn open(&self, key: &Key) -> Option<([u8; FINGERPRINT], String)> {
        let mut bytes = read_digits(self.body)?;
        let (tag, plain) = bytes.split_first_chunk_mut::<IV_SIZE>()?;
        cipher(key).decrypt_inout_detached([self.header], (&mut *plain).into(), &Tag::from(*tag)).ok()?;
        let (fingerprint, padded) = plain.split_first_chunk()?;
        let value = padded.split(|byte| *byte == PADDING).next()?;
        Some((*fingerprint, str::from_utf8(value).ok()?.to_owned()))
    }
}

/// SIV never runs AES backwards, so it needs only half of the key schedule.
fn cipher(key: &Key) -> CmacSiv<Aes128Enc> {
    CmacSiv::new(&key.tokens.into())
}

fn secrets(key: &Key, scope: &[u8]) -> ([u8; FINGERPRINT], [u8; 16]) {
    let digest = key.digest("token scope", scope);
    (digest.first_chunk().copied().unwrap_or_default(), digest.last_chunk().copied().unwrap_or_default())
}

/// Names, phone numbers and ids share the first size, and most e-mail addresses the second.
fn padded_size(length: usize) -> usize {
    [24, 40, 56, 72].into_iter().find(|size| length <= *size).unwrap_or(length.next_power_of_two())
}

fn write_digits(bytes: &[u8], out: &mut Vec<u8>) {
    /// Parts of four digits, whose divisions need not wait for each other.
    const PART: u64 = 62u64.pow(4);
    let digits = |part: u64| {
        let (high, low) = (part as u32 / (62 * 62), part as u32 % (62 * 62));
        [high / 62, high % 62, low / 62, low % 62].map(|digit| DIGITS.get(digit as usize).copied().unwrap_or_default())
    };
    for chunk in bytes.as_chunks().0 {
        let number = u64::from_be_bytes(*chunk);
        let parts = [digits(number / (PART * PART)), digits(number / PART % PART), digits(number % PART)];
        out.extend_from_slice(parts.as_flattened().last_chunk().unwrap_or(&[0; GROUP]));
    }
}

fn read_digits(text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    for group in text.as_bytes().chunks(GROUP) {
        let number = group.iter().try_fold(0u64, |number, digit| {
            number.checked_mul(62)?.checked_add(DIGITS.binary_search(digit).ok()? as u64)
        })?;
        bytes.extend(number.to_be_bytes());
    }
    Some(bytes)
}

#[cfg(test)]
mod tests;
