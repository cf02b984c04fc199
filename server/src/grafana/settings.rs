//! Drilldown's settings page.
//!
//! The settings are one short text, which the server stores and never acts on. All of Grafana's
//! users share them, so saving takes an ingest token, as every other change does. Drilldown saves
//! only when someone asks it to, and otherwise works with a read token.

use serde_json::{Map, Value};

use super::connect::Code;
use super::{Result, wire};
use crate::query::QueryError;
use crate::store::Store;

const NAME: &str = "pluginSettings";
const MOST_BYTES: usize = 16 << 10;

pub(super) async fn get(
    store: &Store,
    _: wire::GetSettingsRequest,
) -> Result<wire::GetSettingsResponse> {
    let saved = store.setting(NAME).await.map_err(QueryError::from)?;
    let settings = Vec::from_iter(saved.map(|value| wire::Setting { name: NAME.into(), value }));
    Ok(wire::GetSettingsResponse { settings })
}

pub(super) async fn set(
    store: &Store,
    request: wire::SetSettingsRequest,
) -> Result<wire::SetSettingsResponse> {
    let Some(setting) = request.setting.filter(|setting| setting.name == NAME) else {
        return Err(Code::InvalidArgument.because(format!("name: only {NAME} is kept")));
    };
    // Drilldown parses this value on every page and fills in the fields that it lacks, so anything
    // but a JSON object would break all of them.
    if setting.value.len() > MOST_BYTES
        || serde_json::from_str::<Map<String, Value>>(&setting.value).is_err()
    {
        return Err(Code::InvalidArgument
            .because(format!("value: expected a JSON object of at most {MOST_BYTES} bytes")));
    }
    store.save_setting(NAME, &setting.value).await.map_err(QueryError::from)?;
    Ok(wire::SetSettingsResponse { setting: Some(setting) })
}
