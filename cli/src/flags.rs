//! The flags that say what a query is about, and where its answer comes from.

use std::path::PathBuf;
use std::sync::OnceLock;

use clap::Args;
use heapgauge_delivery::ServerUrl;
use heapgauge_server::answers::Services;
use heapgauge_terminal::{ConnectionFlags, moment, printable};

use crate::api::{Api, Query};
use crate::page::{self, Section, text};
use crate::remote::Remote;
use crate::temporary_store::{TemporaryStore, ensure_whole, print_notes};

#[derive(Args)]
pub struct FileFlags {
    /// JFR recordings and GC logs to read in place of a server, or folders and archives of them; - is standard input. Each is a service, named for its file
    #[arg(value_name = "FILE")]
    paths: Vec<PathBuf>,

    /// When the JVM started, for a GC log with no dates [default: from the time that the file was last written]
    #[arg(long, value_name = "TIME", value_parser = moment::start_time)]
    start_time: Option<i64>,
}

#[derive(Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionFlags {
    #[command(flatten)]
    connection: ConnectionFlags,

    /// Only this service
    #[arg(long, value_name = "NAME")]
    service: Option<String>,

    /// Only the instance with this id
    #[arg(long, value_name = "ID")]
    instance: Option<String>,

    /// Only instances whose labels match, as in '{region="eu",pod=~"a.*"}'
    #[arg(long)]
    selector: Option<String>,

    /// 14:03 or '2026-01-31 14:03' in this machine's zone, 1h for an hour ago, RFC 3339, or Unix time [default: all that is stored]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,

    /// The first moment to leave out
    #[arg(long, value_name = "TIME")]
    to: Option<String>,

    /// The application's own packages, as in com.acme,org.example [default: all but well-known libraries]
    #[arg(long, alias = "app-package", value_name = "PACKAGES")]
    app: Option<String>,

    /// `--from` and `--to` as the API takes them.
    #[arg(skip)]
    range: OnceLock<[Option<String>; 2]>,
}

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct FocusFlags {
    /// Only objects of this class, or waits for its locks, as in 'byte[]'
    #[arg(long, value_name = "NAME")]
    class: Option<String>,

    /// Only the thread of this name
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,

    /// Only stacks that pass through this method, as in com.shop.Cart.add or com.shop.Cart.add:41
    #[arg(long, value_name = "METHOD")]
    frame: Option<String>,

    /// Only stacks whose origin is this method, or this line of it
    #[arg(long, value_name = "METHOD")]
    origin: Option<String>,
}

impl FocusFlags {
    pub fn add_to(&self, query: &Query) -> Query {
        let Self { class, thread, frame, origin } = self;
        query
            .with("class", class.as_ref())
            .with("thread", thread.as_ref())
            .with("frame", frame.as_ref())
            .with("origin", origin.as_ref())
    }
}

#[derive(Args)]
pub struct QueryFlags {
    /// The most rows to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub limit: usize,

    /// Print the API's answer, and no tables
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub selection: SelectionFlags,
}

impl SelectionFlags {
    pub fn server(&self) -> anyhow::Result<Api> {
        Ok(Api::Remote(Remote::new(&self.connection.config()?)?))
    }

    /// The server's address, unless the answers come from files.
    pub fn server_url(&self, files: &FileFlags) -> Option<ServerUrl> {
        files.paths.is_empty().then(|| self.connection.server())
    }

    /// Runs `ask` on the files, or on the server if there are none. If a file is damaged, `ask`
    /// still runs on the readable part, and the command fails afterwards.
    pub fn ask(
        &self,
        files: &FileFlags,
        ask: impl FnOnce(&Api) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if files.paths.is_empty() {
            return ask(&self.server()?);
        }
        let store = TemporaryStore::new()?;
        let imported = store.import_all(&files.paths, files.start_time);
        print_notes(&imported);
        let api = Api::Local(store.into());
        if !api.answer::<Services>("services", &Query::default())?.services.is_empty() {
            ask(&api)?;
        }
        ensure_whole(&imported)
    }

    pub fn query(&self) -> Query {
        let [from, to] =
            self.range.get_or_init(|| time_range(["--from", "--to"], [&self.from, &self.to]));
        Query::default()
            .with("service", self.service.as_ref())
            .with("instance", self.instance.as_ref())
            .with("selector", self.selector.as_ref())
            .with("from", from.as_ref())
            .with("to", to.as_ref())
            .with("app", self.app.as_ref())
    }

    /// What to say if nothing matches. Empty tables for a mistyped name would read as good health.
    pub fn why_empty(&self, api: &Api) -> anyhow::Result<Option<String>> {
        if !api.answer::<Services>("services", &self.query())?.services.is_empty() {
            return Ok(None);
        }
        let all = api.answer::<Services>("services", &Query::default())?.services;
        let names = Vec::from_iter(all.iter().map(|service| printable(&service.name))).join(", ");
        Ok(Some(match api {
            Api::Local(_) => format!("No data matches. The files are these services: {names}."),
            Api::Remote(_) if all.is_empty() => {
                "The server has no data yet. Run `heapgauge-agent watch`, `import` or `simulate`."
                    .into()
            }
            Api::Remote(_) => format!("No data matches. The server has these services: {names}."),
        }))
    }
}

/// Converts times that were typed without a zone to UTC, using this machine's zone. The server's
/// zone may be a different one.
pub fn time_range(
    [from_flag, to_flag]: [&str; 2],
    [from, to]: [&Option<String>; 2],
) -> [Option<String>; 2] {
    let start = from.as_ref().and_then(|text| moment::local(from_flag, text, None));
    let after = start.or_else(|| from.as_ref()?.parse().ok());
    let end = to.as_ref().and_then(|text| moment::local(to_flag, text, after));
    [(start, from), (end, to)]
        .map(|(local, typed)| local.map(|time| time.to_string()).or(typed.clone()))
}

impl QueryFlags {
    pub fn query(&self) -> Query {
        self.selection.query().and("limit", self.limit)
    }

    /// Prints the answer of `route` as JSON, or else the sections.
    pub fn show(
        &self,
        files: &FileFlags,
        (route, query): (&str, &Query),
        sections: impl FnOnce(&Api) -> anyhow::Result<Vec<Section>>,
    ) -> anyhow::Result<()> {
        self.selection.ask(files, |api| {
            if self.json {
                return page::print_json(&api.answer(route, query)?);
            }
            let sections = sections(api)?;
            if let Some(why) = self.selection.why_empty(api)? {
                eprintln!("{why}");
                return Ok(());
            }
            text::show(&sections)
        })
    }
}
