//! OpenID Connect discovery: from an issuer's URL to its signing keys.

use anyhow::{Context, ensure};
use futures::future::BoxFuture;
use jsonwebtoken::jwk::JwkSet;
use serde::{Deserialize, de::DeserializeOwned};

use super::{IssuerKeys, KeySource};

const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub(super) struct Discovery {
    issuer: String,
    /// Built on first use, since it loads the system's certificates.
    client: tokio::sync::OnceCell<reqwest::Client>,
}

#[derive(Deserialize)]
struct Configuration {
    issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct Keys {
    keys: Vec<serde_json::Value>,
}

impl Discovery {
    pub(super) fn new(issuer: &str) -> Self {
        Self { issuer: issuer.to_owned(), client: Default::default() }
    }

    async fn keys(&self) -> anyhow::Result<IssuerKeys> {
        let url = format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'));
        let Configuration { issuer, jwks_uri } = self.get(&url).await.context(url)?;
        ensure!(issuer == self.issuer, "{:?} calls itself {issuer:?}; write that in the policy", self.issuer);
        let Keys { keys } = self.get(&jwks_uri).await.context(jwks_uri)?;
        // A key of a kind that we cannot read must not hide the others.
        let keys = keys.into_iter().filter_map(|key| serde_json::from_value(key).ok()).collect();
        Ok(IssuerKeys { issuer, keys: JwkSet { keys } })
    }

    async fn get<T: DeserializeOwned>(&self, url: &str) -> anyhow::Result<T> {
        let build = async || reqwest::Client::builder().https_only(self.issuer.starts_with("https:")).build();
        let mut response = self.client.get_or_try_init(build).await?.get(url).send().await?.error_for_status()?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= MAX_DOCUMENT_BYTES, "the document is larger than {MAX_DOCUMENT_BYTES} bytes");
        }
        Ok(serde_json::from_slice(&body)?)
    }
}

impl KeySource for Discovery {
    fn fetch(&self) -> BoxFuture<'_, anyhow::Result<IssuerKeys>> {
        Box::pin(self.keys())
    }
}
