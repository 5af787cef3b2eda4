//! Tools for a policy's author: draft it, check it, try SQL on it, compare two versions, and measure what it leaves.
//!
//! They run with the author's own database credentials, and print names and counts but never a stored value.

mod check;
mod classify;
mod database;
mod dialect;
mod diff;
mod explain;
mod init;
mod links;
mod project;
mod risk;
mod sketch;
pub(crate) mod text;

use std::io::{self, Write};
use std::process::ExitCode;

pub use self::init::draft_policy;
use crate::cli::{exit, report};
use crate::source::{Problem, Reason};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Draft a tool and a cautious policy from a database
    Init(init::Args),
    /// Check manifests, against their database if it can be reached
    Check(check::Args),
    /// Show what a role's policy makes of a query, without running it
    Explain(explain::Args),
    /// Say who gains or loses what between two versions of the manifests
    Diff(diff::Args),
    /// Measure how many people each role could re-identify
    Risk(risk::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let outcome = match self {
            Self::Init(args) => init::run(args).await,
            Self::Check(args) => check::run(args).await,
            Self::Explain(args) => explain::run(args).await,
            Self::Diff(args) => diff::run(args).await,
            Self::Risk(args) => risk::run(args).await,
        };
        outcome.or_else(|error| match error.downcast_ref::<Problem>() {
            Some(problem) if problem.reason != Reason::InvalidSource => {
                Ok(report(&format!("error: {error:#}"), exit::UNAVAILABLE))
            }
            _ => Err(error),
        })
    }
}

/// The exit code of a command that looks for something wrong.
fn verdict(found: bool) -> ExitCode {
    if found { exit::REFUSED.into() } else { ExitCode::SUCCESS }
}

/// A reader that leaves early, as `head` does, must not turn a failed check into a success.
fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}
