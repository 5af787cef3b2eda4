//! From a bearer credential to an [`Identity`]. A credential seen before costs one hash and one lookup.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use arc_swap::ArcSwap;
use jsonwebtoken::{dangerous::insecure_decode, get_current_timestamp};
use quick_cache::sync::Cache;
use rowveil_crds::Contract;
use sha2::{Digest, Sha256};

use super::{Identity, IssuerKeys, KeySource, Proof, claims::Claims, issuer::Issuer, oidc::Discovery};

const CACHED_TOKENS: usize = 4096;

type Fingerprint = [u8; 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// The reason is fit for a header: ASCII with no quotes, and nothing from the credential.
    #[error("{0}")]
    Invalid(&'static str),
    #[error("The token's issuer cannot be reached. Try again.")]
    IssuerUnreachable,
}

#[derive(Default)]
pub struct Authenticator {
    cluster: Option<Cluster>,
    trusted: ArcSwap<Trusted>,
}

struct Cluster {
    audience: String,
    issuer: Arc<Issuer>,
}

/// What one Contract's subjects name. The cache goes with it, so a withdrawn issuer or audience takes its tokens along.
struct Trusted {
    contract: Option<Arc<Contract>>,
    api_keys: HashMap<Fingerprint, Arc<Identity>>,
    providers: BTreeMap<String, Provider>,
    tokens: Cache<Fingerprint, Verified>,
}

struct Provider {
    audiences: BTreeSet<String>,
    issuer: Arc<Issuer>,
}

#[derive(Clone)]
struct Verified {
    identity: Arc<Identity>,
    expiry: u64,
    issuer: Arc<Issuer>,
    keys: Arc<IssuerKeys>,
}

impl Default for Trusted {
    fn default() -> Self {
        Self { contract: None, api_keys: HashMap::new(), providers: BTreeMap::new(), tokens: Cache::new(CACHED_TOKENS) }
    }
}

impl Authenticator {
    /// Also accepts the ServiceAccount tokens that `keys` signed for the gateway of `namespace`.
    pub fn in_cluster(namespace: &str, keys: Arc<dyn KeySource>) -> Self {
        let issuer = Arc::new(Issuer::new(keys));
        // Fetched now, the keys outlast an outage of the API server.
        issuer.prefetch();
        Self { cluster: Some(Cluster { audience: format!("rowveil:{namespace}"), issuer }), ..Self::default() }
    }

    /// The index of `contract`, which the first request under it builds.
    fn trusted(&self, contract: &Arc<Contract>) -> Arc<Trusted> {
        let before = self.trusted.load_full();
        if before.contract.as_ref().is_some_and(|indexed| Arc::ptr_eq(indexed, contract)) {
            return before;
        }
        let mut trusted = Trusted { contract: Some(contract.clone()), ..Trusted::default() };
        let roles = contract.policies.values().flat_map(|policy| &policy.spec.roles);
        for subject in roles.flat_map(|role| &role.subjects) {
            let mut fingerprint = Fingerprint::default();
            if let Some(key) = &subject.api_key
                && hex::decode_to_slice(&key.sha256, &mut fingerprint).is_ok()
            {
                // Two keys may have one name, and must still be two callers.
                let subject = format!("apikey:{}#{:.8}", key.name, key.sha256);
                let proof = Proof::ApiKey { sha256: key.sha256.clone() };
                trusted.api_keys.entry(fingerprint).or_insert_with(|| Arc::new(Identity { subject, proof }));
            }
            if let Some(oidc) = &subject.oidc {
                let provider = trusted.providers.entry(oidc.issuer.clone()).or_insert_with(|| Provider {
                    audiences: BTreeSet::new(),
                    issuer: match before.providers.get(&oidc.issuer) {
                        Some(known) => known.issuer.clone(),
                        None => Arc::new(Issuer::new(Arc::new(Discovery::new(&oidc.issuer)))),
                    },
                });
                provider.audiences.insert(oidc.audience.clone());
            }
        }
        let trusted = Arc::new(trusted);
        self.trusted.store(trusted.clone());
        trusted
    }

    /// The OpenID Connect issuers that `contract` names.
    pub fn issuers(&self, contract: &Arc<Contract>) -> Vec<String> {
        self.trusted(contract).providers.keys().cloned().collect()
    }

    /// Accepts the API keys and issuers that `contract` names, and no others.
    pub async fn authenticate(&self, bearer: &str, contract: &Arc<Contract>) -> Result<Arc<Identity>, Rejection> {
        let fingerprint: Fingerprint = Sha256::digest(bearer).into();
        let trusted = self.trusted(contract);
        if let Some(identity) = trusted.api_keys.get(&fingerprint) {
            return Ok(identity.clone());
        }
        let keys_unchanged = |token: &Verified| token.issuer.keys().is_some_and(|keys| Arc::ptr_eq(&keys, &token.keys));
        let token = match trusted.tokens.get(&fingerprint).filter(keys_unchanged) {
            Some(token) => token,
            None => {
                let token = Box::pin(self.verify(bearer, &trusted)).await?;
                trusted.tokens.insert(fingerprint, token.clone());
                token
            }
        };
        if token.expiry <= get_current_timestamp() {
            return Err(Rejection::Invalid("The token has expired."));
        }
        Ok(token.identity)
    }

    async fn verify(&self, token: &str, trusted: &Trusted) -> Result<Verified, Rejection> {
        // Unverified claims only choose among issuers that are trusted already.
        let unverified = insecure_decode::<Claims>(token)
            .map_err(|_| Rejection::Invalid("The credential is neither a known API key nor a signed token."))?;
        let name = unverified.claims.text("iss").unwrap_or_default();
        let meant_for = |audience: &String| unverified.claims.holds("aud", audience);
        let provider = trusted.providers.get(name).filter(|provider| provider.audiences.iter().any(meant_for));
        let cluster = self.cluster.as_ref().filter(|cluster| {
            meant_for(&cluster.audience) && cluster.issuer.keys().map_or(provider.is_none(), |keys| keys.issuer == name)
        });
        let issuer = cluster.map(|cluster| &cluster.issuer).or(provider.map(|provider| &provider.issuer));
        let issuer = issuer.ok_or(Rejection::Invalid("The token's issuer or audience is not accepted here."))?.clone();

        let (claims, keys) = issuer.verify(token, &unverified.header).await?;
        let expiry = claims.expiry().unwrap_or_default();
        let holder = claims.text("sub").unwrap_or_default();
        let identity = if cluster.is_some() {
            let account = holder.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':'));
            let (namespace, name) = account.ok_or(Rejection::Invalid("The token is not a ServiceAccount's."))?;
            let proof = Proof::ServiceAccount { namespace: namespace.to_owned(), name: name.to_owned() };
            Identity { subject: format!("serviceaccount:{namespace}/{name}"), proof }
        } else {
            Identity {
                subject: format!("oidc:{name}#{holder}"),
                proof: Proof::Oidc { issuer: name.to_owned(), claims },
            }
        };
        Ok(Verified { identity: Arc::new(identity), expiry, issuer, keys })
    }
}
