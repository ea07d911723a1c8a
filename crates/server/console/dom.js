// Building elements. A string is always a text node, so nothing that a skill wrote can become markup.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */

const UNSEEN = /(?![\n\t\u200c\u200d]|\r\n)[\p{Cc}\p{Cf}]/gu;

/** Spells out the characters that would hide or reorder text.
 * @param {string} text */
export const printable = (text) =>
  text.replace(UNSEEN, (c) => `\\u${(c.codePointAt(0) ?? 0).toString(16).padStart(4, "0")}`);

/** @param {Child[]} children
 * @returns {(Node | string)[]} */
const nodes = (children) =>
  children.flatMap((child) => {
    if (Array.isArray(child)) return nodes(child);
    if (child instanceof Node) return [child];
    return child || child === 0 ? [printable(String(child))] : [];
  });

/** @template {Element} E
 * @param {E} element
 * @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** @param {Element} element
 * @param {Record<string, any>} attributes */
function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "value" || name === "checked") Object.assign(element, { [name]: value ?? "" });
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
}

/** @param {string} name A tag, and classes after dots.
 * @param {Record<string, any>} [attributes]
 * @param {...Child} children
 * @returns {any} */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = fill(document.createElement(tag), ...children);
  set(element, attributes);
  element.classList.add(...classes.filter(Boolean));
  return element;
}

/** @param {string} tag
 * @param {Record<string, any>} attributes
 * @param {...Child} children */
export function svg(tag, attributes, ...children) {
  const element = fill(document.createElementNS("http://www.w3.org/2000/svg", tag), ...children);
  set(element, attributes);
  return element;
}

const ICONS = {
  box: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  inbox: "M4 13l2.5-8h11L20 13v6H4zM4 13h5l1 2.5h4l1-2.5h5",
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  clock: "M12 3.5a8.5 8.5 0 100 17 8.5 8.5 0 000-17zM12 7.5V12l3 2",
  play: "M4 5h16v14H4zM8 10l2.5 2L8 14M13 14.5h3",
  key: "M8 11a4 4 0 100 8 4 4 0 000-8zM11 12l8-8M16 7l3 3",
  theme: "M12 4a8 8 0 100 16 8 8 0 000-16zM12 4v16M12 8l5-2M12 12l7.5-3M12 16l8-3",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  plus: "M12 5v14M5 12h14",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  sliders: "M4 8h9M17 8h3M15 5.5v5M4 16h3M11 16h9M9 13.5v5",
};

/** @param {keyof typeof ICONS} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
