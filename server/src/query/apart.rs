//! Runs queries on threads of their own. On the async workers, a heavy one would hold up ingest.

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// More queries than this wait their turn. Most would only wait for a connection to the database.
static THREADS: Semaphore = Semaphore::const_new(32);

/// Dropping the future stops the work at its next page of blocks or stacks.
pub(crate) async fn apart<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (thread, runtime, cancel) =
        (THREADS.acquire().await, Handle::current(), CancellationToken::new());
    let _cancel_on_drop = cancel.clone().drop_guard();
    let run = move || (runtime.block_on(cancel.run_until_cancelled(work)), drop(thread)).0;
    match tokio::task::spawn_blocking(run).await {
        Ok(Some(answer)) => answer,
        Err(failed) if failed.is_panic() => std::panic::resume_unwind(failed.into_panic()),
        // The runtime is shutting down, and is about to drop this future.
        Ok(None) | Err(_) => std::future::pending().await,
    }
}
