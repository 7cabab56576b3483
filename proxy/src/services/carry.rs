//! Carries a service's connections to the gateway.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

/// This is the gateway's own limit. Further connections wait.
const MAX_CONNECTIONS: usize = 256;

/// Serves each listener from now on, as the `host:port` beside it.
pub(crate) fn carry(
    listeners: Vec<(std::net::TcpListener, String)>,
    gateway_port: u16,
) -> io::Result<()> {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    for (listener, target) in listeners {
        listener.set_nonblocking(true)?;
        tokio::spawn(serve(TcpListener::from_std(listener)?, target, gateway_port, slots.clone()));
    }
    Ok(())
}

async fn serve(listener: TcpListener, target: String, gateway_port: u16, slots: Arc<Semaphore>) {
    let request: Arc<str> = format!("CONNECT {target} HTTP/1.1\r\nhost: {target}\r\n\r\n").into();
    loop {
        let Ok((caller, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let (slot, request) = (Arc::clone(&slots).acquire_owned().await, Arc::clone(&request));
        tokio::spawn(async move {
            _ = tunnel(caller, &request, gateway_port).await;
            drop(slot);
        });
    }
}

async fn tunnel(mut caller: TcpStream, request: &str, gateway_port: u16) -> io::Result<()> {
    let gateway = TcpStream::connect((Ipv4Addr::LOCALHOST, gateway_port)).await?;
    gateway.set_nodelay(true).and(caller.set_nodelay(true))?;
    let (mut gateway, mut head) = (BufReader::new(gateway), String::new());
    gateway.write_all(request.as_bytes()).await?;
    while gateway.read_line(&mut head).await? > "\r\n".len() {}
    if head.split(' ').nth(1) != Some("200") {
        // The caller must see a failure, and not an empty answer, so its connection is reset.
        return Ok(rustix::net::sockopt::set_socket_linger(&caller, Some(Duration::ZERO))?);
    }
    copy_bidirectional(&mut caller, &mut gateway).await.map(drop)
}
