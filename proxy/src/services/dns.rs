//! Answers for the listed names, where a sandbox cannot have an `/etc/hosts` of its own.
//!
//! This is DNS over TCP (RFC 1035, section 4). No question is ever passed on.

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

pub(crate) const PORT: u16 = 53;
/// Further connections wait.
const MAX_CONNECTIONS: usize = 32;
const OPEN_FOR: Duration = Duration::from_secs(5);
const HEADER: usize = 12;
/// The type `A`, in the class `IN`.
const ADDRESS: [u8; 4] = [0, 1, 0, 1];
const NO_SUCH_NAME: u8 = 3;

type Names = BTreeMap<String, Ipv4Addr>;

pub(crate) async fn serve(listener: TcpListener, names: Names) {
    let (names, slots) = (Arc::new(names), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        let Ok((caller, _)) = listener.accept().await else {
            sleep(Duration::from_secs(1)).await;
            continue;
        };
        let names = Arc::clone(&names);
        tokio::spawn(async move {
            _ = timeout(OPEN_FOR, converse(caller, &names)).await;
            drop(slot);
        });
    }
}

async fn converse(mut caller: TcpStream, names: &Names) -> io::Result<()> {
    caller.set_nodelay(true)?;
    loop {
        let mut query = vec![0; caller.read_u16().await?.into()];
        caller.read_exact(&mut query).await?;
        let reply = answer(&query, names).ok_or(io::ErrorKind::InvalidData)?;
        let length = u16::try_from(reply.len()).map_err(io::Error::other)?;
        caller.write_all(&[&length.to_be_bytes()[..], &reply].concat()).await?;
    }
}

fn answer(query: &[u8], names: &Names) -> Option<Vec<u8>> {
    let (mut labels, mut rest) = (Vec::new(), query.get(HEADER..)?);
    while let (&length @ 1.., after) = rest.split_first()? {
        let (label, after) = after.split_at_checked(length.into())?;
        labels.push(String::from_utf8_lossy(label).to_ascii_lowercase());
        rest = after;
    }
    let (kind, extra) = rest.get(1..)?.split_first_chunk()?;
    let (id, question) = (query.get(..2)?, query.get(HEADER..query.len() - extra.len())?);
    let known = names.get(&labels.join("."));
    let address = known.filter(|_| *kind == ADDRESS);
    // The flags say that this is a reply, with authority and recursion.
    let flags = [0x85, 0x80 | if known.is_some() { 0 } else { NO_SUCH_NAME }];
    let counts = [0, 1, 0, address.is_some().into(), 0, 0, 0, 0];
    // A record points at the question's name, and holds four bytes for a minute.
    let record = |it: &Ipv4Addr| {
        [&[0xc0, HEADER as u8][..], &ADDRESS, &[0, 0, 0, 60, 0, 4], &it.octets()].concat()
    };
    Some([id, &flags, &counts, question, &address.map(record).unwrap_or_default()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_that_is_cut_short_gets_no_answer() {
        let names = Names::from([("a.test".into(), Ipv4Addr::new(127, 77, 0, 1))]);
        let query = b"id\x01\0\0\x01\0\0\0\0\0\0\x01A\x04test\0\0\x01\0\x01";
        assert!(answer(query, &names).unwrap().ends_with(&[127, 77, 0, 1]));
        assert!((0..query.len()).all(|length| answer(&query[..length], &names).is_none()));
    }
}
