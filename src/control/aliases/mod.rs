//! Polls the instance for aliases.

mod query;
mod table_api;

use std::sync::Arc;

use tokio::time::timeout;
use tracing::warn;

use super::reload::{look_behind, reloaded};
use super::shared::Control;
use super::worker::Worker;

pub(super) async fn run(control: Arc<Control>) {
    let (worker, mut token) = (Worker::default(), None);
    loop {
        let config = control.config();
        let changed =
            control.until(|state| state.config.catalog.instance != config.catalog.instance);
        let Some(api) = &config.catalog.instance else {
            changed.await;
            continue;
        };
        let had_some = {
            let state = control.state();
            !state.repointer.sources.of_instance(&state.shared.bindings).is_empty()
        };

        let (settings, naming) = (api.clone(), config.naming.clone());
        let mut own = token.take().filter(|(of, _)| *of == api.authorization).map(|(_, own)| own);
        let poll = move || (table_api::fetch(&settings, &naming, had_some, &mut own), own);
        let (mut outcome, own) = worker.run(poll).await;
        token = own.map(|own| (api.authorization.clone(), own));
        outcome
            .iter_mut()
            .flat_map(|polled| &mut polled.usable)
            .for_each(|alias| alias.continuous = api.continuous);
        let asked_to_wait = outcome.as_ref().err().and_then(table_api::Error::retry_after);
        if let Ok(next) = &outcome {
            look_behind(&control, &next.usable).await;
        }
        if control.config().catalog.instance.as_ref() == Some(api) {
            let _logged = reloaded(&control, "instance", outcome, |state, polled| {
                let sources = &mut state.repointer.sources;
                let before = std::mem::take(&mut sources.set_aside);
                sources.set_instance(polled, &state.shared.bindings);
                if let Some((first, why)) =
                    sources.set_aside.iter().find(|(name, why)| before.get(*name) != Some(why))
                {
                    warn!(
                        count = sources.set_aside.len(),
                        first = &**first,
                        why,
                        "left out aliases of the instance"
                    );
                }
            });
        }
        let _due_either_way =
            timeout(api.interval.max(asked_to_wait.unwrap_or_default()), changed).await;
    }
}
