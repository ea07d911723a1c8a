// The tokens that agents, authors and admins call the server with.

import { api, path } from "../api.js";
import { h, icon } from "../dom.js";
import { when } from "../format.js";
import { ask, badge, button, dialog, empty, field, heading, page, select, table } from "../widgets.js";

const ROLES = [["invoke", "Invoke: uses skills"], ["author", "Author: also writes and ships them"], ["admin", "Admin: does anything"]];

/** @param {any} made */
const reveal = ({ token, agent }) =>
  dialog(`A token for ${agent}`, (close) =>
    h("div.stack", {},
      field("Token", h("input.mono", { value: token, readonly: true, onfocus: (/** @type {any} */ event) => event.target.select() }), "Copy it now. It is not stored, and cannot be shown again."),
      field("MCP address", h("input.mono", { value: new URL("mcp", location.href).href, readonly: true }), "Clients send the token as a bearer token."),
      h("div.row.end", {}, button("Done", close, "primary"))));

function create() {
  const [agent, role, label] = [h("input", { required: true }), select({}, ROLES), h("input", { placeholder: "Where it is used" })];
  const days = select({}, [["", "Never"], ["1", "In a day"], ["30", "In 30 days"], ["365", "In a year"]]);
  const save = async () => {
    const end = days.value ? new Date(Date.now() + days.value * 86_400_000).toISOString() : null;
    const made = await api("POST", "/tokens", { agent: agent.value.trim(), role: role.value, label: label.value || null, expires_at: end });
    await page.refresh();
    reveal(made);
  };
  ask("New token", "Create", save, field("Agent", agent, "Each agent has its own memory, skills and limits."), field("Role", role), h("div.pair", {}, field("Label", label), field("Expires", days)));
}

/** @param {any} token */
function row({ id, agent, role, label, is_link: isLink, created_at: created, expires_at: end }) {
  const revoke = () => api("DELETE", path`/tokens/${id}`).then(() => void page.refresh());
  const warning = h("p", {}, "Whatever uses it stops working at once, and its runs are cancelled.");
  return [
    h("strong", {}, agent),
    badge(role, role === "admin" ? "warn" : ""),
    isLink ? "an unused link to the console" : label,
    h("span.mono.muted", {}, id),
    when(created),
    end ? when(end) : "Never",
    h("div.row.end", {}, button("Revoke", () => ask(`Revoke this token of ${agent}?`, "Revoke", revoke, warning), "small")),
  ];
}

export async function tokens() {
  const all = await api("GET", "/tokens");
  return [
    heading("Tokens", "Each caller of this server needs one.", button([icon("plus"), "New token"], create, "primary")),
    table(["Agent", "Role", "Label", "Id", "Created", "Expires", ""], all.map(row)),
    all.every((/** @type {any} */ token) => token.role === "admin") && empty("key", "No agent has a token yet", "Make one for each agent, and give it to that agent's MCP client."),
  ];
}
