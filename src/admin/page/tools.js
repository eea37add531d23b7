// What needs the token: unlocking, rescan and test connection.

import { call, Locked, token, Unreachable } from "./api.js";
import { byId, h, notice, onPress, show, tag } from "./dom.js";
import { clock } from "./format.js";

/** @import { Report } from "./api.js" */
/** @import { Child } from "./dom.js" */

const dialog = /** @type {HTMLDialogElement} */ (byId("unlock"));
const unlockForm = /** @type {HTMLFormElement} */ (byId("unlock-form"));

/** @type {(why?: string) => Promise<boolean>} */
function askForToken(why) {
  show(byId("unlock-result"), why && notice(why, "bad"));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(token.get() !== null), { once: true });
  });
}

/**
 * Runs `work` with the token, and shows what it returns or why it failed.
 * @type {(buttonId: string, resultId: string, work: () => Promise<Child[]>) => Promise<void>}
 */
export async function act(buttonId, resultId, work) {
  const pressed = byId(buttonId);
  if (pressed.ariaDisabled || (!token.get() && !(await askForToken()))) return;
  // A button that is `disabled` loses the focus.
  pressed.ariaDisabled = "true";
  try {
    show(byId(resultId), ...(await work()));
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    const tone = error instanceof Unreachable ? "bad.unreachable" : "bad";
    pressed.ariaDisabled = null;
    if (!(error instanceof Locked)) show(byId(resultId), notice(message, tone));
    else if (await askForToken(message)) await act(buttonId, resultId, work);
  }
  pressed.ariaDisabled = null;
}

/** @type {(report: Report) => Child[]} */
function reportView({ ok, at, checks }) {
  const entries = checks.map(({ target, role, address, steps }) =>
    h(
      "div.entry",
      h("div.head", h("strong", `${target} ${role}`), h("code.quiet", address)),
      h(
        "div.tags",
        ...steps.map((s) =>
          tag(`${s.name} ${s.milliseconds.toFixed(1)} ms`, s.ok ? "good" : "bad"),
        ),
      ),
      ...steps.map((step) => !step.ok && notice(step.detail, "bad")),
    ),
  );
  const verdict = `${ok ? "Every check passed" : "A check failed"} at ${clock(at * 1000)}.`;
  return [notice(verdict, ok ? "good" : "bad"), ...entries];
}

/** @type {(refresh: () => void) => void} */
export function connectTools(refresh) {
  onPress("lock", () => {
    if (!token.get()) return void askForToken();
    token.forget();
    show(byId("findings"));
    refresh();
  });
  onPress("unlock-cancel", () => dialog.close());
  dialog.addEventListener("close", refresh);
  unlockForm.addEventListener("submit", async (event) => {
    event.preventDefault();
    token.set(String(new FormData(unlockForm).get("token")));
    unlockForm.reset();
    try {
      await call("token", {});
      show(byId("unlock-result"));
      dialog.close();
    } catch (error) {
      token.forget();
      show(byId("unlock-result"), notice(/** @type {Error} */ (error).message, "bad"));
    }
  });

  onPress("rescan", () =>
    act("rescan", "rescan-result", async () => {
      await call("rescan", {});
      refresh();
      return [h("p.quiet", `Rescanned at ${clock(Date.now())}.`)];
    }),
  );
  onPress("test", () =>
    act("test", "test-result", async () => reportView(await call("test-connection", {}))),
  );
}
