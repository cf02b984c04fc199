//! `heapgauge serve`.

use std::net::{SocketAddr, ToSocketAddrs};

use clap::Args;
use clap::error::ErrorKind;
use heapgauge_agent::process::on_termination;
use heapgauge_server::{Config, DatabaseUrl, Server, StartError};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

#[derive(Args)]
pub struct ServeFlags {
    #[command(flatten)]
    listen: ListenFlags,

    /// Where to store events: sqlite://PATH or postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, value_name = "URL", default_value = "sqlite://heapgauge.db")]
    database: String,
}

#[derive(Args)]
pub struct ListenFlags {
    /// The address for both gRPC and HTTP
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:4780", value_parser = address)]
    listen: SocketAddr,

    /// Allow listening beyond loopback, where anyone who can connect may read and write
    #[arg(long)]
    no_auth: bool,
}

pub fn run(flags: &ServeFlags) -> anyhow::Result<()> {
    // Parsed here, since clap would print a bad value with its password.
    let database =
        flags.database.parse().unwrap_or_else(|cause| bad_usage(format!("--database: {cause}")));
    let (stop, stopped) = oneshot::channel::<()>();
    on_termination(move || drop(stop))?;
    Runtime::new()?.block_on(async {
        let server = flags.listen.bind(database).await?;
        Ok(server.run(async { drop(stopped.await) }).await?)
    })
}

impl ListenFlags {
    pub async fn bind(&self, database: DatabaseUrl) -> anyhow::Result<Server> {
        let mut config = Config::new(self.listen, database);
        config.no_auth = self.no_auth;
        match Server::bind(config).await {
            Err(error @ StartError::Exposed(_)) => bad_usage(error.to_string()),
            bound => Ok(bound?),
        }
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let expected = |cause: String| format!("{cause}; expected HOST:PORT, such as 127.0.0.1:4780");
    let addresses = text.trim().to_socket_addrs().map_err(|error| expected(error.to_string()))?;
    // Agents send to 127.0.0.1 by default, so `localhost` had better mean that.
    addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| expected("the host has no address".into()))
}

pub fn bad_usage(message: String) -> ! {
    clap::Error::raw(ErrorKind::InvalidValue, message + "\n").exit()
}
