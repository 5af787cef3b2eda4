//! Rowveil's resources, and their compilation into a [`Contract`]. Nothing here does I/O.

#![expect(clippy::duplicated_attributes, reason = "printer columns repeat their type")]

mod admission;
pub mod compile;
pub mod contract;
pub mod manifest;
pub mod policy;
pub mod quantity;
pub mod settings;
pub mod status;
pub mod tool;

pub use compile::{Compiled, compile};
pub use contract::Contract;
pub use policy::DisclosurePolicy;
pub use tool::DatabaseTool;

pub const GROUP: &str = "rowveil.dev";

/// The candidate that `wanted` is most likely a misspelling of.
pub fn closest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    let length = wanted.chars().count();
    let tolerance = (length / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.chars().count().abs_diff(length) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&wanted, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, candidate)| candidate)
}
