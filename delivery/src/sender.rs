//! The thread that streams the spool to a server, and reconnects when that fails.

mod call;

use std::collections::VecDeque;
use std::error::Error as _;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use heapgauge_proto::v1::{Outcome, SendResponse};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_rustls::rustls::RootCertStore;
use tonic::codegen::http::HeaderValue;
use tonic::transport::{ClientTlsConfig, Endpoint};
use tonic::{Code, Status};

use crate::outbox::Outbox;
use crate::{Config, Error, ServerUrl, backoff, parse_token};

/// How many batches may await acknowledgement. A slow server leaves the rest on disk.
const MOST_UNANSWERED: usize = 3;

/// How long a server that still answers pings may take over one batch.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(60);

/// Pings find a connection whose other end has vanished.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// How often to retry the files that could not be read, and one of the batches that the server was
/// too old to understand.
const REREAD_INTERVAL: Duration = Duration::from_secs(5);

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The sending thread. Dropping this stops it.
pub(crate) struct Sender {
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Sender {
    pub(crate) fn start(config: &Config, outbox: Arc<Outbox>) -> Result<Self, Error> {
        let authorization = config.token.as_deref().map(bearer).transpose()?;
        let (server, endpoint) = (config.server.clone(), endpoint(config)?);
        let send_loop =
            SendLoop { server, endpoint, authorization, outbox, failures: 0, said_too_old: false };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::Thread)?;
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("sender".into()).spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    () = send_loop.keep_sending() => {}
                    _ = stopped => {}
                }
            });
            // A name look-up that hangs must not keep the agent from exiting.
            runtime.shutdown_background();
        });
        Ok(Self { running: Some((stop, thread.map_err(Error::Thread)?)) })
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn endpoint(config: &Config) -> Result<Endpoint, Error> {
    let endpoint = Endpoint::from(config.server.uri().clone())
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_INTERVAL);
    let Some(authorities) = config.authorities()? else { return Ok(endpoint) };
    let mut trusted = RootCertStore::empty();
    trusted.add_parsable_certificates(authorities);
    // An IPv6 address is in brackets in a URL, and without them in a certificate.
    let host = config.server.uri().host().unwrap_or_default().trim_matches(['[', ']']);
    let tls = ClientTlsConfig::new().trust_anchors(trusted.roots).domain_name(host);
    endpoint
        .tls_config(tls.timeout(CONNECT_TIMEOUT))
        .map_err(|error| Error::Tls(root_cause(&Status::from_error(error.into()))))
}

fn bearer(token: &str) -> Result<HeaderValue, Error> {
    let token = parse_token(token).map_err(|_| Error::Token)?;
    let mut value: HeaderValue = format!("Bearer {token}").parse().map_err(|_| Error::Token)?;
    value.set_sensitive(true);
    Ok(value)
}

struct SendLoop {
    server: ServerUrl,
    endpoint: Endpoint,
    authorization: Option<HeaderValue>,
    outbox: Arc<Outbox>,
    /// Streams that have ended since the last acknowledgement.
    failures: u32,
    /// Whether the log has said, on this stream, that the server is too old.
    said_too_old: bool,
}

impl SendLoop {
    async fn keep_sending(mut self) {
        loop {
            while self.outbox.spool().len() == 0 {
                self.outbox.added().await;
            }
            if let Err(status) = self.stream().await {
                let cause = root_cause(&status);
                let news = match status.code() {
                    Code::Unauthenticated | Code::PermissionDenied => {
                        "refused, so check --token; spooling until it is accepted"
                    }
                    _ => "cannot send; spooling until it answers",
                };
                if self.outbox.set_failure(Some(&cause)) {
                    tracing::warn!(server = %self.server, cause, "{news}");
                }
            }
            self.outbox.spool().check_in_all();
            sleep(backoff::delay(self.failures, rand::random())).await;
            self.failures = self.failures.saturating_add(1);
        }
    }

