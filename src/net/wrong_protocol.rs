//! Tells from a client's first bytes that it speaks something else than the port does.

/// The cause and the fix, if these four bytes are a known start of something other than a frame.
pub(crate) fn detect_wrong_protocol(first: [u8; 4]) -> Option<&'static str> {
    match &first {
        [0x16, 0x03, ..] => Some(
            "the client speaks TLS, but this port is plaintext; set `security.protocol=PLAINTEXT` \
             on the client, or add `[listen.tls]` to the bridge's config",
        ),
        b"GET " | b"POST" | b"PUT " | b"HEAD" | b"DELE" | b"OPTI" | b"PATC" | b"CONN" | b"PRI " => {
            Some(
                "the client speaks HTTP, but this is a Kafka port; health checks, metrics and the \
                 API are at `admin.listen`",
            )
        }
        b"PROX" | b"\r\n\r\n" => Some(
            "the connection starts with a PROXY header, but its address is not a trusted load \
             balancer; add it to `listen.proxy_protocol_from`, or turn the header off",
        ),
        _ => None,
    }
}
