//! Passes one descriptor over a Unix socket, with a few bytes.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

pub(super) fn send(
    socket: BorrowedFd<'_>,
    text: &[u8],
    descriptor: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if descriptor.is_some() {
        attached.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    sendmsg(socket, &[IoSlice::new(text)], &mut attached, SendFlags::empty())?;
    Ok(())
}

/// Gives the number of bytes that came, and the descriptor if there was one.
pub(super) fn receive(
    socket: BorrowedFd<'_>,
    text: &mut [u8],
) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let got = rustix::io::retry_on_intr(|| {
        recvmsg(socket, &mut [IoSliceMut::new(text)], &mut attached, RecvFlags::empty())
    })?;
    let handed = attached.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut handed) => handed.next(),
        _ => None,
    });
    handed.iter().try_for_each(|it| fcntl(it, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).map(drop))?;
    Ok((got.bytes, handed))
}
