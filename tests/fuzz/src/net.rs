//! The PROXY header.

#[path = "../../../src/net/buffers.rs"]
pub mod buffers;
#[path = "../../../src/net/error.rs"]
mod error;
#[path = "../../../src/net/proxy_header.rs"]
mod proxy_header;

use futures_util::FutureExt;

/// What a header says does not depend on what follows it, and none of that is read.
pub fn proxy_header(input: &[u8]) {
    let read = |mut input: &[u8]| {
        let peer = proxy_header::read(&mut input).now_or_never().unwrap();
        peer.ok().map(|peer| (peer, input.len()))
    };
    if let Some((peer, unread)) = read(input) {
        assert_eq!(read(&input[..input.len() - unread]), Some((peer, 0)));
    }
}
