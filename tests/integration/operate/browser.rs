//! Headless Chromium, driven over WebDriver.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Ports, Process, eventually, eventually_some, http, scratch_dir};

pub struct Browser {
    session: String,
    _driver: Process,
    _port: Ports,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let (port, profile) = (Ports::claim(1), scratch_dir());
        let mut driver = Command::new("chromedriver");
        let mut driver = Process::spawn(driver.arg(format!("--port={}", port.port(0))));
        driver.wait_for("started successfully");
        let mut args = vec![
            "--headless".to_owned(),
            "--disable-gpu".into(),
            "--disable-dev-shm-usage".into(),
            "--disable-component-update".into(),
            "--no-proxy-server".into(),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into(),
            "--window-size=1400,2400".into(),
            format!("--user-data-dir={}", profile.path().display()),
        ];
        // Chromium's sandbox refuses to run as root.
        if std::os::unix::fs::MetadataExt::uid(&profile.path().metadata().unwrap()) == 0 {
            args.push("--no-sandbox".into());
        }
        let wanted = json!({ "capabilities": { "alwaysMatch": {
            "goog:chromeOptions": { "args": args },
            "goog:loggingPrefs": { "browser": "SEVERE" },
        } } });
        let sessions = format!("http://{}/session", port.address(0));
        let id = post(&sessions, wanted).unwrap()["sessionId"].take();
        let session = format!("{sessions}/{}", id.as_str().unwrap());
        Self { session, _driver: driver, _port: port, _profile: profile }
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.call("url", json!({ "url": url })).unwrap();
    }

    /// Evaluates an expression in the page, and awaits it.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        let script = format!("return {expression}");
        self.call("execute/sync", json!({ "script": script, "args": [] })).unwrap()
    }

    /// The visible text of all that match.
    pub fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({selector:?})]");
        let text =
            format!("{all}.filter(e => e.checkVisibility()).map(e => e.innerText).join('\\n')");
        self.eval(&text).as_str().unwrap().into()
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, text: &str) {
        eventually(&format!("{selector} shows {text:?}"), || self.text(selector).contains(text));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act_on(selector, "click", json!({}));
    }

    /// Gives it the focus, and presses Enter.
    #[track_caller]
    pub fn press(&self, selector: &str) {
        self.act_on(selector, "value", json!({ "text": "\u{e007}" }));
    }

    pub fn resize(&self, width: u32) {
        let params =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": true });
        self.call(
            "goog/cdp/execute",
            json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": params }),
        )
        .unwrap();
    }

    /// Replaces what a field holds.
    #[track_caller]
    pub fn type_in(&self, selector: &str, text: &str) {
        self.act_on(selector, "clear", json!({}));
        self.act_on(selector, "value", json!({ "text": text }));
    }

    /// What the console has shown as errors since the last call.
    pub fn errors(&self) -> Vec<Value> {
        super::column(&self.call("se/log", json!({ "type": "browser" })).unwrap(), "/message")
    }

    /// Tries again while the element is missing, covered or being replaced.
    #[track_caller]
    fn act_on(&self, selector: &str, action: &str, body: Value) {
        eventually_some(&format!("{selector} takes a {action}"), || {
            let query = json!({ "using": "css selector", "value": selector });
            let element = self.call("element", query).ok()?;
            let id = element.as_object()?.values().next()?.as_str()?;
            self.call(&format!("element/{id}/{action}"), body.clone()).ok()
        });
    }

    fn call(&self, path: &str, body: Value) -> Result<Value, Value> {
        post(&format!("{}/{path}", self.session), body)
    }
}

fn post(url: &str, body: Value) -> Result<Value, Value> {
    let json = [("Content-Type", "application/json")];
    let response = http("POST", url, &json, &body.to_string()).unwrap();
    let value = response.json()["value"].take();
    if response.status == 200 { Ok(value) } else { Err(value) }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let script = json!({ "script": "return document.body.innerText", "args": [] });
            eprintln!("--- the page ---\n{:?}", self.call("execute/sync", script));
        }
        let _ = http("DELETE", &self.session, &[], "");
    }
}
