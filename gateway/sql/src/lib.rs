//! Turns a caller's SQL into a statement that obeys a role's policy. Nothing here does I/O.
//!
//! A [`Schema`] and a role make a [`Catalog`], from which hidden things are absent. [`Catalog::govern`] resolves
//! SQL against it, and [`Governed::bind`] adds the caller's attributes to give a [`Statement`]. The statement's
//! text is printed by this crate: none of the caller's own text is in it, except as escaped literals.

#[macro_use]
mod text;

mod bind;
mod catalog;
mod dialect;
mod functions;
mod govern;
mod parse;
mod plan;
mod print;
mod refusal;
mod resolve;
mod schema;
mod skim;
mod write;

pub use bind::{Argument, Attributes, Bindings, Prepared, Scalar, Statement, Tokens};
pub use catalog::{Catalog, Join, NamePattern, Problem, Table, Treatment, VisibleColumn};
pub use dialect::Engine;
pub use govern::Governed;
pub use plan::{Aggregation, Disclosure, Nulls, Order, Output, Plan, Source, TokenCell};
pub use refusal::{Refusal, RefusalClass};
pub use schema::{
    Column, ForeignKey, Function, FunctionClass, Index, Kind, Relation, RelationKind, Schema, SchemaQueries,
    SchemaReader,
};
pub use write::{Check, GovernedWrite, Violation, Write};
