// The outcome of a call, as a chat would show it.

import { h } from "../dom.js";
import { duration, prose, size } from "../format.js";
import { markdown } from "../markdown.js";
import { button, download, notice, problem, resultBadge } from "../widgets.js";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** @param {any} file */
const attachment = (file) => [
  PICTURES.includes(file.mimetype) && h("img", { src: `data:${file.mimetype};base64,${file.base64}`, alt: file.caption }),
  h("div.row", {}, h("code", {}, file.filename), h("small", {}, size(file.size), " ", file.caption), button("Download", () => download(file), "small")),
];

/** @param {any} slash What the server answers to a slash command. */
export async function toolCard({ skill, events: [call, { result }], outcome }) {
  const { output, error, messages, files, denials, log, usage } = outcome;
  const folded = (/** @type {string} */ title, /** @type {string} */ text) => h("details", {}, h("summary", {}, title), h("pre", {}, text));
  const shown = "body" in result
    ? [await markdown(result.body), h("div.row.tight", {}, result.resources.map((/** @type {any} */ file) => h("code", {}, file.name)))]
    : h("pre.output", {}, output || h("span.muted", {}, "No output"));
  return h("article.card.tool", {},
    h("header.row.apart", {},
      h("h3.row", {}, h("span.muted", {}, call.name), skill),
      h("div.row", {}, h("small", {}, duration(usage.wall_time_ms)), resultBadge(error?.code))),
    error ? problem(error) : shown,
    messages.map((/** @type {string} */ message) => h("blockquote.text", {}, message)),
    files.map(attachment),
    denials.map((/** @type {any} */ { call, message, permission }) =>
      notice("warn", h("strong", {}, `Refused: ${call}`), h("p", {}, prose(message), " ", permission && h("a", { href: "#/inbox" }, "See the request")))),
    h("footer", {}, log && folded("Log", log), folded("What the model gets", JSON.stringify(result, null, 2))));
}
