// Markdown, which the server takes apart into elements and text.

import { api } from "./api.js";
import { h, printable } from "./dom.js";

const MAX_DEPTH = 40;

/** @param {string} text */
export async function markdown(text) {
  const open = [h("div.markdown")];
  for (const piece of await api("POST", "/markdown", { text })) {
    const parent = open[Math.min(open.length - 1, MAX_DEPTH)];
    if (piece === "close") open.pop();
    else if ("text" in piece) parent.append(printable(piece.text));
    else if (piece.link) open.push(parent.appendChild(h("a", { href: piece.link, title: piece.link, target: "_blank", rel: "noreferrer" })));
    else open.push(parent.appendChild(h(piece.open)));
  }
  return open[0];
}
