//! Texts that a client saves by name. They belong to no service, and never expire.

use super::transaction::values;
use super::{Result, Store};

impl Store {
    pub(crate) async fn setting(&self, name: &str) -> Result<Option<String>> {
        let select = "SELECT value FROM settings WHERE name = $1";
        let mut snapshot = self.snapshot().await?;
        let row: Option<(String,)> = snapshot.tx.fetch_optional(select, &values![name]).await?;
        Ok(row.map(|(value,)| value))
    }

    pub(crate) async fn save_setting(&self, name: &str, value: &str) -> Result<()> {
        let save = "INSERT INTO settings (name, value) VALUES ($1, $2)
                    ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        let mut tx = self.database.begin_write().await?;
        tx.execute(save, &values![name, value]).await?;
        tx.commit().await
    }
}
