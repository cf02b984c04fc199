//! Sends the API's queries to a server over HTTP, or runs them on a temporary store in this
//! process.

use std::fmt;

use anyhow::{Context, anyhow};
use heapgauge_server::Refusal;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::remote::Remote;
use crate::temporary_store::TemporaryStore;

/// The most rows that the API gives.
pub const ALL_ROWS: usize = 10_000;

pub enum Api {
    Remote(Remote),
    Local(Box<TemporaryStore>),
}

/// The parameters of a request.
#[derive(Clone, Default)]
pub struct Query(Vec<(&'static str, String)>);

/// The API refused the value of a flag.
#[derive(Debug, thiserror::Error)]
#[error("--{flag}:{cause}")]
pub struct BadFlag {
    flag: String,
    cause: String,
}

#[derive(Deserialize)]
struct Problem {
    detail: String,
    parameter: Option<String>,
}

impl Query {
    /// A copy of the query with this parameter set. If `value` is `None`, the copy is unchanged.
    pub fn with(&self, name: &'static str, value: Option<impl ToString>) -> Self {
        let others = self.0.iter().filter(|(other, _)| *other != name || value.is_none()).cloned();
        Self(others.chain(value.as_ref().map(|value| (name, value.to_string()))).collect())
    }

    pub fn and(&self, name: &'static str, value: impl ToString) -> Self {
        self.with(name, Some(value))
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish())
    }
}

impl Api {
    pub fn answer<Answer: DeserializeOwned>(
        &self,
        route: &str,
        query: &Query,
    ) -> anyhow::Result<Answer> {
        serde_json::from_slice(&self.file(route, query)?)
            .context("the answer is not a heapgauge server's, or is an older one's")
    }

    pub fn file(&self, route: &str, query: &Query) -> anyhow::Result<Vec<u8>> {
        match self {
            Self::Remote(server) => server.file(route, query),
            Self::Local(store) => store.answer(route, &query.to_string()).map_err(explain),
        }
    }
}

impl Remote {
    fn file(&self, route: &str, query: &Query) -> anyhow::Result<Vec<u8>> {
        let (status, body) = self.get(&format!("/api/v1/{route}?{query}"))?;
        if status == 200 {
            return Ok(body);
        }
        Err(match serde_json::from_slice(&body) {
            Ok(Problem { detail, parameter: parameter @ Some(_) }) => {
                explain(Refusal { detail, parameter })
            }
            Ok(Problem { detail, .. }) if status == 401 => {
                anyhow!("{detail}; pass it with --token")
            }
            Ok(Problem { detail, .. }) => anyhow!("the server answered {status}: {detail}"),
            Err(_) => anyhow!("the server answered {status}"),
        })
    }
}

/// Rewords the API's complaint about a parameter as one about the flag that the user typed.
fn explain(Refusal { detail, parameter }: Refusal) -> anyhow::Error {
    let Some(name) = parameter else { return anyhow!(detail) };
    let cause = detail.strip_prefix(&format!("{name}:")).unwrap_or(&detail).to_owned();
    BadFlag { flag: name.replace('_', "-"), cause }.into()
}
