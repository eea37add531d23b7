//! The bridge's own token, from a file or from a command.

use std::time::{Duration, Instant};

use super::cluster::*;
use super::tokens::{TokenEndpoint, token};
use super::*;
use crate::harness::{ORDERS, Producer, eventually};

fn bridge_with(source: &str) -> Bridge {
    with(bridge_over_tls("BRIEF"), &format!("sasl = {{ mechanism = 'OAUTHBEARER', {source} }}"))
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn one_connection_outlives_several_tokens() {
    std::thread::scope(|scope| {
        for source in ["token_file = 'token'", "token_command = ['sh', '-c', 'cat token']"] {
            scope.spawn(move || {
                let bridge = watched(bridge_with(source));
                let renew =
                    |bridge: &Bridge| bridge.write("token", token("bridge", "kafka", 8) + "\r\n");
                kafka().create_topic(&bridge.real("orders"), 1);
                renew(&bridge);
                let bridge = bridge.start();
                let (mut wire, began) = (bridge.wire(Producer), Instant::now());
                eventually("the first token has long expired", || {
                    renew(&bridge);
                    assert!(matches!(wire.produce(ORDERS, 0, &["x"]), 0 | 6));
                    began.elapsed() > Duration::from_secs(12)
                });
                assert_keeps_secrets(&bridge, "");
            });
        }
    });
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_source_that_gives_no_token_is_named_and_its_output_is_not() {
    for (source, cause) in [
        ("token_file = 'none'", "cannot be read"),
        ("token_command = ['sh', '-c', 'echo s3cr3t >&2; exit 3']", "failed (exit status: 3)"),
        ("token_command = ['echo', 'token: s3cr3t']", "must give one token"),
    ] {
        assert_cannot_connect(bridge_with(source), &[cause]);
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn client_credentials_can_be_form_encoded() {
    let endpoint = TokenEndpoint::start(&CA, 3600);
    let login = endpoint.login(&CA).replace("'bridge'", "'br:dge +'");
    assert_cannot_connect(with(bridge_over_tls("SECURE"), &login), &["refused the client"]);
    assert_works(with(bridge_over_tls("SECURE"), &(login + "\nurlencode = true")));
}
