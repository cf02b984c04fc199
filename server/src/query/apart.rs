//! Runs queries on threads of their own. On the async workers, a heavy one would hold up ingest.

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// The most queries that run at once; others wait their turn. More threads would not help, since
/// most would only wait for a database connection.
static THREADS: Semaphore = Semaphore::const_new(32);

/// Runs a query on a thread of its own. Dropping the returned future stops the query when it next
/// fetches a page of blocks or stacks.
pub(crate) async fn apart<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (thread, runtime, cancel) =
        (THREADS.acquire().await, Handle::current(), CancellationToken::new());
    let _cancel_on_drop = cancel.clone().drop_guard();
    let run = move || (runtime.block_on(cancel.run_until_cancelled(work)), drop(thread)).0;
    match tokio::task::spawn_blocking(run).await {
        Ok(Some(answer)) => answer,
        Err(failed) if failed.is_panic() => std::panic::resume_unwind(failed.into_panic()),
        // The task was cancelled although this future is still alive, which happens only when the
        // runtime shuts down. The runtime is about to drop this future too.
        Ok(None) | Err(_) => std::future::pending().await,
    }
}
