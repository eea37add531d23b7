//! Members that a coordinator still has after they have gone to the other cluster.

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;

use super::*;

/// A new member would wait for the old one's session timeout, which is longer than sarama waits.
#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_replica_that_has_missed_a_switch_there_and_back_removes_its_old_members() {
    let one = start("");
    let two = Bridge::on("").like(&one).unified().start();
    let (kafka, group) = (Kafka::shared(), one.real_group("left"));
    let members = || {
        let request = DescribeGroupsRequest::default().with_groups(vec![name(&group)]);
        kafka.wire().call(5, &request).groups[0].members.len()
    };

    let subscription = bytes::Bytes::from_static(b"\0\0\0\0\0\0\xff\xff\xff\xff");
    let protocol = JoinGroupRequestProtocol::default().with_name(text("range"));
    let join = JoinGroupRequest::default()
        .with_group_id(name("left"))
        .with_session_timeout_ms(600_000)
        .with_rebalance_timeout_ms(600_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![protocol.with_metadata(subscription)]);
    eventually("the member has joined", || {
        let code = two.wire(Unified).coordinator(0, "left").call(3, &join).error_code;
        assert!(E::try_from_code(code).is_none_or(|error| error.is_retriable()), "{code}");
        code == 0
    });
    eventually("the replica keeps the group's copy", || {
        let groups = Kafka::shared_old().wire().call(4, &ListGroupsRequest::default()).groups;
        groups.iter().any(|listed| listed.group_id.starts_with(&group))
    });
    assert_eq!(members(), 1);

    two.signal("STOP");
    one.fail_over("dcb");
    one.fail_over("dca");
    two.signal("CONT");
    eventually("the member is removed", || members() == 0);
}