    /// Runs one stream until it fails, or the server ends it with nothing left unanswered.
    async fn stream(&mut self) -> Result<(), Status> {
        let channel =
            self.endpoint.connect().await.map_err(|error| Status::from_error(error.into()))?;
        let (requests, outgoing) = mpsc::channel(MOST_UNANSWERED);
        let mut unanswered = VecDeque::new();
        self.said_too_old = false;
        // Queue batches before opening the call. Some proxies hold back the response's headers
        // until its first message, so waiting for the headers with nothing sent would never end.
        self.send_more(&requests, &mut unanswered);
        let opened =
            call::open(channel, self.server.prefix(), self.authorization.clone(), outgoing);
        let mut responses =
            timeout(ACKNOWLEDGEMENT_TIMEOUT, opened).await.map_err(|_| overdue())??;

        let mut deadline = Instant::now() + ACKNOWLEDGEMENT_TIMEOUT;
        let mut reread_at = Instant::now();
        loop {
            let idle = unanswered.is_empty();
            let put_off = idle && self.outbox.spool().len() > 0;
            let answered = tokio::select! {
                response = responses.message() => match response? {
                    Some(response) => self.settle(unanswered.pop_front(), &response).map(|()| true)?,
                    None if idle => return Ok(()),
                    None => return Err(Status::unavailable("the server ended the stream")),
                },
                () = self.outbox.added() => false,
                () = sleep_until(reread_at), if put_off => {
                    self.outbox.spool().check_in_all();
                    self.outbox.spool().retry_one();
                    reread_at = Instant::now() + REREAD_INTERVAL;
                    false
                }
                () = sleep_until(deadline), if !idle => return Err(overdue()),
            };
            if answered || idle {
                deadline = Instant::now() + ACKNOWLEDGEMENT_TIMEOUT;
            }
            self.send_more(&requests, &mut unanswered);
        }
    }

    fn send_more(&self, requests: &mpsc::Sender<Vec<u8>>, unanswered: &mut VecDeque<u64>) {
        while unanswered.len() < MOST_UNANSWERED
            && let Ok(permit) = requests.try_reserve()
            && let Some((ticket, batch)) = self.outbox.remove(|spool| spool.check_out_newest())
        {
            unanswered.push_back(ticket);
            permit.send(call::message(ticket, &batch));
        }
    }

    /// Applies the server's answer to the spool. `expected` is the ticket of the oldest unanswered
    /// batch.
    fn settle(&mut self, expected: Option<u64>, response: &SendResponse) -> Result<(), Status> {
        let SendResponse { ticket, reason, .. } = response;
        match response.outcome() {
            _ if expected != Some(*ticket) => return Err(Status::internal("answers out of order")),
            Outcome::Unspecified => return Err(Status::internal("an answer of an unknown kind")),
            Outcome::Stored => self.outbox.remove(|spool| spool.stored(*ticket)),
            Outcome::Duplicate => self.outbox.remove(|spool| spool.duplicate(*ticket)),
            Outcome::Refused => self.outbox.remove(|spool| spool.refused(*ticket, reason)),
            Outcome::Unsupported => {
                self.outbox.spool().unsupported(*ticket);
                // Warn once for each stream. The reason can differ with every batch, so warning
                // whenever it changed would flood the log.
                let is_news = !std::mem::replace(&mut self.said_too_old, true);
                self.outbox.set_failure(Some(reason));
                if is_news {
                    let news = "the server is too old for some batches; spooling them until it is upgraded";
                    tracing::warn!(server = %self.server, cause = reason, "{news}");
                }
                return Ok(());
            }
        }
        self.failures = 0;
        if !self.outbox.spool().awaits_newer_server() && self.outbox.set_failure(None) {
            tracing::info!(server = %self.server, "sending again");
        }
        Ok(())
    }
}

fn overdue() -> Status {
    Status::deadline_exceeded(format!("no answer in {ACKNOWLEDGEMENT_TIMEOUT:?}"))
}

/// The message of the innermost error, since the outer ones only say "transport error".
fn root_cause(status: &Status) -> String {
    let innermost = std::iter::successors(status.source(), |error| (*error).source()).last();
    match innermost {
        Some(error) => error.to_string(),
        None if status.message().is_empty() => status.code().to_string(),
        None => status.message().to_owned(),
    }
}
