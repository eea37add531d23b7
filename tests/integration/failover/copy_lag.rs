//! A broker shows a changed setting some time after its controller has made the change.

use std::sync::{Arc, Mutex};

use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult,
};
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::*;

use super::ORDERS;
use super::copy_settings::{DAY, WEEK, alter};
use crate::harness::*;

/// A topic's own `retention.ms`. Without one it inherits a week.
#[derive(Default)]
struct Retention {
    stored: Option<String>,
    shown: Option<String>,
    is_prompt: bool,
}

/// A broker that shows a change only when the test lets it.
fn lagging_broker(topic: &'static str) -> (FakeBroker, Arc<Mutex<Retention>>) {
    let (broker, retention) = (FakeBroker::start(&[topic]), Arc::<Mutex<Retention>>::default());
    let own = retention.clone();
    broker.on(move |_: DescribeConfigsRequest, _| {
        let shown = own.lock().unwrap().shown.clone();
        let setting = DescribeConfigsResourceResult::default()
            .with_name(requests::text("retention.ms"))
            .with_config_source(if shown.is_some() { 1 } else { 5 })
            .with_value(Some(requests::text(shown.as_deref().unwrap_or(WEEK))));
        let result = DescribeConfigsResult::default().with_resource_name(requests::text(topic));
        let result = result.with_resource_type(2).with_configs(vec![setting]);
        Reply::With(DescribeConfigsResponse::default().with_results(vec![result]))
    });
    let own = retention.clone();
    broker.on(move |request: IncrementalAlterConfigsRequest, _| {
        let mut own = own.lock().unwrap();
        own.stored = request.resources[0].configs[0].value.as_deref().map(Into::into);
        if own.is_prompt {
            own.shown = own.stored.clone();
        }
        let result = AlterConfigsResourceResponse::default().with_resource_type(2);
        let result = result.with_resource_name(requests::text(topic));
        Reply::With(IncrementalAlterConfigsResponse::default().with_responses(vec![result]))
    });
    (broker, retention)
}

fn bridge_on(first: &FakeBroker, second: &FakeBroker) -> Bridge {
    let bridge = Bridge::on_pair(first.bootstrap(), second.bootstrap());
    bridge.config("replicas.enabled = false").start()
}

#[test]
fn a_change_that_does_not_show_yet_is_copied_all_the_same() {
    let [(first, _), (second, on_second)] = ["orders", "dcb.orders"].map(lagging_broker);
    on_second.lock().unwrap().is_prompt = true;
    let bridge = bridge_on(&first, &second);
    alter(&bridge, Producer, ORDERS, &format!("retention.ms={DAY}"));
    eventually("the change is copied", || on_second.lock().unwrap().stored.as_deref() == Some(DAY));
}

#[test]
fn a_warning_ends_soon_after_the_copy_shows_the_change() {
    let [(first, on_first), (second, on_second)] = ["orders", "dcb.orders"].map(lagging_broker);
    on_first.lock().unwrap().is_prompt = true;
    let bridge = bridge_on(&first, &second);
    alter(&bridge, Producer, ORDERS, &format!("retention.ms={DAY}"));
    bridge.wait_for_warning("copy_different", &format!("retention.ms {DAY} and {WEEK}"));
    // By then the bridge has stopped waiting for the change.
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert_eq!(on_second.lock().unwrap().stored.as_deref(), Some(DAY));
    on_second.lock().unwrap().shown = Some(DAY.into());
    eventually("the copies are equal", || bridge.warnings("copy_different").is_empty());
}
