//! Disks that can fill, and a Postgres that can be restarted.

use std::fs::{self, File};
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use heapgauge_system::{Running, eventually, run};
use rustix::process::Signal;
use tempfile::TempDir;

pub struct Disk(TempDir);

impl Disk {
    pub fn mount(size: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let options = format!("size={size},mode=1777");
        run(Command::new("mount")
            .args(["-t", "tmpfs", "-o", &options, "tmpfs"])
            .arg(folder.path()))
        .exited(0);
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn while_full(&self, wait: impl FnOnce()) {
        let filler = self.path().join("filler");
        let error = io::copy(&mut io::repeat(1), &mut File::create(&filler).unwrap()).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
        wait();
        fs::remove_file(filler).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        run(Command::new("umount").arg("--lazy").arg(self.path()));
    }
}

pub struct Postgres {
    process: Option<Running>,
    data: PathBuf,
    port: u16,
}

impl Postgres {
    pub fn start(disk: &Disk) -> Self {
        let data = disk.path().join("postgres");
        // Small log segments, so that a full disk soon stops the log too.
        let options =
            "--username heapgauge --auth trust --encoding UTF8 --no-locale --wal-segsize 1";
        run(program("initdb").args(options.split(' ')).arg(&data)).exited(0);
        // The port is below the range that the kernel gives to outgoing connections, so none of
        // those can take it while Postgres is down.
        let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
        let port = (rand::random_range(20_000..30_000)..).find(is_free).unwrap();
        let mut postgres = Self { process: None, data, port };
        postgres.revive();
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://heapgauge@127.0.0.1:{}/postgres", self.port)
    }

    /// Restarts Postgres. `SIGINT` shuts it down cleanly, and `SIGQUIT` as a crash would.
    pub fn restart(&mut self, signal: Signal) {
        let mut process = self.process.take().unwrap();
        process.signal(signal);
        process.finish();
        self.revive();
    }

    /// Starts it unless it runs, and waits until it is ready.
    pub fn revive(&mut self) {
        let port = self.port.to_string();
        eventually("Postgres is ready", || {
            if self.process.as_mut().is_none_or(Running::has_ended) {
                let mut command = program("postgres");
                command.args(["-h", "127.0.0.1", "-p", &port, "-k", "", "-D"]).arg(&self.data);
                self.process = Some(Running::start(&mut command));
            }
            let ready = run(program("pg_isready").args(["-h", "127.0.0.1", "-p", &port]));
            (ready.code == Some(0)).then_some(())
        });
    }
}

/// A command for one of Postgres's programs, under another user, since Postgres refuses to run as
/// root.
fn program(name: &str) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("Debian's postgresql is installed");
    let newest = versions.map(|entry| entry.unwrap().path()).max().unwrap();
    let mut command = Command::new("setpriv");
    command.args(["--reuid=postgres", "--regid=postgres", "--clear-groups"]);
    command.arg(newest.join("bin").join(name)).current_dir("/");
    command
}
