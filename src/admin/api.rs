//! The routes under `/api/v1`.

use std::sync::Arc;

use anyhow::{Context, bail};
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::diagnose::{self, Report};
use super::error::ApiError;
use super::guard::Guard;
use super::inspect::{self, Findings};
use super::traffic::{self, TrafficMeter};
use crate::client::groups;
use crate::config::fixed_settings;
use crate::control::{Control, Status, TopicRow, operator, report};

/// Inspections and connection tests at one time. Each holds buffers and connections to brokers.
const MAX_JOBS: usize = 2;

struct Api {
    control: Arc<Control>,
    meter: Arc<TrafficMeter>,
    guard: Guard,
    jobs: Semaphore,
}

type Shared = State<Arc<Api>>;
type Body<T> = Result<Json<T>, JsonRejection>;
type Answer<T> = Result<Json<T>, ApiError>;

pub(super) fn routes(control: Arc<Control>, meter: Arc<TrafficMeter>, guard: Guard) -> Router {
    let api = Arc::new(Api { control, meter, guard, jobs: Semaphore::new(MAX_JOBS) });
    let topics = get(list_topics).post(create_topic).patch(update_topic).delete(delete_topic);
    Router::new()
        .route("/status", get(async |api: Shared| Json(report::status(&api.control))))
        .route("/traffic", get(async |api: Shared| Json(api.meter.traffic())))
        .route("/refusals", get(async |api: Shared| Json(api.control.proxy.recent_refusals())))
        .route("/certificates", get(certificates))
        .route("/aliases", get(async |api: Shared| Json(report::aliases(&api.control))))
        .route("/topics", topics)
        .route(
            "/connections",
            get(async |api: Shared| Json(api.control.proxy.clients(traffic::INTERVAL))),
        )
        .route("/lag", get(async |api: Shared| Json(&**api.control.lag.load()).into_response()))
        .route("/settings", get(async |api: Shared| Json(fixed_settings(&api.control.config()))))
        .route("/copies", post(copy_topics))
        .route("/rescan", post(rescan))
        .route("/failover", post(fail_over))
        .route("/inspect", post(inspect))
        .route("/test-connection", post(test_connection))
        .route("/token", post(async || Json(json!({ "valid": true }))))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "the API has no such path"))
        .layer(from_fn_with_state(api.clone(), admit))
        .with_state(api)
}

async fn admit(api: Shared, request: Request, next: Next) -> Result<Response, ApiError> {
    api.guard.check(request.method(), request.headers())?;
    // A task of its own: a caller that hangs up must not stop a change halfway, or its audit.
    Ok(tokio::spawn(next.run(request)).await.context("the request failed")?)
}

impl Api {
    async fn job<T>(&self, work: impl Future<Output = Result<T, ApiError>>) -> Answer<T> {
        let busy = "other inspections or tests are running; try again when they have ended";
        let Ok(_turn) = self.jobs.try_acquire() else {
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, busy));
        };
        work.await.map(Json)
    }

    /// Each cluster's copy of a topic.
    fn copies(&self, name: &str) -> Vec<TopicRow> {
        let mut rows = report::topics(&self.control);
        rows.retain(|row| row.name == name && row.active);
        rows
    }
}

async fn certificates(api: Shared) -> Json<Vec<Value>> {
    let expiries = crate::config::certificates(&api.control.config()).into_iter();
    let rows =
        expiries.map(|e| json!({ "role": e.role, "subject": e.subject, "not_after": e.not_after }));
    Json(rows.collect())
}

#[derive(Deserialize)]
struct Listing {
    #[serde(default)]
    settings: bool,
}

