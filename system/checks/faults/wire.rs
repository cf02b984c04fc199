//! A TCP link whose connections can go silent without closing, as when a cable is pulled.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

pub struct Wire {
    pub address: SocketAddr,
    silence: Arc<Notify>,
}

impl Wire {
    pub async fn lay(to: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let wire = Self { address: listener.local_addr().unwrap(), silence: Arc::default() };
        let silence = wire.silence.clone();
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let (mut far, silence) = (TcpStream::connect(to).await.unwrap(), silence.clone());
                tokio::spawn(async move {
                    tokio::select! {
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => return,
                        () = silence.notified() => {}
                    }
                    std::future::pending::<()>().await;
                });
            }
        });
        wire
    }

    /// Makes the open connections go silent. Connections that are made later work.
    pub fn go_silent(&self) {
        self.silence.notify_waiters();
    }
}
