// Keeps the page up to date.

import { call, Locked, token } from "./api.js";
import { setCatalog, setRates } from "./catalog.js";
import { showCharts } from "./charts.js";
import { showClients, showLag } from "./clients.js";
import { byId, notice, show } from "./dom.js";
import { clock } from "./format.js";
import { connectInspector } from "./inspector.js";
import { showHealth, showOverview, showRefusals } from "./overview.js";
import { connectTools } from "./tools.js";

const INTERVAL_MS = 2000;
const STALE_MS = 4500;
/** The topics can be many, and change seldom. */
const CATALOG_EVERY = 5;
const PATHS = ["status", "traffic", "refusals", "certificates", "connections", "lag", "aliases"];

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let aliasesShown = "";
let staleTimer = 0;

/** @type {() => void} */
function showUnreachable() {
  main.classList.add("stale");
  showHealth("Unreachable", "bad", [notice("The bridge does not answer. Retrying.", "bad")]);
}

/** @type {(withCatalog: boolean) => Promise<void>} */
async function update(withCatalog) {
  const [status, traffic, refusals, certificates, clients, lag, aliases] = await Promise.all(
    PATHS.map((path) => call(path)),
  );
  if (withCatalog || main.hidden || JSON.stringify(aliases) !== aliasesShown) {
    setCatalog(await call("topics"), aliases);
    aliasesShown = JSON.stringify(aliases);
  }
  showOverview(status, certificates);
  showCharts(traffic);
  setRates(traffic);
  showClients(clients);
  showLag(lag, status.now);
  showRefusals(refusals, status.now);
  show(byId("updated"), `updated ${clock(Date.now())}`);
  for (const outdated of document.querySelectorAll(".unreachable")) outdated.remove();
  main.hidden = false;
  main.classList.remove("stale");
  // A frozen bridge fails no request for a long time. A hidden tab asks too seldom to tell.
  clearTimeout(staleTimer);
  staleTimer = setTimeout(() => document.hidden || showUnreachable(), STALE_MS);
}

/** @type {(withCatalog: boolean) => Promise<void>} */
async function refresh(withCatalog) {
  const hadToken = token.get() !== null;
  try {
    await update(withCatalog);
  } catch (error) {
    if (!(error instanceof Locked)) showUnreachable();
    else if (hadToken) {
      show(byId("token-notice"), notice(`This tab is locked: ${error.message}.`, "warn"));
      await refresh(withCatalog);
    } else {
      clearTimeout(staleTimer);
      main.hidden = true;
      showHealth("Locked", "warn", [notice("Unlock this page with the admin token.", "warn")]);
    }
  }
  if (token.get()) show(byId("token-notice"));
  show(byId("lock"), token.get() ? "Lock" : "Unlock");
}

/** A fragment never reaches a server or its logs; this keeps it out of the address bar too. */
function takeTokenFromLink() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!given) return;
  token.set(given);
  history.replaceState(null, "", location.pathname);
}

takeTokenFromLink();
addEventListener("hashchange", takeTokenFromLink);
connectTools(() => refresh(true));
connectInspector();
for (let round = 0; ; round++) {
  await refresh(round % CATALOG_EVERY === 0);
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
}
