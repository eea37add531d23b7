// The searchable list of topics, with both clusters' copies on one row.

import { button, byId, h, show, showKeepingFocus, table, tag } from "./dom.js";
import { count, rate } from "./format.js";

/** @import { Alias, Topic, Traffic } from "./api.js" */
/** @typedef {{name: string, copies: Topic[], alias?: Alias, words: string}} Row */

/** More would make each refresh slow; the search reaches the rest. */
const MAX_ROWS = 200;

const search = /** @type {HTMLInputElement} */ (byId("search"));
/** @type {Row[]} */
let rows = [];
/** @type {Traffic["topics"]} */
let rates = {};

/** @type {(topics: Topic[], aliases: Alias[]) => void} */
export function setCatalog(topics, aliases) {
  const copiesOf = Map.groupBy(topics, (topic) => topic.name);
  const aliasOf = new Map(aliases.map((alias) => [alias.name, alias]));
  rows = [...new Set([...copiesOf.keys(), ...aliasOf.keys()])].sort().map((name) => {
    const [copies, alias] = [copiesOf.get(name) ?? [], aliasOf.get(name)];
    const words = [name, alias?.topic, ...copies.flatMap((c) => [c.cluster_name, c.namespace])];
    return { name, copies, alias, words: words.join(" ").toLowerCase() };
  });
  draw();
}

/** @type {(traffic: Traffic) => void} */
export function setRates(traffic) {
  rates = traffic.topics;
  draw();
}

/** @type {() => void} */
function draw() {
  const terms = search.value.toLowerCase().split(/\s+/);
  const found = rows.filter(({ words }) => terms.every((term) => words.includes(term)));
  const shown = found.slice(0, MAX_ROWS);
  const part = shown.length < rows.length ? `${shown.length} of ` : "";
  show(byId("topic-count"), part + count(rows.length, "topic"));
  const header = ["Clients see", "On the cluster", "Partitions", "Namespace", "In", "Out", "State"];
  showKeepingFocus(
    byId("topics"),
    shown.length
      ? table([...header, ""], shown.map(cells))
      : h("p.empty", rows.length ? "No topic matches." : "No topics yet."),
  );
}

/** @type {(row: Row) => import("./dom.js").Child[]} */
function cells({ name, copies, alias }) {
  const active = copies.filter((copy) => copy.active);
  const flows = Object.hasOwn(rates, name) ? rates[name] : [0, 0];
  const real = copies.length ? copies.map((copy) => copy.cluster_name) : [alias?.topic];
  return [
    h("code", name),
    h("div.quiet", ...real.map((text) => h("code", text))),
    [...new Set(active.map((copy) => copy.partitions))].join(" / "),
    copies[0]?.namespace,
    ...flows.map((bytes) => (bytes ? rate(bytes) : h("span.quiet", "–"))),
    h(
      "div.tags",
      ...copies.map((c) => (c.active ? tag(c.cluster, "good") : tag(`${c.cluster} inactive`))),
      alias && tag("alias", "consume"),
      alias && alias.state !== "connected" && tag(alias.state, "warn"),
    ),
    active.length > 0 && button("Inspect", name),
  ];
}

search.addEventListener("input", draw);
