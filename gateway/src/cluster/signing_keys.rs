//! Every ServiceAccount may read the cluster's signing keys, so verifying a token takes no cluster-wide right.

use futures::future::BoxFuture;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::identity::{IssuerKeys, KeySource};

pub(super) struct ApiServerKeys(pub kube::Client);

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
}

impl ApiServerKeys {
    async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        Ok(self.0.request(http::Request::get(path).body(Vec::new())?).await?)
    }
}

impl KeySource for ApiServerKeys {
    fn fetch(&self) -> BoxFuture<'_, anyhow::Result<IssuerKeys>> {
        Box::pin(async {
            let (Discovery { issuer }, keys) =
                tokio::try_join!(self.get("/.well-known/openid-configuration"), self.get("/openid/v1/jwks"))?;
            Ok(IssuerKeys { issuer, keys })
        })
    }
}
