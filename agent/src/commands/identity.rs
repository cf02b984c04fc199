//! The flags that say whose events these are.

use std::collections::BTreeMap;

use clap::Args;
use heapgauge_model::limits::USER_LABELS;
use heapgauge_model::{AppPackages, Instance};
use heapgauge_terminal::bad_usage;

#[derive(Args)]
#[command(next_help_heading = "Identity")]
pub struct IdentityFlags {
    /// The service to store events under [default: named for the source]
    #[arg(long, value_name = "NAME", value_parser = service)]
    pub service: Option<String>,

    /// A label for selectors to match; repeat for more
    #[arg(long, value_name = "K=V", value_parser = label)]
    label: Vec<(String, String)>,

    /// Several labels in one value, for an environment variable
    #[arg(long, value_name = "K=V,K=V", value_parser = label, value_delimiter = ',')]
    labels: Vec<(String, String)>,

    /// A package of the application's own code, for origins; repeat for more [default: all but well-known libraries]
    #[arg(long, value_name = "PACKAGE")]
    app_package: Vec<String>,
}

impl IdentityFlags {
    /// The user's labels. Of two with one name the later wins, and `--label` beats `--labels`.
    pub fn labels(&self) -> BTreeMap<String, String> {
        let mut labels: BTreeMap<_, _> = self.labels.iter().chain(&self.label).cloned().collect();
        if labels.len() > USER_LABELS {
            bad_usage(format!("there are {} labels; the limit is {USER_LABELS}", labels.len()));
        }
        let packages = AppPackages::parse(&self.app_package.join(",")).to_string();
        if !packages.is_empty() {
            Instance::validate_label(AppPackages::LABEL, &packages)
                .unwrap_or_else(|error| bad_usage(error));
            labels.insert(AppPackages::LABEL.into(), packages);
        }
        labels
    }
}

fn service(text: &str) -> Result<String, String> {
    let name = text.trim();
    Instance::validate_service(name).map_err(|error| error.to_string())?;
    Ok(name.to_owned())
}

fn label(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as region=eu")?;
    let (name, value) = (name.trim(), value.trim());
    Instance::validate_label(name, value).map_err(|error| error.to_string())?;
    Ok((name.to_owned(), value.to_owned()))
}
