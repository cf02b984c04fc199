//! The API without a port, for commands that work on files. This is not part of the library's API.

use std::io::Read;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use tower::ServiceExt;

use crate::store::Store;
use crate::upload::{Destination, upload};
use crate::{DatabaseUrl, http};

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
        Ok(Self { routes: http::routes(store.clone(), Router::new()), store })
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
