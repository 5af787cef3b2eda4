//! Who is calling. A bearer credential becomes a verified [`Identity`], which a role's subjects then match or not.

mod authenticator;
mod claims;
mod issuer;
mod oidc;

use rowveil_crds::policy::{Role, Subject};
pub use rowveil_sql::Attributes;

use self::claims::Claims;
pub use self::{
    authenticator::{Authenticator, Rejection},
    issuer::{IssuerKeys, KeySource},
};

/// A caller whose credential has been verified. It says nothing of rights: those come from the Contract.
#[derive(Debug)]
pub struct Identity {
    subject: String,
    proof: Proof,
}

#[derive(Debug)]
enum Proof {
    ApiKey { sha256: String },
    ServiceAccount { namespace: String, name: String },
    Oidc { issuer: String, claims: Claims },
    Local { attributes: Attributes },
}

impl Identity {
    /// The user who started this process. They hold the database's credentials already, so they may take any role.
    pub fn local(attributes: Attributes) -> Self {
        let user = ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        Self { subject: format!("local:{}", user.as_deref().unwrap_or("user")), proof: Proof::Local { attributes } }
    }

    /// A name that is the same for every call of one caller, on every replica, and differs between callers.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// How the caller was authenticated.
    pub fn kind(&self) -> &'static str {
        match self.proof {
            Proof::ApiKey { .. } => "api_key",
            Proof::ServiceAccount { .. } => "service_account",
            Proof::Oidc { .. } => "oidc",
            Proof::Local { .. } => "local",
        }
    }

    /// The attributes of the role's first subject that matches, or `None` if the caller does not hold the role.
    pub fn attributes(&self, role: &Role) -> Option<Attributes> {
        if let Proof::Local { attributes } = &self.proof {
            return Some(attributes.clone());
        }
        let subject = role.subjects.iter().find(|subject| self.is(subject))?;
        let mut attributes: Attributes =
            subject.attributes.iter().map(|(name, value)| (name.clone(), vec![value.clone()])).collect();
        if let Proof::Oidc { claims, .. } = &self.proof {
            let found = subject.attributes_from_claims.iter().map(|(name, path)| (name.clone(), claims.values(path)));
            attributes.extend(found.filter(|(_, values)| !values.is_empty()));
        }
        Some(attributes)
    }

    fn is(&self, subject: &Subject) -> bool {
        match &self.proof {
            Proof::ApiKey { sha256 } => subject.api_key.as_ref().is_some_and(|key| key.sha256 == *sha256),
            Proof::ServiceAccount { namespace, name } => subject
                .service_account
                .as_ref()
                .is_some_and(|account| account.name == *name && account.namespace.as_ref() == Some(namespace)),
            Proof::Oidc { issuer, claims } => subject.oidc.as_ref().is_some_and(|oidc| {
                oidc.issuer == *issuer
                    && claims.holds("aud", &oidc.audience)
                    && oidc.claims.iter().all(|(path, wanted)| claims.holds(path, wanted))
            }),
            Proof::Local { .. } => true,
        }
    }
}

/// The digest by which a policy names an API key.
pub fn key_digest(key: &str) -> String {
    use sha2::Digest;
    hex::encode(sha2::Sha256::digest(key))
}
