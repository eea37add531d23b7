//! Keeps the kernel from pacing connections that never leave the machine.
//!
//! Where BBR is the default congestion control, it sets a timer for every few packets. Loopback has
//! no queue to protect, and the timers take up to half of the CPU time for large batches.

use std::net::SocketAddr;

use socket2::SockRef;

/// For a socket that is about to listen on `address` or connect to it. Pacing outlasts a later change.
pub(crate) fn avoid_pacing(socket: SockRef, address: SocketAddr) {
    if address.ip().to_canonical().is_loopback() {
        // Every kernel has Reno, and lets every user choose it.
        #[cfg(target_os = "linux")]
        let _works_either_way = socket.set_tcp_congestion(b"reno");
        #[cfg(not(target_os = "linux"))]
        let _ = socket;
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use socket2::{Domain, Socket, Type};

    use super::*;

    #[test]
    fn only_loopback_loses_the_default_congestion_control() {
        let new = || Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        let chosen = |address: &str| {
            let socket = new();
            avoid_pacing(SockRef::from(&socket), address.parse().unwrap());
            socket.tcp_congestion().unwrap()
        };
        for address in ["127.0.0.1:4000", "[::1]:4000", "[::ffff:127.0.0.6]:4000"] {
            assert!(chosen(address).starts_with(b"reno"), "{address}");
        }
        for address in ["0.0.0.0:4000", "192.0.2.1:9092"] {
            assert_eq!(chosen(address), new().tcp_congestion().unwrap(), "{address}");
        }
    }
}