async fn list_topics(
    api: Shared,
    query: Result<Query<Listing>, QueryRejection>,
) -> Answer<Vec<TopicRow>> {
    let mut rows = report::topics(&api.control);
    if query?.settings {
        report::add_settings(&api.control, &mut rows).await;
    }
    Ok(Json(rows))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TopicChange {
    name: String,
    partitions: Option<i32>,
    /// -1 keeps records for ever.
    retention_ms: Option<i64>,
}

async fn update_topic(api: Shared, body: Body<TopicChange>) -> Answer<Vec<TopicRow>> {
    let Json(TopicChange { name, partitions, retention_ms }) = body?;
    let name = inspect::client_name(&api.control, &name)?;
    operator::update_topic(&api.control, &name, partitions, retention_ms).await?;
    let mut rows = api.copies(&name);
    report::add_settings(&api.control, &mut rows).await;
    Ok(Json(rows))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewTopic {
    name: String,
    partitions: Option<i32>,
}

async fn create_topic(api: Shared, body: Body<NewTopic>) -> Answer<Vec<TopicRow>> {
    let Json(NewTopic { name, partitions }) = body?;
    let name = inspect::client_name(&api.control, &name)?;
    operator::create_topic(&api.control, &name, partitions).await?;
    Ok(Json(api.copies(&name)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Deletion {
    name: String,
    #[serde(default)]
    force: bool,
}

async fn delete_topic(
    api: Shared,
    query: Result<Query<Deletion>, QueryRejection>,
) -> Answer<Vec<TopicRow>> {
    let Query(Deletion { name, force }) = query?;
    let name = inspect::client_name(&api.control, &name)?;
    if !force {
        check_unread(&api.control, &name).await?;
    }
    let copies = api.copies(&name);
    operator::delete_topic(&api.control, &name).await?;
    Ok(Json(copies.into_iter().map(|copy| TopicRow { active: false, ..copy }).collect()))
}

async fn check_unread(control: &Control, name: &str) -> anyhow::Result<()> {
    let routing = control.routing();
    for (index, view) in routing.clusters.iter().enumerate() {
        let Some(topic) = view.directory.by_client_name(name)? else { continue };
        let code = &view.code;
        let groups =
            groups::readers(&control.client(index), &topic.cluster).await.with_context(|| {
                format!(
                    "cannot tell whether a group on {code} is consuming {name} (--force skips this)"
                )
            })?;
        let busy: Vec<_> = groups.iter().filter(|g| g.is_consuming).map(|g| &*g.group.id).collect();
        if !busy.is_empty() {
            bail!("{name} is being consumed on {code} by {busy:?}; stop them, or use --force");
        }
    }
    // A consumer that assigns its own partitions is in no group's list of members.
    if routing.holds.is_in_use(control.config().naming.shorten(name)) {
        bail!(
            "a client is reading {name} through the bridge, or has a transaction on it; stop it, or use --force"
        );
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CopyWish {
    /// Nothing for every topic.
    name: Option<String>,
}

async fn copy_topics(api: Shared, body: Body<CopyWish>) -> Answer<Value> {
    let name = body?.0.name.map(|name| inspect::client_name(&api.control, &name)).transpose()?;
    let names = operator::copy_topics(&api.control, name.as_deref()).await?;
    let mut left = report::status(&api.control).warnings;
    left.retain(|warning| warning.kind.starts_with("copy_"));
    Ok(Json(json!({ "topics": names.len(), "names": names, "warnings": left })))
}

async fn rescan(api: Shared) -> Answer<Status> {
    operator::rescan(&api.control).await?;
    Ok(Json(report::status(&api.control)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Switch {
    /// Null for automatic. It must be given, so that an empty body does not undo a pin.
    #[serde(deserialize_with = "Option::deserialize")]
    cluster: Option<String>,
}

async fn fail_over(api: Shared, body: Body<Switch>) -> Answer<Status> {
    operator::fail_over(&api.control, body?.cluster.as_deref()).await?;
    Ok(Json(report::status(&api.control)))
}

async fn inspect(api: Shared, body: Body<inspect::Query>) -> Answer<Findings> {
    api.job(inspect::run(&api.control, body?.0)).await
}

async fn test_connection(api: Shared) -> Answer<Report> {
    let (config, known) = (api.control.config(), report::known_brokers(&api.control));
    api.job(async { Ok(Report::new(diagnose::clusters(&config, &known).await?)) }).await
}
