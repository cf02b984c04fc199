//! The flags that say where events go, and the flush that ends every command.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use heapgauge_delivery::{Agent, Tally};
use heapgauge_terminal::{ConnectionFlags, values};

#[derive(Args)]
#[command(next_help_heading = "Delivery")]
pub struct DeliveryFlags {
    #[command(flatten)]
    connection: ConnectionFlags,

    /// Where batches wait until they are acknowledged [default: ~/.local/state/heapgauge/SERVER]
    #[arg(long, value_name = "DIR")]
    spool: Option<PathBuf>,

    /// The spool's size, past which the oldest batches are dropped and counted as lost
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = values::size)]
    spool_limit: u64,

    /// How long to wait for the last acknowledgement before exiting with 1
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = values::duration)]
    pub flush_timeout: Duration,
}

impl DeliveryFlags {
    pub fn start(&self) -> anyhow::Result<Agent> {
        let mut config = self.connection.config()?;
        config.spool = self.spool.clone();
        config.spool_limit_bytes = self.spool_limit;
        Ok(Agent::start(config)?)
    }

    /// Waits for the last acknowledgement, and fails unless the server accepted everything.
    pub fn flush(&self, agent: &Agent) -> anyhow::Result<()> {
        let Tally { stored, duplicates, refused, lost, .. } = agent.flush(self.flush_timeout)?;
        tracing::info!(stored, already_stored = duplicates, lost, "every batch is acknowledged");
        ensure!(refused == 0, "the server refused {refused} batch(es), for the reasons above");
        Ok(())
    }

    /// Like [`Self::flush`], but a lost batch is an error too. It is for commands that never drop
    /// batches to make room, where a loss can only mean a damaged spool file.
    pub fn flush_whole(&self, agent: &Agent) -> anyhow::Result<()> {
        self.flush(agent)?;
        let lost = agent.flush(Duration::ZERO)?.lost;
        ensure!(lost == 0, "{lost} spooled batch(es) were damaged, and are lost");
        Ok(())
    }
}
