// The admin API: its answers' shapes, and the token.

/**
 * @typedef {{name: string, first_port: number, last_port: number, bootstrap: string,
 *   sni_bootstrap?: string, cluster: string, role: string, connections: number}} Range
 * @typedef {{code: string, up: boolean, active: boolean, problem: string | null, topics: number,
 *   brokers: {id: number, address: string, slot: number | null}[], last_sync: number | null,
 *   sync_error: string | null}} Cluster
 * @typedef {{version: string, now: number, started_at: number, not_ready: string | null,
 *   degraded: string[], client_prefix: string, ranges: Range[], clusters: Cluster[], pinned: boolean,
 *   failback_at: number | null,
 *   reloads: {source: string, at: number, error: string | null}[],
 *   warnings: {kind: string, count: number, details: string[], fix: string}[],
 *   old_topics: {alias: string, cluster: string, topic: string, readers: string[] | null,
 *     is_deletable: boolean}[],
 *   pending: {name: string, from: string | null, to: string | null,
 *     reason: string | null}[]}} Status
 * @typedef {{scope: string, name: string, direction: string, limit: number | null,
 *   rate: number, rates: number[]}} Series
 * @typedef {{identity: string, client_id: string, software: string, address: string,
 *   range: string, connections: number, reads: string[], writes: string[], produce_rate: number,
 *   consume_rate: number, throttled_seconds: number}} Client
 * @typedef {{at: number | null, topics: {topic: string, cluster: string, unread: number,
 *   is_stranded: boolean, expires_at: number | null, groups: Record<string, number>}[],
 *   errors: string[]}} Lag
 * @typedef {{interval_seconds: number, series: Series[],
 *   topics: Record<string, [number, number]>}} Traffic
 * @typedef {{name: string, cluster: string, cluster_name: string, partitions: number,
 *   alias: boolean, namespace: string, active: boolean}} Topic
 * @typedef {{name: string, topic: string, state: string}} Alias
 * @typedef {{at: number, count: number, reason: string, subject: string, peer: string,
 *   identity: string, client_id: string, api: string, range: string, message: string}} Refusal
 * @typedef {{role: string, subject: string, not_after: number}} Certificate
 * @typedef {{name: string, ok: boolean, milliseconds: number, detail: string}} Step
 * @typedef {{ok: boolean, at: number,
 *   checks: {target: string, role: string, address: string, steps: Step[]}[]}} Report
 * @typedef {{encoding: string, data: string, escaped?: string, size: number,
 *   truncated: boolean}} Payload
 * @typedef {{cluster: string, partition: number, offset: number, timestamp_ms: number | null,
 *   key: Payload | null, value: Payload | null, more_headers: number,
 *   headers: {name: string, value: Payload | null}[]}} KafkaRecord
 * @typedef {{topic: string, records: KafkaRecord[], scanned: number, warnings: string[],
 *   groups: {cluster: string, name: string, state: string, lag: number | null}[]}} Findings
 */

export class Locked extends Error {}
export class Unreachable extends Error {}

export const token = {
  /** @type {() => string | null} */
  get: () => sessionStorage.getItem("token"),
  /** @type {(value: string) => void} */
  set: (value) => sessionStorage.setItem("token", value.trim()),
  /** @type {() => void} */
  forget: () => sessionStorage.removeItem("token"),
};

/**
 * A POST if there is a body.
 * @template T
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export async function call(path, body) {
  const shown = token.get();
  // `fetch` throws on such a header, as it does when the bridge is down.
  if (shown !== null && !/^[!-~]+$/.test(shown)) {
    token.forget();
    throw new Locked("the admin token is wrong: it holds a space, or a character such as a quote");
  }
  const response = await fetch(`api/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: {
      "content-type": "application/json",
      ...(shown && { authorization: `Bearer ${shown}` }),
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(body ? 90_000 : 10_000),
  }).catch(() => {
    throw new Unreachable("The bridge did not answer.");
  });
  const answer = await response.json();
  if (response.ok) return answer;
  if (response.status !== 401) throw new Error(answer.error);
  // A restart replaces a generated token. The answer may be to one that was replaced meanwhile.
  if (token.get() === shown) token.forget();
  throw new Locked(answer.error);
}
