//! The Rowveil gateway. A call flows one way: authenticate, pick the role, govern, execute, disclose, audit, reply.

pub mod audit;
pub mod author;
pub mod budget;
pub mod call;
pub mod cli;
pub mod cluster;
pub mod demo;
pub mod detector;
pub mod discovery;
pub mod engine;
pub mod envelope;
pub mod identity;
pub mod keys;
pub mod mcp;
pub mod merge;
pub mod operation;
mod page;
pub mod receipt;
pub mod source;
pub mod telemetry;
pub mod token;
