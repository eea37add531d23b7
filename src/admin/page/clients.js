// Who is connected, and what is unread.

import { byId, h, show, table, tag } from "./dom.js";
import { count, rate, span } from "./format.js";

/** @import { Client, Lag } from "./api.js" */

/** The API and the commands list the rest. */
const MAX_ROWS = 100;

/** @type {(clients: Client[]) => void} */
export function showClients(clients) {
  const rows = clients
    .slice(0, MAX_ROWS)
    .map((client) => [
      h("div", h("code", client.identity), h("code.quiet", client.address)),
      h("div", h("code", client.client_id), h("code.quiet", client.software)),
      `${client.range} × ${client.connections}`,
      h("div", ...[...new Set([...client.reads, ...client.writes])].map((name) => h("code", name))),
      rate(client.produce_rate),
      rate(client.consume_rate),
      client.throttled_seconds ? tag(`${client.throttled_seconds.toFixed(1)} s`, "warn") : "–",
    ]);
  const header = ["Identity", "Client", "Connections", "Topics", "In", "Out", "Throttled"];
  show(byId("client-count"), count(clients.length, "client"));
  show(
    byId("clients"),
    rows.length ? table(header, rows) : h("p.empty", "No client is connected."),
  );
}

/** @type {(lag: Lag, now: number) => void} */
export function showLag({ at, topics, errors }, now) {
  const rows = topics
    .slice(0, MAX_ROWS)
    .map((copy) => [
      h("code", copy.topic),
      copy.cluster,
      h("div.tags", copy.unread.toLocaleString("en"), copy.is_stranded && tag("stranded", "bad")),
      copy.expires_at === null ? "–" : span(copy.expires_at - now),
      h("div", ...Object.entries(copy.groups).map(([group, lag]) => h("code", `${group}: ${lag}`))),
    ]);
  const header = ["Topic", "Cluster", "Unread", "Oldest expires in", "Lag by group"];
  const measured = errors.length ? "The lag is not known." : "Nothing is unread.";
  const nothing = at === null ? "The lag is not being measured." : measured;
  show(byId("lag-age"), at !== null && `measured ${span(now - at)} ago`);
  show(byId("lag"), rows.length ? table(header, rows) : h("p.empty", nothing));
}
