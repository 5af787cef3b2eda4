//! The first two promises: what is hidden has no effect, and what is visible is answered as the engine would answer it.

mod agreement;
mod corpus;
mod language;
mod limits;
mod order;
mod plans;
mod round_trip;
mod rules;
mod shop;
mod traps;
mod treatments;
mod twins;
mod writes;

/// Lifts the budgets, which would otherwise end a test that is refused on purpose many times.
const UNMETERED: &str = "{limits: {rows: 200000, bytes: 64Mi, timeout: 120s, lookupsPerMinute: 1000000000}, \
                         errors: {refusalsPerMinute: 1000000000}}";
