//! Why SQL was refused, in our own words, the caller's own text and the role's catalog.

/// Safe to show to the caller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub class: RefusalClass,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalClass {
    /// The SQL is malformed.
    InvalidInput,
    /// The SQL names something that the role does not have, or uses it in a way that the policy forbids.
    NotPermitted,
    /// The SQL is past a size limit.
    TooLarge,
}

pub(crate) type Result<T, E = Refusal> = std::result::Result<T, E>;

impl Refusal {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self { class: RefusalClass::InvalidInput, message: message.into() }
    }

    pub(crate) fn not_permitted(message: impl Into<String>) -> Self {
        Self { class: RefusalClass::NotPermitted, message: message.into() }
    }

    pub(crate) fn too_large(message: impl Into<String>) -> Self {
        Self { class: RefusalClass::TooLarge, message: message.into() }
    }

    pub(crate) fn unsupported(what: &str) -> Self {
        Self::not_permitted(format!("{what} is not supported."))
    }
}

/// Refuses `what` if it is `present`.
pub(crate) fn forbid(present: bool, what: &str) -> Result<()> {
    if present { Err(Refusal::unsupported(what)) } else { Ok(()) }
}

/// The caller's text, cut to a length that suits a message.
pub(crate) fn excerpt(text: &str) -> String {
    const LIMIT: usize = 120;
    match text.char_indices().nth(LIMIT) {
        Some(_) => text.chars().take(LIMIT).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// ` Did you mean "x"?`, or nothing.
pub(crate) fn suggestion<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    rowveil_crds::closest(&excerpt(wanted), candidates)
        .map(|name| format!(" Did you mean {name:?}?"))
        .unwrap_or_default()
}
