//! Stopping a simulation.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use heapgauge_agent::{Agent, Config, Simulate, Stop};
use heapgauge_runtime::{Options, Scenario};
use tempfile::TempDir;

const ENDLESS_SETUP: &str = "
    version = 1
    name = 'endless'
    setup = 'start'
    threads = [{ name = 'main', run = 'main' }]
    functions.start.steps = [{ repeat = 1000000000, steps = [{ work = 1000000000 }] }]
    functions.main.steps = [{ work = 1 }]";

#[test]
fn a_stop_ends_a_setup_that_would_never_finish() {
    let (spool, silent) = (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut config = Config::new(silent.local_addr().unwrap().to_string().parse().unwrap());
    config.spool = Some(spool.path().to_owned());
    let agent = Agent::start(config).unwrap();
    let simulate = Simulate {
        scenario: Scenario::parse(ENDLESS_SETUP).unwrap(),
        options: Options::default(),
        duration: None,
        service: "endless".into(),
        labels: BTreeMap::new(),
    };

    let (stop, (ended, has_ended)) = (Stop::default(), channel());
    let seen = stop.clone();
    thread::spawn(move || ended.send(simulate.run(&agent, &seen)));
    stop.request();
    has_ended.recv_timeout(Duration::from_secs(30)).expect("the setup went on").unwrap();
}
