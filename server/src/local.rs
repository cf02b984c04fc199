//! A store without a port, for commands that need no server. This is not part of the library's API.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use tower::ServiceExt;

use crate::store::Store;
use crate::upload::{Destination, upload};
use crate::{DatabaseUrl, Retention, http};

type Error = Box<dyn std::error::Error + Send + Sync>;

/// A store and its routes, in this process.
pub struct Local {
    store: Arc<Store>,
    routes: Router,
}

impl Local {
    /// Opens a database.
    pub async fn open(database: &DatabaseUrl) -> Result<Self, Error> {
        let store = Arc::new(Store::open(database).await?);
        Ok(Self { routes: http::routes(store.clone(), Arc::default(), Router::new()), store })
    }

    /// Opens a database, but does not create one: a mistyped path must not pass for an empty store.
    pub async fn open_existing(database: &DatabaseUrl) -> Result<Self, Error> {
        database.file().map(Path::metadata).transpose()?;
        Self::open(database).await
    }

    /// Rolls up and expires all that is due.
    pub async fn sweep(&self, retention: &Retention) -> Result<(), Error> {
        while self.store.sweep(retention).await? {}
        Ok(())
    }

    /// Deletes a service and all its data. False if there is none of that name.
    pub async fn delete_service(&self, name: &str) -> Result<bool, Error> {
        Ok(self.store.delete_service(name).await?)
    }

    /// Copies a SQLite database to a new file.
    pub async fn back_up(&self, path: &Path) -> Result<(), Error> {
        Ok(self.store.back_up(path).await?)
    }

    /// Stores a recording, or its whole chunks before any damage.
    pub async fn import(
        &self,
        recording: impl Read + Send + 'static,
        service: String,
    ) -> Result<(), Error> {
        Ok(upload(
            &self.store,
            recording,
            Destination { service, ..Destination::default() },
            u64::MAX,
        )
        .await
        .map(drop)?)
    }

    /// The status and body that a server would answer with.
    pub async fn get(&self, path_and_query: &str) -> Result<(u16, Vec<u8>), Error> {
        let request = Request::get(path_and_query).body(Body::empty())?;
        let (head, body) = self.routes.clone().oneshot(request).await?.into_parts();
        Ok((head.status.as_u16(), axum::body::to_bytes(body, usize::MAX).await?.into()))
    }
}
