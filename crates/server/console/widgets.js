// The parts that pages are made of.

import { path } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { KINDS, prose } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

export const page = {
  /** Draws the page anew.
   * @type {() => Promise<void>} */
  refresh: async () => {},
  /** Whether leaving would lose something that was typed. */
  hasEdits: () => false,
};

/** @param {string} name
 * @param {string} [tab] */
export const skillUrl = (name, tab = "") => path`#/skills/${name}` + (tab && `/${tab}`);

/** @param {Child} title
 * @param {Child} subtitle
 * @param {...Child} actions */
export const heading = (title, subtitle, ...actions) =>
  h("header.heading", {},
    h("div", {}, h("h1", { tabindex: -1 }, title), subtitle && h("p.muted", {}, subtitle)),
    h("div.row", {}, actions));

/** @param {string} title
 * @param {...Child} children */
export const card = (title, ...children) => h("section.card", {}, h("h2", {}, title), children);

/** @param {Child} text
 * @param {string} [tone] */
export const badge = (text, tone = "") => h(`span.badge.${tone}`, {}, text);

/** @param {string} kind */
export const kindBadge = (kind) => badge(KINDS[kind], kind);

/** @param {string | null | undefined} code */
export const resultBadge = (code) => badge(code ?? "ok", code ? "bad" : "good");

/** @param {Parameters<typeof icon>[0]} picture
 * @param {string} title
 * @param {string} advice
 * @param {...Child} actions */
export const empty = (picture, title, advice, ...actions) =>
  h("div.empty", {}, icon(picture), h("h2", {}, title), h("p", {}, prose(advice)), h("div.row", {}, actions));

/** @param {string} tone
 * @param {...Child} children */
export const notice = (tone, ...children) => h(`div.notice.${tone}`, { role: tone === "bad" && "alert" }, children);

/** @param {{message: string, hint?: string}} error */
export function problem({ message, hint }) {
  const [first, ...more] = message.split("\n");
  return notice("bad", h("strong", {}, prose(first)), more.length > 0 && h("pre", {}, more.join("\n")), hint && h("p", {}, prose(hint)));
}

/** @param {[string, Child][]} rows Those without a value are left out. */
export const facts = (rows) =>
  h("dl.facts", {}, rows.map(([label, value]) => (value || value === 0) && [h("dt", {}, label), h("dd", {}, value)]));

/** @param {[string, Child][]} figures */
export const tiles = (figures) =>
  h("dl.tiles", {}, figures.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))));

/** @param {string[]} headings
 * @param {Child[][]} rows */
export const table = (headings, rows) =>
  h("div.table", {}, h("table", {},
    h("thead", {}, h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)))),
    h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell)))))));

let fieldCount = 0;

/** @param {Child} label
 * @param {HTMLElement} control
 * @param {Child} [help] */
export function field(label, control, help) {
  control.id = `field-${++fieldCount}`;
  if (help) control.setAttribute("aria-describedby", `${control.id}-help`);
  const text = help && h("small", { id: `${control.id}-help` }, help);
  return h("div.field", {}, h("label", { for: control.id }, label), control, text);
}

/** @param {Record<string, any>} attributes
 * @param {(string | string[])[]} options Each is a value, or a value and its label. */
export const select = (attributes, options) =>
  h("select", attributes, options.map((option) => {
    const [value, label = value] = [option].flat();
    return h("option", { value }, label);
  }));

/** A text input that offers values, and the list that must go into the page with it.
 * @param {Record<string, any>} attributes
 * @param {string[]} values */
export function suggesting(attributes, values) {
  const list = h("datalist", { id: `list-${++fieldCount}` }, values.map((value) => h("option", { value })));
  return [h("input", { ...attributes, list: list.id, autocomplete: "off" }), list];
}

export const toasts = h("div.toasts", { "aria-live": "polite" });

/** @param {Child} content
 * @param {number} [seconds] */
export function toast(content, seconds = 5) {
  const shown = h("div.toast", {}, typeof content === "string" ? prose(content) : content);
  shown.append(h("button.quiet", { "aria-label": "Dismiss", onclick: () => shown.remove() }, "×"));
  [...toasts.children].filter((other) => other.textContent === shown.textContent).forEach((other) => other.remove());
  while (toasts.children.length > 2) toasts.firstChild.remove();
  toasts.append(shown);
  setTimeout(() => shown.remove(), seconds * 1000);
}

/** Does one thing at a time for `control`.
 * @param {HTMLElement} control
 * @param {() => unknown} work
 * @param {(error: any) => void} [report] */
export async function busy(control, work, report = (error) => toast(problem(error), 20)) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    report(error);
  } finally {
    control.ariaBusy = "false";
  }
}

/** @param {Child} label
 * @param {() => unknown} work
 * @param {string} [tone] */
export function button(label, work, tone = "") {
  const element = h(`button.${tone}`, { type: "button", onclick: () => busy(element, work) }, label);
  return element;
}

/** Draws `area` anew, and leaves the focus on the control that is then in the same place.
 * @param {HTMLElement} area
 * @param {...Child} children */
export function redraw(area, ...children) {
  const controls = () => [...area.querySelectorAll("a, button, input, select, textarea")];
  const place = controls().indexOf(/** @type {Element} */ (document.activeElement));
  fill(area, children);
  if (place >= 0) /** @type {HTMLElement | undefined} */ (controls()[place] ?? controls().at(-1))?.focus({ preventScroll: true });
}

/** A form that shows its own failure, and keeps what was typed.
 * @param {() => unknown} submit
 * @param {...Child} children */
export function form(submit, ...children) {
  const failure = h("div.failure");
  const element = h("form", {}, failure, children);
  element.addEventListener("submit", (/** @type {Event} */ event) => {
    event.preventDefault();
    fill(failure);
    busy(element, submit, (error) => fill(failure, problem(error)).scrollIntoView({ block: "nearest" }));
  });
  return element;
}

/** @param {string} title
 * @param {(close: () => void) => Child} content */
export function dialog(title, content) {
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() });
  document.body.append(fill(element, h("h2", {}, title), content(() => element.close())));
  element.showModal();
  return element;
}

/** A dialog with one action, which stays open if that fails.
 * @param {string} title
 * @param {string} verb
 * @param {() => unknown} submit
 * @param {...Child} children */
export const ask = (title, verb, submit, ...children) =>
  dialog(title, (close) => {
    const tone = /^(Remove|Revoke)/.test(verb) ? "danger" : "primary";
    const actions = h("div.row.end", {}, button("Cancel", close), h(`button.${tone}`, {}, verb));
    return form(async () => (await submit(), close()), children, actions);
  });

/** It is saved as bytes, whatever its type, so that the browser never shows it as a page of ours.
 * @param {{filename: string, base64: string}} file */
export function download({ filename, base64 }) {
  const bytes = Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href, download: filename.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
