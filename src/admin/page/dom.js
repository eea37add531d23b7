// Builds the page from nodes, never from markup, so that names and payloads stay text.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @param {`${keyof HTMLElementTagNameMap}${"" | `.${string}`}`} selector A tag and its classes.
 * @param {Child[]} children
 * @returns {HTMLElement}
 */
export function h(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  element.append(...present(children));
  return element;
}

/** @type {(children: Child[]) => (Node | string)[]} */
const present = (children) => children.flatMap((child) => (child ? [child] : []));

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Replaces only the children that changed, so that a refresh keeps focus and selected text.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  const wanted = present(children).map((c) => (typeof c === "string" ? new Text(c) : c));
  wanted.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old instanceof Element && old.cloneNode().isEqualNode(node.cloneNode())) {
      show(old, ...node.childNodes);
    } else old.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @type {(header: string[], rows: Child[][]) => HTMLElement} */
export const table = (header, rows) =>
  h(
    "table",
    h("thead", h("tr", ...header.map((title) => h("th", title)))),
    h("tbody", ...rows.map((row) => h("tr", ...row.map((cell) => h("td", cell))))),
  );

/**
 * As `show`, for a parent whose rows each have a button. The focus stays with its row.
 * @type {(parent: Element, ...children: Child[]) => void}
 */
export function showKeepingFocus(parent, ...children) {
  const focused = document.activeElement;
  const value = focused instanceof HTMLButtonElement && parent.contains(focused) && focused.value;
  show(parent, ...children);
  if (value)
    [...parent.querySelectorAll("button")]
      .find((own) => own.value === value)
      ?.focus({ preventScroll: true });
}

/** @type {(text: string, tone?: string) => HTMLElement} */
export const tag = (text, tone = "") => h(`span.tag.${tone}`, text);

/**
 * The bridge's messages put keys and commands between backticks.
 * @type {(text: string) => Child[]}
 */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", part) : part));

/** @type {(text: string, tone: string) => HTMLElement} */
export const notice = (text, tone) => h(`p.notice.${tone}`, ...prose(text));

/**
 * A button for `onPress`. It has no listener of its own, since `show` may reuse it.
 * @type {(label: string, value: string) => HTMLElement}
 */
export function button(label, value) {
  const element = h("button.small", label);
  element.setAttribute("value", value);
  return element;
}

/** @type {(id: string, act: (pressed: HTMLButtonElement) => void) => void} */
export function onPress(id, act) {
  byId(id).addEventListener("click", ({ target }) => {
    if (target instanceof HTMLButtonElement) act(target);
  });
}
