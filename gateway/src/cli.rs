//! The command line.

pub(crate) mod connections;
mod key;
pub mod manifests;
pub(crate) mod password;
mod query;
mod serve;
mod served;
mod watch;

use std::{io, path::PathBuf, process::ExitCode};

use anyhow::bail;
use clap::{CommandFactory, Parser, Subcommand};
use tracing::Level;

pub(crate) use self::{key::generate as generate_key, query::table};
use crate::{
    audit, author,
    call::{Caller, Gateway},
    demo,
    engine::sqlite::STACK_BYTES,
    identity::{Attributes, Identity},
    telemetry::{self, LogFormat},
};

/// Exit codes beyond 0 for success and 1 for any other failure.
pub mod exit {
    pub const USAGE: u8 = 2;
    pub const REFUSED: u8 = 3;
    pub const UNAVAILABLE: u8 = 4;
    pub const INCOMPLETE: u8 = 5;
}

const EXAMPLES: &str = "\
Examples:
  rowveil demo
  rowveil login shop/prod/main 'postgres://me:${DB_PASSWORD}@localhost/shop'
  rowveil query 'SELECT count(*) FROM orders'
  rowveil serve -f manifests/

Exit codes:
  0 success, 1 failure, 2 wrong usage, 3 refused or a check failed, 4 database unavailable, 5 result cut short";

/// SQL access for AI agents, under a policy that decides what they may see.
#[derive(Parser)]
#[command(name = "rowveil", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a sample shop, and show an MCP client's calls and their replies
    Demo(demo::Args),
    /// Serve databases to MCP clients, over HTTP or stdio
    Serve(Box<serve::Args>),
    /// Run SQL as a role, and print what an agent would get
    Query(query::Args),
    /// Save a connection, and draft a cautious policy for it
    Login(connections::Login),
    /// Forget a saved connection
    Logout(connections::Logout),
    /// List the saved connections
    Connections,
    #[command(flatten)]
    Author(author::Command),
    /// Read and verify the audit trail
    Audit(audit::Args),
    /// Turn tokens back into their values. This is recorded
    Reveal(audit::RevealArgs),
    /// Make an API key, or rotate the gateway's own keys
    #[command(subcommand)]
    Key(key::Command),
    /// Print a shell's completions
    #[command(after_help = "Examples:\n  source <(rowveil completions bash)\n  rowveil completions fish | source")]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        // A misplaced argument is repeated in the message, and may be a URL with a password.
        Err(error) if error.use_stderr() => return report(&error.to_string(), exit::USAGE),
        Err(help) => help.exit(),
    };
    let _telemetry = match &command {
        Command::Serve(args) if args.in_cluster => telemetry::init(LogFormat::Json, Level::INFO),
        Command::Serve(_) => telemetry::init(LogFormat::Text, Level::INFO),
        _ => telemetry::init(LogFormat::Text, Level::WARN),
    };
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(command));
        // A read of standard input may still be blocking one of its threads.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| match error.downcast_ref::<io::Error>() {
        // The reader, such as `head`, has all that it wants.
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        _ => report(&format!("error: {error:#}"), 1),
    })
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Serve(args) => serve::run(*args).await,
        Command::Query(args) => query::run(args).await,
        Command::Login(args) => connections::login(args).await,
        Command::Logout(args) => connections::logout(&args),
        Command::Connections => connections::list(),
        Command::Author(command) => command.run().await,
        Command::Audit(args) => args.run(default_state()).await,
        Command::Reveal(args) => args.run(default_state()).await,
        Command::Key(key::Command::New(args)) => key::new(args),
        Command::Key(key::Command::Rotate(args)) => args.run(default_state()).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rowveil", &mut script);
            io::Write::write_all(&mut io::stdout(), &script)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

pub(crate) fn report(message: &str, code: u8) -> ExitCode {
    eprintln!("{}", password::mask(message.trim_end()));
    code.into()
}

/// Where keys and the audit trail are kept unless `--state` says otherwise.
fn default_state() -> PathBuf {
    dirs::data_local_dir().map_or_else(|| ".rowveil".into(), |data| data.join("rowveil"))
}

/// Whom the local user acts as.
#[derive(clap::Args)]
pub struct Persona {
    /// The role to take [default: each policy's first]
    #[arg(long)]
    pub role: Option<String>,
    /// A value that row filters use as :NAME. Repeat a name to give a list
    #[arg(long = "attribute", value_name = "NAME=VALUE", value_parser = attribute)]
    attributes: Vec<(String, String)>,
}

fn attribute(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE, such as tenant=42")
}

impl Persona {
    pub fn attributes(&self) -> Attributes {
        let mut attributes = Attributes::new();
        for (name, value) in &self.attributes {
            attributes.entry(name.clone()).or_default().push(value.clone());
        }
        attributes
    }

    pub fn identity(&self) -> Identity {
        Identity::local(self.attributes())
    }

    /// The local user can read the policies, so a failure may name their roles.
    pub fn caller(&self, gateway: &std::sync::Arc<Gateway>) -> anyhow::Result<Caller> {
        let Ok(caller) = gateway.caller(&self.identity(), self.role.as_deref()) else {
            let contract = gateway.contract();
            let roles = contract.policies.values().flat_map(|policy| &policy.spec.roles);
            let roles = roles.map(|role| role.name.as_str()).collect::<Vec<_>>().join(", ");
            match &self.role {
                Some(role) => bail!("no policy has the role {role:?}; the roles are: {roles}"),
                None => bail!("no policy has a role"),
            }
        };
        Ok(caller)
    }
}

/// A filter whose attribute is missing matches nothing, which would pass for an empty table.
async fn warn_of_missing_attributes(connection: &crate::call::Connection, given: &Attributes) {
    let Ok(catalog) = connection.catalog().await else { return };
    for name in catalog.filter_attributes().iter().filter(|name| !given.contains_key(*name)) {
        let role = connection.role();
        tracing::warn!(
            "the role {role} sees no rows of tables that it filters by :{name}; add --attribute {name}=VALUE"
        );
    }
}

/// Cancelled by Ctrl-C or SIGTERM. A second signal ends the process at once.
pub(crate) fn stop_signal() -> io::Result<tokio_util::sync::CancellationToken> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?);
    let stop = tokio_util::sync::CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        trigger.cancel();
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        std::process::exit(1);
    });
    Ok(stop)
}
