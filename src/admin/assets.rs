//! The status page's files. They hold no data, so they need no token.

use axum::Router;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 13] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/api.js", SCRIPT, include_str!("page/api.js")),
    ("/catalog.js", SCRIPT, include_str!("page/catalog.js")),
    ("/charts.js", SCRIPT, include_str!("page/charts.js")),
    ("/clients.js", SCRIPT, include_str!("page/clients.js")),
    ("/inspector.js", SCRIPT, include_str!("page/inspector.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/format.js", SCRIPT, include_str!("page/format.js")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/overview.js", SCRIPT, include_str!("page/overview.js")),
    ("/tools.js", SCRIPT, include_str!("page/tools.js")),
];

pub(super) fn routes() -> Router {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        router.route(path, get(async move || ([("content-type", kind)], text)))
    })
}
