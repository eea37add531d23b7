// Throughput against each quota.

import { byId, h, show, tag } from "./dom.js";
import { rate, span } from "./format.js";

/** @import { Series, Traffic } from "./api.js" */

/** A young bridge's chart spans this many samples, and widens as they come. */
const MIN_SAMPLES = 31;

/** @type {(traffic: Traffic) => void} */
export function showCharts({ series, interval_seconds }) {
  const samples = Math.max(MIN_SAMPLES, ...series.map((one) => one.rates.length));
  show(byId("charts"), ...series.map((one) => card(one, samples, interval_seconds)));
}

/** @type {(series: Series, samples: number, interval: number) => HTMLElement} */
function card(series, samples, interval) {
  const { scope, name, direction, limit, rates, rate: now } = series;
  const peak = Math.max(0, ...rates);
  const use = limit ? Math.floor((100 * now) / limit) : 0;
  const isWhole = scope === "bridge";
  return h(
    `article.card.${isWhole ? "" : "narrow"}`,
    h(
      "div.head",
      h("h2", direction === "produce" ? "Produce" : "Consume"),
      !isWhole && h("span.quiet", `${scope.replace("_", " ")} ${name}`),
      limit ? tag(`${use}% of ${rate(limit)}`, use >= 90 ? "warn" : "") : tag("no quota"),
      h(`span.figure.end.${direction}`, rate(now)),
    ),
    // Far below its quota, a curve drawn to the quota's scale would be a flat line.
    chart(series, samples, limit && peak >= limit / 5 ? limit : roundUp(peak)),
    h(
      "div.axis",
      h("span", `${span((samples - 1) * interval)} ago`),
      h("span", `peak ${rate(peak)}`),
      h("span", "now"),
    ),
  );
}

/** @type {(bytes: number) => number} */
const roundUp = (bytes) => 2 ** Math.ceil(Math.log2(Math.max(bytes, 1024)));

/** @type {(series: Series, samples: number, marked: number) => HTMLElement} */
function chart({ direction, limit, rates }, samples, marked) {
  const top = Math.max(marked * 1.2, ...rates);
  /** @type {(value: number) => string} */
  const y = (value) => (100 - (100 * value) / top).toFixed(1);
  const [first, last] = [samples - rates.length, samples - 1];
  const points = rates.map((value, i) => `${first + i},${y(value)}`).join(" ");
  const picture = svg("svg", {
    viewBox: `0 0 ${last} 100`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `Bytes a second over time: ${direction}`,
  });
  picture.append(
    svg("path", { class: "grid", d: `M0,100H${last}M0,${y(marked / 2)}H${last}` }),
    svg("path", { class: marked === limit ? "limit" : "grid", d: `M0,${y(marked)}H${last}` }),
  );
  if (points) {
    picture.append(
      svg("path", { class: "area", d: `M${first},100 ${points} ${last},100Z` }),
      svg("path", { class: "line", d: `M${points}` }),
    );
  }
  const mark = h("span.mark", `${marked === limit ? "quota " : ""}${rate(marked)}`);
  mark.style.top = `${y(marked)}%`;
  return h(`div.chart.${direction}`, picture, mark);
}

/** @type {(name: string, attributes: Record<string, string>) => SVGElement} */
function svg(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}
