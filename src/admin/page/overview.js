// Health, the port ranges, the clusters and recent refusals.

import { button, byId, h, notice, onPress, prose, show, table, tag } from "./dom.js";
import { count, span } from "./format.js";

/** @import { Certificate, Cluster, Range, Refusal, Status } from "./api.js" */

const EXPIRY_NOTICE = 30 * 86400;

/**
 * The tab's title tells the health too, since the page mostly sits behind others.
 * @type {(word: string, tone: string, notices: HTMLElement[]) => void}
 */
export function showHealth(word, tone, notices) {
  show(byId("health"), word);
  byId("health").className = `tag ${tone}`;
  document.title = `${tone === "good" ? "" : "⚠ "}${word} · hermes-bridge`;
  show(byId("notices"), ...notices);
}

/** @type {(status: Status, certificates: Certificate[]) => void} */
export function showOverview(status, certificates) {
  const concerns = [...worries(status, certificates)].map((text) => notice(text, "warn"));
  if (status.not_ready) {
    showHealth("Not ready", "bad", [notice(status.not_ready, "bad"), ...concerns]);
  } else if (status.degraded.length) {
    const why = notice(`Degraded. ${status.degraded.join("; ")}.`, "bad");
    showHealth("Degraded", "bad", [why, ...concerns]);
  } else if (concerns.length) showHealth("Needs attention", "warn", concerns);
  else showHealth("Healthy", "good", []);

  const names = status.client_prefix && `${status.client_prefix}*`;
  const about = [names, `v${status.version}`, `up ${span(status.now - status.started_at)}`];
  show(byId("about"), about.filter(Boolean).join(" · "));
  show(byId("ranges"), ...status.ranges.map((range) => rangeCard(range, status)));
  show(byId("clusters"), ...status.clusters.map((cluster) => clusterCard(cluster, status)));
  const choices = status.clusters.map(({ code }) => new Option(code, code));
  show(byId("cluster-choice"), new Option("All", ""), ...choices);
}

/** @type {(status: Status, certificates: Certificate[]) => Generator<string>} */
function* worries(status, certificates) {
  const { clusters, pinned, failback_at, reloads, pending, old_topics, warnings, now } = status;
  for (const [place, { code, up, active, problem, sync_error }] of clusters.entries()) {
    if (!up) yield `Cluster ${code} is down: ${problem ?? "it has not answered yet"}`;
    else if (sync_error) yield `The last sync of ${code} failed: ${sync_error}`;
    if (active && pinned) {
      yield `Producers are pinned to ${code}. \`hermes-bridge failover auto\` ends that.`;
    } else if (active && place > 0) {
      const failback = failback_at ? ` They return in ${failback_at - now} s.` : "";
      yield `Producers have failed over to ${code}.${failback}`;
    }
  }
  for (const { source, error } of reloads) {
    if (error) yield `Reloading ${source} failed, so the last good version is in force: ${error}`;
  }
  for (const { name, to, reason } of pending) {
    if (reason) yield `The change of ${name} is pending: ${reason}.`;
    else yield `${name} moves to ${to ?? "its plain topic"} once its consumers have stopped.`;
  }
  for (const { alias, cluster, topic, readers, is_deletable } of old_topics) {
    const use = readers?.length ? `is still read by ${readers.join(", ")}` : "may still be in use";
    const state = is_deletable ? "can be deleted" : use;
    yield `${alias} has left ${topic} on ${cluster}, which ${state}.`;
  }
  for (const { count: all, details, fix } of warnings) {
    const more = all > details.length ? `, and ${all - details.length} more` : "";
    yield `${details.join("; ")}${more}. To fix it: ${fix}.`;
  }
  for (const { role, subject, not_after } of certificates) {
    const when = not_after < now ? "has expired" : `expires in ${span(not_after - now)}`;
    if (not_after - now < EXPIRY_NOTICE) yield `The certificate ${subject} (${role}) ${when}.`;
  }
}

/** @type {(range: Range, status: Status) => HTMLElement} */
function rangeCard(range, { clusters }) {
  const up = clusters.some((cluster) => cluster.code === range.cluster && cluster.up);
  const tone = range.name === "producer" ? "produce" : "consume";
  const lists = [...new Set([range.bootstrap, range.sni_bootstrap ?? range.bootstrap])];
  /** @type {(list: string) => HTMLElement} */
  const servers = (list) => h("code", ...list.split(/(?<=,)/).flatMap((one) => [one, h("wbr")]));
  return h(
    "article.card",
    h(
      "div.head",
      h("h2", range.name),
      h("span.quiet", `${range.first_port}–${range.last_port}`),
      tag(`→ ${range.cluster}`, up ? tone : "bad"),
      h("span.quiet.end", count(range.connections, "connection")),
    ),
    h("p.quiet", range.role),
    ...lists.map((list) => h("div.copy", servers(list), button("Copy", list))),
  );
}

/** @type {(cluster: Cluster, status: Status) => HTMLElement} */
function clusterCard(cluster, { ranges, clusters, now }) {
  const leading = ranges.filter((range) => range.cluster === cluster.code);
  const rows = cluster.brokers.map(({ id, address, slot }) => [
    String(id),
    h("code", address),
    ...leading.map((range) =>
      slot === null ? tag("no port", "bad") : h("code", String(range.first_port + slot)),
    ),
  ]);
  const synced = cluster.last_sync ? `synced ${span(now - cluster.last_sync)} ago` : "not synced";
  return h(
    "article.card",
    h(
      "div.head",
      h("h2", `Cluster ${cluster.code}`),
      cluster.up ? tag("up", "good") : tag("down", "bad"),
      clusters.length > 1 && (cluster.active ? tag("active", "produce") : tag("standby")),
      h("span.quiet.end", `${count(cluster.topics, "topic")} · ${synced}`),
    ),
    rows.length
      ? h("div.scroll", table(["Broker", "Address", ...leading.map(({ name }) => name)], rows))
      : h("p.empty", "No broker is known."),
  );
}

/** @type {(refusals: Refusal[], now: number) => void} */
export function showRefusals(refusals, now) {
  const entries = refusals.map(({ at, reason, subject, message, ...more }) => {
    const who = [more.identity, more.client_id, more.peer, `${more.api} on ${more.range}`];
    const times = more.count > 1 ? `${count(more.count, "time")}, last ` : "";
    return h(
      "div.entry",
      h(
        "div.head",
        tag(reason, "warn"),
        h("code", subject),
        h("span.quiet.end", `${times}${span(now - at)} ago`),
      ),
      h("p", ...prose(message)),
      h("p.quiet", who.filter(Boolean).join(" · ")),
    );
  });
  show(byId("refusals"), ...(entries.length ? entries : [h("p.empty", "Nothing was refused.")]));
}

onPress("ranges", async (pressed) => {
  try {
    await navigator.clipboard.writeText(pressed.value);
    pressed.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from plain HTTP pages that are not on this machine.
    getSelection()?.selectAllChildren(/** @type {Node} */ (pressed.previousSibling));
    pressed.textContent = "Selected";
  }
});
