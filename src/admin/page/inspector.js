// The inspector: its form, and the records that it finds.

import { call } from "./api.js";
import { button, byId, h, notice, onPress, table, tag } from "./dom.js";
import { count, size } from "./format.js";
import { act } from "./tools.js";

/** @import { Findings, KafkaRecord, Payload } from "./api.js" */
/** @import { Child } from "./dom.js" */

const form = /** @type {HTMLFormElement} */ (byId("inspect"));

/** @type {(payload: Payload | null, absent: string) => Child[]} */
function payloadView(payload, absent) {
  if (!payload) return [tag(absent)];
  const rest = payload.truncated && tag(`… ${size(payload.size)} in all`, "warn");
  if (payload.escaped === undefined) {
    return [payload.encoding === "base64" && tag("base64"), payload.data, rest];
  }
  const parts = payload.escaped.split(/(\\\\|\\x[0-9a-f]{2})/);
  /** @type {(escaped: string) => Child} */
  const odd = (escaped) => (escaped === "\\\\" ? "\\" : h("mark", escaped));
  return [...parts.map((part, i) => (i % 2 ? odd(part) : part)), rest];
}

/** @type {(record: KafkaRecord, topic: string) => HTMLElement} */
function recordView(record, topic) {
  const { cluster, partition, offset, timestamp_ms, key, headers, more_headers, value } = record;
  const isCut = [key, value, ...headers.map((own) => own.value)].some((own) => own?.truncated);
  const place = JSON.stringify({ topic, cluster, partition, offset, whole: true });
  return h(
    "div.entry",
    h(
      "div.head",
      tag(`${cluster} · partition ${partition} · offset ${offset}`, "consume"),
      key && h("code", "key ", ...payloadView(key, "")),
      ...headers.map((own) =>
        h("code.quiet", `${own.name}=`, ...payloadView(own.value, "no value")),
      ),
      more_headers > 0 && tag(`and ${count(more_headers, "more header")}`, "warn"),
      (isCut || more_headers > 0) && button("Show all", place),
      timestamp_ms !== null && h("span.quiet.end", new Date(timestamp_ms).toLocaleString()),
    ),
    h("pre", ...payloadView(value, "tombstone")),
  );
}

/** @type {(findings: Findings) => Child[]} */
function findingsView({ topic, records, scanned, groups, warnings }) {
  const lags = groups.map((g) => [h("code", g.name), g.cluster, g.state, String(g.lag ?? "–")]);
  return [
    ...warnings.map((warning) => notice(warning, "warn")),
    lags.length > 0 && table(["Group", "Cluster", "State", "Lag"], lags),
    h("p.quiet", `${count(records.length, "record")} shown, ${scanned} read`),
    h("div", ...records.map((record) => recordView(record, topic))),
  ];
}

/** @type {() => object} */
function query() {
  const all = new FormData(form);
  /** @type {<T>(name: string, convert: (text: string) => T) => T | undefined} */
  const field = (name, convert) => (all.get(name) ? convert(String(all.get(name))) : undefined);
  /** @type {(text: string) => number} */
  const time = (text) => Math.max(0, Date.parse(text));
  return {
    topic: field("topic", (name) => name.trim()),
    cluster: field("cluster", String),
    partition: field("partition", Number),
    offset: field("offset", Number),
    since_ms: field("since", time),
    until_ms: field("until", time),
    regex: field("regex", String),
    limit: field("limit", Number),
  };
}

/** @type {(asked: object) => Promise<void>} */
async function read(asked) {
  await act("read", "findings", async () => findingsView(await call("inspect", asked)));
  byId("findings").focus({ preventScroll: true });
  byId("inspector").scrollIntoView();
}

/** @type {() => void} */
export function connectInspector() {
  form.addEventListener("input", () => {
    const isReversed = form.until.value && form.since.value > form.until.value;
    form.until.setCustomValidity(isReversed ? "Until must not be before Since." : "");
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    read(query());
  });
  onPress("findings", ({ value }) => read(JSON.parse(value)));
  onPress("topics", ({ value }) => {
    form.reset();
    form.until.setCustomValidity("");
    form.topic.value = value;
    form.requestSubmit();
  });
}
