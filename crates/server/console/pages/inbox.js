// What waits for an admin: candidates, permission requests and consents.

import { api, path } from "../api.js";
import { sideBySide } from "../diff.js";
import { h } from "../dom.js";
import { prose, short, when } from "../format.js";
import { badge, button, empty, facts, heading, notice, page, problem, skillUrl, toast } from "../widgets.js";

/** Each takes a request for its diff. */
const MAX_REVIEWS = 20;

/** @type {Record<string, [string, (request: any) => string]>} */
const ASKED = {
  publish: ["New skill", ({ agent }) => `\`${agent}\` shipped it. Approving shares it, with the scope and the permissions below.`],
  upgrade: ["New version", ({ agent }) => `${agent ? `\`${agent}\` wrote it` : "An admin added it"}. The active version serves until you approve.`],
  grant: ["Permission", ({ agent }) => `It was refused this in a call by \`${agent}\`. Approving grants it to this version only.`],
  allowance: ["Allowance", ({ agent }) => `Approving gives this to every skill that \`${agent}\` writes, now and later.`],
  consent: ["Consent", ({ agent }) => `\`${agent}\` needs approval for one call. It wants to:`],
};

/** @param {string[]} all
 * @param {string} tone */
const listed = (all, tone = "") => all.length > 0 && h("div.row.tight", {}, all.map((one) => h(`code.${tone}`, {}, one)));

/** @param {any} read */
export function review(read) {
  const files = (/** @type {any[]} */ wheels) => wheels.map((wheel) => wheel.file);
  return [
    facts([
      ["Version", h("span.mono", {}, `${read.version} (${short(read.digest)})`)],
      ["Comes from", read.origin],
      ["Scope", listed(read.agents) || "All agents"],
      ["Wants", listed(read.new_permissions, "warn") || "No new permissions"],
      ["Holds now", listed(read.kept_permissions)],
      ["Adds packages", listed(files(read.added_wheels), "warn")],
      ["Drops packages", listed(files(read.removed_wheels))],
    ]),
    sideBySide(read.diff),
  ];
}

/** @param {any} request
 * @param {"approve" | "deny"} verb */
async function answer({ id, skill }, verb) {
  const { status } = await api("POST", path`/requests/${id}/${verb}`);
  toast(`${verb === "deny" ? "Denied" : "Approved"}: \`${skill}\``);
  const [withheld] = status?.permissions.withheld ?? [];
  if (withheld) toast(notice("warn", prose(`\`${withheld}\` is withheld until you allow the combination on the skill's page.`)), 20);
  await page.refresh();
}

/** @param {any} request
 * @param {import("../dom.js").Child} details
 * @param {boolean} [canApprove] */
function item(request, details, canApprove = true) {
  const [label, explain] = ASKED[request.asked];
  return h("article.card", {},
    h("header.row.apart", {},
      h("h3.row", {}, h("a", { href: skillUrl(request.skill) }, request.skill), badge(label), h("small", {}, when(request.time))),
      h("div.row", {}, button("Deny", () => answer(request, "deny")), canApprove && button("Approve", () => answer(request, "approve"), "primary"))),
    h("p.muted", {}, prose(explain(request))),
    details);
}

/** It can be approved only beside its own diff.
 * @param {any} request */
async function candidate(request) {
  const read = await api("POST", path`/skills/${request.skill}/review`).catch((error) => ({ error }));
  if (read.digest === request.digest) return item(request, review(read));
  return item(request, problem(read.error ?? { message: "It has just been edited again", hint: "Reload the page." }), false);
}

export async function inbox() {
  /** @type {any[]} */
  const all = await api("GET", "/requests");
  const of = (/** @type {string[]} */ ...kinds) => all.filter((request) => kinds.includes(request.asked));
  const group = (/** @type {string} */ title, /** @type {Node[]} */ items) => items.length > 0 && h("section.stack.group", {}, h("h2", {}, title), items);
  const versions = of("upgrade", "publish");
  return [
    heading("Inbox", "Nothing here happens until an admin says yes.", button("Refresh", page.refresh)),
    !all.length && empty("inbox", "Nothing is waiting", "Permissions that a skill was refused, new versions to review and consents appear here."),
    group("Consents", of("consent").map((request) => item(request, h("pre", {}, request.subject)))),
    group("Permission requests", of("grant", "allowance").map((request) => item(request, listed(request.permissions, "warn")))),
    group("Candidates", await Promise.all(versions.slice(0, MAX_REVIEWS).map(candidate))),
    versions.length > MAX_REVIEWS && h("p.muted.after", {}, `${versions.length - MAX_REVIEWS} more candidates follow as you answer these.`),
  ];
}
