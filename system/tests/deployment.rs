//! The files in `deploy/` and the compose file, as far as they run without Grafana or containers.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use heapgauge_system::jvm::Jdk;
use heapgauge_system::{
    Running, Server, binary, eventually, http_get, http_post, isolated, public_recording, run,
    source, tool,
};
use serde_json::{Value, json};
use tempfile::TempDir;

fn files(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(source(folder)).unwrap().map(|entry| entry.unwrap().path())
}

fn start_prometheus(folder: &Path, server: &str) -> (Running, String) {
    let config = fs::read_to_string(source("deploy/prometheus/prometheus.yml")).unwrap();
    fs::write(
        folder.join("prometheus.yml"),
        config.replace("server:4780", server).replace("15s", "3s").replace("/run/secrets/", ""),
    )
    .unwrap();
    fs::write(folder.join("heapgauge-read-token"), "unused").unwrap();
    fs::copy(source("deploy/prometheus/alerts.yml"), folder.join("alerts.yml")).unwrap();
    let mut command = Command::new("prometheus");
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]);
    let mut prometheus = Running::start(command.current_dir(folder));
    let address = prometheus.logged(r#"msg="Listening on" address="#);
    (prometheus, format!("http://{address}"))
}

/// Whether a panel's query gives anything for a service.
fn has_data(target: &Value, service: &str, server: &str, prometheus: &str) -> bool {
    let filled = |text: &Value| {
        text.as_str().unwrap().replace("$service", service).replace("$__rate_interval", "1m")
    };
    if target["expr"].is_string() {
        let form = format!("query={}", filled(&target["expr"]).replace('+', "%2B"));
        let as_form = ("content-type", "application/x-www-form-urlencoded");
        let (status, answer) =
            http_post(&format!("{prometheus}/api/v1/query"), as_form, form.as_bytes());
        assert!(status == 200 || status == 503, "{target}: {answer}");
        let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
        return answer["data"]["result"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|series| series["value"][1] != "NaN");
    }
    let (method, field) = if target["queryType"] == "profile" {
        ("SelectMergeStacktraces", "flamegraph")
    } else {
        ("SelectSeries", "series")
    };
    let request = json!({
        "profileTypeID": target["profileTypeId"], "labelSelector": filled(&target["labelSelector"]),
        "groupBy": target["groupBy"], "limit": target["limit"],
        "start": 1_600_000_000_000u64, "end": 4_000_000_000_000u64, "step": 86_400,
    });
    let url = format!("{server}/querier.v1.QuerierService/{method}");
    let (status, answer) =
        http_post(&url, ("content-type", "application/json"), request.to_string().as_bytes());
    assert_eq!(status, 200, "{target}: {answer}");
    answer.contains(&format!("\"{field}\""))
}

