//! The status page when things go wrong, by keyboard, and on a phone.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _};

use super::browser::Browser;
use super::{json, run};
use crate::harness::{Bridge, Load, ORDERS, PATIENCE, Producer, eventually, rd};

const LINK: &str = "/#token=the-admin-token-of-the-tests";

#[test]
#[ignore = "needs Chromium: use tests/run"]
fn the_inspector_shows_all_of_a_record_and_tells_odd_ones_apart() {
    let mock = rd::mock(1, &[("orders", 1)]);
    let bridge = Bridge::on(mock.bootstrap_servers()).start();
    let producer = rd::producer(&bridge.bootstrap(Producer), &[]);
    let large = "x".repeat(105 << 10) + "the end";
    let header =
        |all: OwnedHeaders, n| all.insert(Header { key: &format!("h{n}"), value: Some("v") });
    let record = || BaseRecord::<str, [u8]>::to(ORDERS);
    for record in [
        record().payload(large.as_bytes()).headers((0..101).fold(OwnedHeaders::new(), header)),
        record().payload(b"caf\xe9 au lait"),
        record().payload(b"null"),
        record().key("gone"),
    ] {
        producer.send(record).map_err(|(error, _)| error).unwrap();
    }
    producer.flush(PATIENCE).unwrap();

    let browser = Browser::start();
    browser.open(&bridge.url(LINK));
    browser.press("#topics button");
    browser.wait_for("#findings", "4 records shown");
    assert_eq!(browser.eval("document.activeElement.id"), "findings");
    assert_eq!(browser.text("#findings mark"), r"\xe9");
    assert!(browser.text("#findings").contains(r"caf\xe9 au lait"));
    assert_eq!(browser.text("#findings pre .tag"), "… 105 KiB in all\ntombstone");
    assert!(browser.text("#findings").contains("and 1 more header"));
    browser.press("#findings button");
    browser.wait_for("#findings", "xthe end");
    assert!(browser.text("#findings").contains("h100=v"));

    let complaint = |name: &str, value: &str| {
        let field = format!("document.forms.inspect.{name}");
        browser.eval(&format!("({field}.value = '{value}', {field}.validationMessage)")) != ""
    };
    assert!(complaint("partition", "99999999999") && complaint("since", "1969-01-01T00:00"));
    assert!(!complaint("partition", "0") && !complaint("since", "2001-01-01T00:00"));
    assert!(!complaint("until", "2999-01-01T00:00"));
    // The mock, as in the demo, cannot find an offset by time.
    browser.press("#read");
    browser.wait_for("#findings", "4 records shown");

    for (button, result) in [("test", "Every check passed at "), ("rescan", "Rescanned")] {
        browser.press(&format!("#{button}"));
        browser.wait_for(&format!("#{button}-result"), result);
        assert_eq!(browser.eval("document.activeElement.id"), button);
    }
    browser.eval("document.querySelector('#topics button').focus()");
    mock.create_topic("earlier", 1, 1).unwrap();
    run(&bridge, "alias set a-first earlier").ok();
    browser.wait_for("#topics", "snc.acme.a-first");
    assert_eq!(browser.eval("document.activeElement.value"), ORDERS);

    browser.resize(375);
    let row = "[...document.querySelector('#topics tbody tr:last-child').cells].filter(c => c.checkVisibility())";
    let fits =
        format!("{row}.filter(c => c.getBoundingClientRect().right <= 375).map(c => c.innerText)");
    assert_eq!(browser.eval(&fits), serde_json::json!([ORDERS, "dca", "Inspect"]));
}

#[test]
#[ignore = "needs Chromium: use tests/run"]
fn the_page_says_when_it_is_stale_and_when_its_token_is_wrong() {
    let mock = rd::mock(1, &[("orders", 1)]);
    let mut bridge =
        Bridge::on(mock.bootstrap_servers()).config("limits.produce_rate = '2 KiB/s'").start();
    let _load =
        Load::rdkafka_with(&bridge.bootstrap(Producer), ORDERS, "a", &[("client.id", "heavy")]);
    let browser = Browser::start();
    for wrong in ["old", "the-admin-token-of-the-tests%E2%80%9D"] {
        browser.open("about:blank");
        browser.open(&bridge.url(&format!("/#token={wrong}")));
        browser.wait_for("#token-notice", "the admin token is wrong");
        browser.wait_for("#health", "Healthy");
    }
    browser.open(&bridge.url(LINK));
    browser.wait_for("#clients", "heavy");
    eventually("the page and the status have one figure", || {
        let rate = json(&bridge, "status")["quotas"][0]["bytes_per_second"].as_u64().unwrap();
        rate > 0
            && browser.text("#charts article:first-child .tag")
                == format!("{}% of 2 KiB/s", 100 * rate / 2048)
    });

    bridge.signal("STOP");
    browser.wait_for("#health", "Unreachable");
    assert!(browser.text("header").contains("updated "));
    bridge.signal("CONT");
    browser.wait_for("#health", "Healthy");
    bridge.kill();
    browser.click("#rescan");
    browser.wait_for("#rescan-result", "did not answer");
    bridge.restart();
    browser.wait_for("#health", "Healthy");
    eventually("the errors are gone", || {
        browser.text("#rescan-result, #token-notice").trim().is_empty()
    });
}
