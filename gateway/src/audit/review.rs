//! `rowveil audit`: reading the trail back.

mod html;
mod list;
mod report;
mod saved;
mod show;
mod trail;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use crate::author::text::printable;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    place: trail::Place,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Explain one call: who asked, under what policy, from where, and what was done to the data
    #[command(after_help = "Examples:\n  rowveil audit show op_6b38c1f2…\n  \
        rowveil audit show op_6b38c1f2… --html > call.html\n  rowveil audit show op_6b38c1f2… --reply saved.json")]
    Show(show::Args),
    /// Check that no record was changed, removed or moved
    #[command(after_help = "Examples:\n  rowveil audit verify\n  \
        kubectl logs deploy/rowveil | rowveil audit verify --keys ./rowveil-keys --from -")]
    Verify(verify::Args),
    /// List calls, reveals and anomalies, the newest last
    #[command(after_help = "Examples:\n  rowveil audit list --column customers.email --since 24h\n  \
        rowveil audit list --caller support-agent --outcome refused")]
    List(list::Args),
}

impl Args {
    pub async fn run(self, default_state: PathBuf) -> anyhow::Result<ExitCode> {
        let mut trail = self.place.open(default_state)?;
        let sound = match self.command {
            Command::Show(args) => show::run(args, &mut trail).await?,
            Command::Verify(args) => verify::run(args, &mut trail).await?,
            Command::List(args) => list::run(args, &mut trail).await?,
        };
        Ok(if sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// `1 row`, `2 rows`.
fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