#[test]
fn prometheus_scrapes_the_demo_and_every_query_of_every_dashboard_gets_data() {
    let folder = TempDir::new().unwrap();
    let mut demo = Running::start(
        binary("heapgauge").args(["demo", "--listen", "127.0.0.1:0"]).env("TMPDIR", folder.path()),
    );
    let address = demo.logged("address=");
    let server = format!("http://{address}");
    let (_prometheus, prometheus) = start_prometheus(folder.path(), &address);
    // The built-in runtime has no java.util.concurrent locks, and samples neither CPU nor malloc.
    for (service, file) in [
        ("kafka", "asprof-jdk17-kafka.jfr.gz"),
        ("cpu", "async-profiler/cpu-alloc-lock-jdk25.jfr"),
        ("malloc", "async-profiler/nativemem-jdk25.jfr"),
    ] {
        let (url, file) =
            (format!("{server}/ingest?format=jfr&name={service}"), public_recording(file));
        assert_eq!(http_post(&url, ("accept", "*/*"), &fs::read(file).unwrap()).0, 200);
    }

    let data_sources =
        fs::read_to_string(source("deploy/grafana/provisioning/datasources/heapgauge.yaml"))
            .unwrap();
    let mut queries = 0;
    for file in files("deploy/grafana/dashboards") {
        let dashboard: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        for panel in dashboard["panels"].as_array().unwrap() {
            assert!(
                data_sources
                    .contains(&format!("uid: {}\n", panel["datasource"]["uid"].as_str().unwrap()))
            );
            for target in panel["targets"].as_array().unwrap() {
                let has_data = |service: &&str| has_data(target, service, &server, &prometheus);
                eventually(&format!("{target} gets data"), || {
                    ["shop", "images", "kafka", "cpu", "malloc", "bank", "chat", "indexer"]
                        .into_iter()
                        .find(has_data)
                });
                queries += 1;
            }
        }
        for variable in dashboard["templating"]["list"].as_array().unwrap() {
            let query = variable["query"]
                .as_str()
                .unwrap()
                .trim_start_matches("label_values(")
                .trim_end_matches(')');
            let (metric, label) = query.split_once(", ").unwrap();
            let url = format!("{prometheus}/api/v1/label/{label}/values?match%5B%5D={metric}");
            eventually("the variable has values", || {
                http_get(&url).1.contains("\"shop\"").then_some(())
            });
        }
    }
    assert!(queries >= 44, "{queries}");
    let stalls = json!({"expr": r#"heapgauge_findings{code="allocation_stalls"}"#});
    eventually("the overload shows", || has_data(&stalls, "", &server, &prometheus).then_some(()));

    for query in ["", "?per_instance=true"] {
        fs::write(folder.path().join("page"), http_get(&format!("{server}/metrics{query}")).1)
            .unwrap();
        let checked = run(Command::new("sh")
            .args(["-c", "promtool check metrics < page"])
            .current_dir(&folder))
        .exited(0);
        assert_eq!(checked.stdout + &checked.stderr, "");
    }
}

#[test]
fn every_finding_has_a_panel_and_every_alert_names_findings_that_exist() {
    let server = Server::start();
    let description = http_get(&format!("{}/openapi.json", server.url())).1;
    let description: Value = serde_json::from_str(&description).unwrap();
    let known = description["components"]["schemas"]["Code"]["enum"].as_array().unwrap();
    let known = BTreeSet::from_iter(known.iter().map(|code| code.as_str().unwrap().to_owned()));
    let named_in = |file: PathBuf| {
        let text = fs::read_to_string(file).unwrap().replace('\\', "").replace("=~", "=");
        let lists = text.split("code=\"").skip(1).map(|rest| rest.split('"').next().unwrap());
        Vec::from_iter(lists.flat_map(|list| list.split('|')).map(str::to_owned))
    };
    assert_eq!(BTreeSet::from_iter(files("deploy/grafana/dashboards").flat_map(named_in)), known);
    let alerts = named_in(source("deploy/prometheus/alerts.yml"));
    assert!(!alerts.is_empty() && alerts.iter().all(|code| known.contains(code)), "{alerts:?}");
}

#[test]
fn the_compose_files_own_commands_run_against_postgres() {
    let config =
        run(tool("docker-compose").args(["config", "--format", "json"]).current_dir(source("")))
            .exited(0);
    let services = serde_json::from_str::<Value>(&config.stdout).unwrap()["services"].clone();
    for service in services.as_object().unwrap().values() {
        assert!(
            service["ports"]
                .as_array()
                .into_iter()
                .flatten()
                .all(|port| port["host_ip"] == "127.0.0.1")
        );
    }

    // Only the names of other containers, and the port, differ from what the file says.
    let folder = TempDir::new().unwrap();
    let postgres =
        env::var("HEAPGAUGE_TEST_POSTGRES").expect("HEAPGAUGE_TEST_POSTGRES names a server");
    let database = format!("compose_{}", std::process::id());
    run(Command::new("psql").args([
        &format!("{postgres}/postgres"),
        "--command",
        &format!("CREATE DATABASE {database}"),
    ]))
    .exited(0);
    let words = |name: &str| {
        services[name]["command"]
            .as_array()
            .unwrap()
            .iter()
            .map(|word| word.as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let start = |name: &str, mut command: Command, server: &str| {
        for (variable, value) in services[name]["environment"].as_object().unwrap() {
            let value = value
                .as_str()
                .unwrap()
                .replace("0.0.0.0:4780", "127.0.0.1:0")
                .replace("server:4780", server);
            command.env(
                variable,
                value.replace(
                    "postgres://heapgauge@postgres/heapgauge",
                    &format!("{postgres}/{database}"),
                ),
            );
        }
        Running::start(
            command.args(&words(name)[1..]).env("HOME", folder.path()).env_remove("XDG_STATE_HOME"),
        )
    };
    let mut server = start("server", binary(&words("server")[0]), "");
    let address = server.logged("address=");
    assert!(server.stderr().contains(&database));
    let _agent = start("agent", binary(&words("agent")[0]), &address);

    // `watch --all` must see the JVM and nothing else, as it would in the JVM's container.
    let mut shared = isolated();
    shared.args(["sh", "-c", r#""$JAVA" $ARGUMENTS & exec "$0" "$@""#]);
    shared
        .env("JAVA", Jdk::new(25).tool("java").get_program())
        .env("ARGUMENTS", words("catalogue")[1..].join(" "));
    shared
        .current_dir(source("deploy/example"))
        .arg(binary(&words("catalogue-agent")[0]).get_program());
    let _catalogue = start("catalogue-agent", shared, &address);

    assert_eq!(http_get(&format!("http://{address}/readyz")).0, 200);
    assert_eq!(http_get(&format!("http://{address}/metrics")).0, 401);
    let token = services["grafana"]["environment"]["HEAPGAUGE_READ_TOKEN"].as_str().unwrap();
    for (service, site) in [("shop", "shop.Pricing.quote"), ("catalogue", "Catalogue.refresh")] {
        let mut export = binary("heapgauge");
        export.args(["export", "--format", "folded", "--service", service]);
        export.args(["--server", &address, "--token", token]);
        eventually(&format!("{service} has samples"), || {
            run(&mut export).stdout.contains(site).then_some(())
        });
    }
}

#[test]
fn systemd_accepts_the_units() {
    let folder = TempDir::new().unwrap();
    let built = Path::new(binary("heapgauge").get_program()).parent().unwrap().to_owned();
    for unit in files("deploy/systemd") {
        let installed =
            fs::read_to_string(&unit).unwrap().replace("/usr/local/bin", built.to_str().unwrap());
        let copy = folder.path().join(unit.file_name().unwrap());
        fs::write(&copy, installed).unwrap();
        let verified = run(Command::new("systemd-analyze").arg("verify").arg(copy)).exited(0);
        assert!(!verified.stderr.contains("heapgauge"), "{verified:?}");
    }
}
