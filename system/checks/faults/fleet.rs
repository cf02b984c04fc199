//! The processes under test.

use std::sync::Arc;

use heapgauge_system::{Running, Server, binary, eventually, http_get};
use rustix::process::Signal;
use tokio::runtime::Runtime;

use crate::machine::{Disk, Postgres};
use crate::relay::Relay;
use crate::wire::Wire;

pub const AGENTS: usize = 3;

/// Retention so short that roll-ups run all the time, and that a dead instance's slices and minutes
/// expire while its batches are still arriving.
const RETENTION: &str = "--raw-retention 2s --minute-retention 6s";

pub struct Fleet {
    agents: Vec<Running>,
    pub servers: [Server; 2],
    postgres: Option<Postgres>,
    pub database: String,
    pub relay: Arc<Relay>,
    pub wires: [Wire; AGENTS],
    pub database_disk: Disk,
    pub spool_disks: [Disk; AGENTS],
    /// How many spool files were damaged so that they no longer say which batch they held.
    pub beheaded: usize,
    pub runtime: Runtime,
}

impl Fleet {
    pub fn start(on_postgres: bool) -> Self {
        let (runtime, database_disk) = (Runtime::new().unwrap(), Disk::mount("256m"));
        let postgres = on_postgres.then(|| Postgres::start(&database_disk));
        let file = format!("sqlite://{}/heapgauge.db", database_disk.path().display());
        let database = postgres.as_ref().map_or(file, Postgres::url);
        let servers = [(); 2].map(|()| Server::start_with(&database, RETENTION));
        let (relay, address) = runtime.block_on(Relay::start(servers.each_ref().map(Server::url)));
        let mut fleet = Self {
            agents: Vec::new(),
            servers,
            postgres,
            database,
            relay,
            wires: [(); AGENTS].map(|()| runtime.block_on(Wire::lay(address))),
            database_disk,
            spool_disks: [(); AGENTS].map(|()| Disk::mount("1m")),
            beheaded: 0,
            runtime,
        };
        fleet.agents = (0..AGENTS).map(|agent| fleet.start_agent(agent)).collect();
        fleet
    }

    fn start_agent(&self, agent: usize) -> Running {
        let mut command = binary("heapgauge-agent");
        command.args(
            "simulate --scenario quiet --service fleet --spool-limit 16KiB --flush-timeout 90s"
                .split(' '),
        );
        command.args(["--server", &format!("http://{}", self.wires[agent].address), "--spool"]);
        let running = Running::start(command.arg(self.spool_disks[agent].path().join("spool")));
        // An agent sets up its signal handlers before it starts threads. Signalling it any sooner
        // would kill it instead of stopping it.
        let threads = || std::fs::read_dir(format!("/proc/{}/task", running.id())).unwrap().count();
        eventually("the agent runs", || (threads() > 3).then_some(()));
        running
    }

    pub fn restart_agent(&mut self, agent: usize, signal: Signal, meanwhile: impl FnOnce()) {
        let mut running = self.agents.remove(agent);
        running.signal(signal);
        assert_eq!(running.finish().code, (signal == Signal::TERM).then_some(0));
        meanwhile();
        self.agents.insert(agent, self.start_agent(agent));
    }

    /// Restarts the database with a signal. SQLite runs inside the servers, so with SQLite both
    /// servers are restarted.
    pub fn restart_database(&mut self, signal: Signal) {
        match &mut self.postgres {
            Some(postgres) => postgres.restart(signal),
            None => {
                self.servers.iter_mut().for_each(|server| drop(server.stop(Signal::KILL)));
                self.servers.iter_mut().for_each(Server::restart);
            }
        }
    }

    /// Starts Postgres again if it has exited, as it can when its disk is full.
    pub fn revive_database(&mut self) {
        self.postgres.iter_mut().for_each(Postgres::revive);
    }

    /// Stops the agents, once they have sent everything.
    pub fn drain(&mut self) {
        self.agents.drain(..).for_each(|agent| drop(agent.stop()));
        for server in &self.servers {
            let ready = || http_get(&format!("{}/readyz", server.url())).0 == 200;
            eventually("the server is ready", || ready().then_some(()));
        }
        self.relay.settle();
    }
}
