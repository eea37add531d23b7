//! Every version of every advertised API, from identities without the right, on real Kafka.

mod probes;

use std::sync::LazyLock;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::*;
use probes::{Probe, Target};
use regex::Regex;
use uuid::Uuid;

use super::cluster::{PASSWORD, bridge_over_tls, kafka, login, with};
use super::pki::{self, Ca, TlsWire};
use crate::harness::requests::{name, text};
use crate::harness::{Bridge, Consumer1, Consumer2, Producer, eventually};

/// The owner may do everything, the neighbour everything with its own, and nobody has no rule.
const RULES: &str = "
    [[access]]
    identity = 'owner'
    write = ['*']
    admin = ['*']
    groups = ['*']
    transactional_ids = ['*']
    [[access]]
    identity = 'neighbour'
    write = ['own-*']
    admin = ['own-*']
    groups = ['own-*']
    transactional_ids = ['own-*']";

/// The topic's, group's, cluster's or transactional id's authorization failed, or the id is unknown.
fn is_refusal(response: &str) -> bool {
    static CODES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"error_code: (29|30|31|53|100)\b").unwrap());
    CODES.is_match(response)
}

fn target(label: &str) -> Target {
    Target {
        topic: format!("snc.acme.{label}-topic"),
        id: Uuid::new_v4(),
        group: format!("{label}-group"),
        transaction: format!("{label}-txn"),
    }
}

/// A topic with a record, a group with an offset, and a transactional id with an epoch.
fn furnish(owner: &mut TlsWire, label: &str) -> Target {
    let mut target = target(label);
    owner.create_served_topic(&target.topic, 1);
    target.id = owner.topic(&target.topic).topic_id;
    assert_eq!(owner.produce(&target.topic, 0, &["private-record"]), 0);
    for (kind, key) in [(0, &target.group), (1, &target.transaction)] {
        let find = FindCoordinatorRequest::default().with_key_type(kind).with_key(text(key));
        eventually("there is a coordinator", || owner.call(3, &find).error_code == 0);
    }
    eventually("the coordinators are ready", || {
        owner.call(8, &probes::commit(&target, 1)).topics[0].partitions[0].error_code == 0
            && owner.call(4, &probes::init_transaction(&target)).error_code == 0
    });
    target
}

/// All that the cluster itself says of the topic, and of the label's group and transactional id.
fn state(bridge: &Bridge, topic: &str, label: &str) -> String {
    let (mut wire, target) = (kafka().wire(), target(label));
    let [group, transaction] = [target.group, target.transaction].map(|id| bridge.real_group(&id));
    let resources = [(2, topic), (32, &group)].map(|(kind, name)| {
        let resource = DescribeConfigsResource::default().with_configuration_keys(None);
        resource.with_resource_type(kind).with_resource_name(text(name))
    });
    let offsets = OffsetFetchRequest::default().with_group_id(name(&group)).with_topics(None);
    let ids = vec![name(&transaction)];
    format!(
        "{:#?}",
        (
            wire.topic(topic),
            wire.fetch(topic, 0, 0),
            wire.call(4, &DescribeConfigsRequest::default().with_resources(resources.into())),
            wire.call(7, &offsets),
            wire.call(5, &DescribeGroupsRequest::default().with_groups(vec![name(&group)])),
            wire.call(0, &DescribeTransactionsRequest::default().with_transactional_ids(ids)),
        )
    )
}

/// `base`, with the parts that `names` lists taken from `other`.
fn mixed(base: &Target, other: &Target, names: &str) -> Target {
    let of = |part| if names.contains(part) { other } else { base };
    Target {
        topic: of('t').topic.clone(),
        id: of('t').id,
        group: of('g').group.clone(),
        transaction: of('x').transaction.clone(),
    }
}

/// Each probe with each advertised version that it fits. Leaves out no API and no version.
fn cases<'a>(wire: &mut TlsWire, probes: &'a [Probe]) -> Vec<(&'a Probe, i16)> {
    let mut cases = Vec::new();
    for api in wire.call(0, &ApiVersionsRequest::default()).api_keys {
        // As Kafka 4 does, the bridge lists Produce from 0 and takes it from 3.
        for version in api.min_version.max(if api.api_key == 0 { 3 } else { 0 })..=api.max_version {
            let fits =
                |probe: &Probe| probe.key == api.api_key && probe.versions.contains(&version);
            let before = cases.len();
            cases.extend((0..probes.len()).filter(|at| fits(&probes[*at])).map(|at| (at, version)));
            assert!(cases.len() > before, "no probe for API {} v{version}", api.api_key);
        }
    }
    cases.sort();
    cases.into_iter().map(|(at, version)| (&probes[at], version)).collect()
}

