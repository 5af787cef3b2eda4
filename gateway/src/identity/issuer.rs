//! An issuer's signing keys, kept fresh in the background so that no call waits for a key that is already known.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Header, Validation,
    errors::ErrorKind,
    jwk::{Jwk, JwkSet, PublicKeyUse},
};
use tokio::{
    sync::{Notify, watch},
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use super::{Rejection, claims::Claims};

/// Tokens with made-up key ids cannot make us ask an issuer more often than this.
const PAUSE: Duration = Duration::from_secs(1);
/// How long a withdrawn key may go on working.
const REFRESH: Duration = Duration::from_secs(60);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// Where an issuer's current keys come from.
pub trait KeySource: Send + Sync + 'static {
    fn fetch(&self) -> BoxFuture<'_, anyhow::Result<IssuerKeys>>;
}

#[derive(Debug, PartialEq)]
pub struct IssuerKeys {
    /// The `iss` claim of its tokens.
    pub issuer: String,
    pub keys: JwkSet,
}

pub(super) struct Issuer {
    latest: watch::Receiver<Fetched>,
    wanted: Arc<Notify>,
    refresher: JoinHandle<()>,
}

#[derive(Default)]
struct Fetched {
    /// When the last attempt began.
    began: Option<Instant>,
    failed: bool,
    /// Kept through an outage. The pointer changes only when the keys do.
    keys: Option<Arc<IssuerKeys>>,
}

impl Issuer {
    /// Fetches nothing until a token or [`Self::prefetch`] asks.
    pub(super) fn new(source: Arc<dyn KeySource>) -> Self {
        let (publisher, latest) = watch::channel(Fetched::default());
        let wanted = Arc::new(Notify::new());
        let refresher = tokio::spawn(refresh(source, publisher, wanted.clone()));
        Self { latest, wanted, refresher }
    }

    pub(super) fn prefetch(&self) {
        self.wanted.notify_one();
    }

    pub(super) fn keys(&self) -> Option<Arc<IssuerKeys>> {
        self.latest.borrow().keys.clone()
    }

    /// Checks signature, algorithm, issuer and start time. Gives the claims and the keys that vouch for them.
    pub(super) async fn verify(&self, token: &str, header: &Header) -> Result<(Claims, Arc<IssuerKeys>), Rejection> {
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(Rejection::Invalid("The token must be signed with a public-key algorithm."));
        }
        if let Some(keys) = self.keys()
            && let Some(claims) = keys.verify(token, header)?
        {
            return Ok((claims, keys));
        }
        // The issuer may have rotated its keys since the last fetch.
        let now = Some(Instant::now());
        self.wanted.notify_one();
        let mut latest = self.latest.clone();
        let keys = match latest.wait_for(|fetched| fetched.began >= now).await.as_deref() {
            Ok(Fetched { failed: false, keys: Some(keys), .. }) => keys.clone(),
            _ => return Err(Rejection::IssuerUnreachable),
        };
        let claims = keys.verify(token, header)?.ok_or(Rejection::Invalid("No key of the issuer signed the token."))?;
        Ok((claims, keys))
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        self.refresher.abort();
    }
}

impl IssuerKeys {
    /// `None` when none of these keys signed the token.
    fn verify(&self, token: &str, header: &Header) -> Result<Option<Claims>, Rejection> {
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer]);
        validation.set_required_spec_claims(&["iss", "sub", "exp"]);
        validation.validate_nbf = true;
        // The authenticator checks these two, since it must check them again when it finds the token in its cache.
        validation.validate_aud = false;
        validation.validate_exp = false;
        let named = |jwk: &&Jwk| header.kid.is_none() || jwk.common.key_id.is_none() || jwk.common.key_id == header.kid;
        for jwk in self.keys.keys.iter().filter(named).filter(|jwk| signs_with(jwk, header.alg)) {
            let Ok(key) = DecodingKey::from_jwk(jwk) else { continue };
            let reason = match jsonwebtoken::decode(token, &key, &validation).map_err(|error| error.into_kind()) {
                Ok(token) => return Ok(Some(token.claims)),
                Err(ErrorKind::ImmatureSignature) => "The token is not valid yet.",
                Err(ErrorKind::InvalidIssuer) => "The token's issuer is not trusted.",
                Err(ErrorKind::MissingRequiredClaim(_)) => "The token needs the claims iss, sub and exp.",
                Err(_) => continue,
            };
            return Err(Rejection::Invalid(reason));
        }
        Ok(None)
    }
}

/// A key that states its use or algorithm serves no other.
fn signs_with(jwk: &Jwk, algorithm: Algorithm) -> bool {
    jwk.common.public_key_use.as_ref().is_none_or(|usage| *usage == PublicKeyUse::Signature)
        && jwk.common.key_algorithm.is_none_or(|stated| stated.to_string().parse().ok() == Some(algorithm))
}

async fn refresh(source: Arc<dyn KeySource>, publisher: watch::Sender<Fetched>, wanted: Arc<Notify>) {
    wanted.notified().await;
    loop {
        let began = Some(Instant::now());
        let outcome = timeout(FETCH_TIMEOUT, source.fetch()).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        publisher.send_modify(|fetched| {
            let failed_before = std::mem::replace(&mut fetched.failed, outcome.is_err());
            fetched.began = began;
            match outcome {
                Ok(keys) if fetched.keys.as_deref() != Some(&keys) => fetched.keys = Some(Arc::new(keys)),
                Err(error) if !failed_before => tracing::warn!("cannot fetch an issuer's signing keys: {error:#}"),
                _ => {}
            }
        });
        sleep(PAUSE).await;
        timeout(REFRESH, wanted.notified()).await.ok();
    }
}