/// The probe is refused, in the very words that it gets for things that do not exist.
fn assert_hidden(
    wire: &mut TlsWire,
    (probe, version): (&Probe, i16),
    [real, absent]: [&Target; 2],
) {
    let answer = (probe.send)(wire, version, real);
    let case = format!("API {} v{version} on {}, {}", probe.key, real.topic, real.group);
    assert!(is_refusal(&answer), "{case}: {answer}");
    let renamed = (probe.send)(wire, version, absent)
        .replace(&absent.topic, &real.topic)
        .replace(&absent.id.to_string(), &real.id.to_string())
        .replace(&absent.group, &real.group)
        .replace(&absent.transaction, &real.transaction);
    assert_eq!(answer, renamed, "{case}");
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn an_identity_without_rights_can_neither_see_nor_change_anything() {
    let ca = Ca::new("Client CA");
    let bridge = ca.guard(with(bridge_over_tls("SECURE"), &login("PLAIN", PASSWORD)));
    let behind_alias = format!("private-{}", bridge.real("ledger"));
    let bridge = bridge.config(RULES).aliases(&[("private2-topic", &behind_alias)]).start();
    let mut owner = ca.wire(&bridge, "owner");
    let [plain, alias, own, spare] =
        ["private1", "private2", "own-1", "spare"].map(|label| furnish(&mut owner, label));
    let alias_by_real_id =
        Target { id: kafka().wire().topic(&behind_alias).topic_id, ..alias.clone() };
    let absent = target("absent");
    let states = || {
        let [plain, absent] = ["private1-topic", "absent-topic"].map(|rest| bridge.real(rest));
        let all = [(&plain, "private1"), (&behind_alias, "private2"), (&absent, "absent")];
        all.map(|(topic, label)| state(&bridge, topic, label))
    };
    let before = states();

    let probes = probes::all();
    let cases = cases(&mut owner, &probes);
    assert!(cases.len() > 250, "only {} cases", cases.len());
    for (range, private) in [
        (Producer, &[&plain, &alias, &alias_by_real_id][..]),
        (Consumer1, &[&alias]),
        (Consumer2, &[&plain]),
    ] {
        let [mut neighbour, mut nobody] = ["neighbour", "nobody"]
            .map(|name| pki::over(bridge.wire(range).stream, &ca.pem, Some(&ca.issue(name))));
        for &(probe, version) in cases.iter().filter(|(probe, _)| probe.names.is_empty()) {
            let for_nobody = (probe.send)(&mut nobody, version, &absent);
            assert!(!for_nobody.contains("own-") && !for_nobody.contains("__"), "{for_nobody}");
            for list in [for_nobody, (probe.send)(&mut neighbour, version, &absent)] {
                for hidden in ["private", "spare", &bridge.real(""), &plain.id.to_string()] {
                    assert!(!list.contains(hidden), "API {} v{version}: {list}", probe.key);
                }
            }
        }
        for &case in cases.iter().filter(|(probe, _)| !probe.names.is_empty()) {
            for &private in private {
                assert_hidden(&mut nobody, case, [private, &absent]);
                // One right is missing at a time, so that no check can hide behind another.
                for part in ["t", "g", "x"].into_iter().filter(|part| case.0.names.contains(part)) {
                    let targets = [private, &absent].map(|other| mixed(&own, other, part));
                    assert_hidden(&mut neighbour, case, targets.each_ref());
                }
            }
        }
    }
    assert_eq!(states(), before);

    // With the rights, the same requests pass and do change the cluster.
    let mut lists = String::new();
    for (probe, version) in cases {
        let answer = (probe.send)(&mut owner, version, &spare);
        assert!(!is_refusal(&answer), "API {} v{version}: {answer}", probe.key);
        lists += if probe.names.is_empty() { &answer } else { "" };
    }
    assert!([plain.topic, plain.group, plain.transaction].iter().all(|name| lists.contains(name)));
    eventually("the spare topic is gone", || {
        !kafka().topics().contains(&bridge.real("spare-topic"))
    });
}
