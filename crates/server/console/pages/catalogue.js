// All skills, to search, filter and put in order.

import { api, path, query as toQuery } from "../api.js";
import { h, icon } from "../dom.js";
import { KINDS, count } from "../format.js";
import { badge, busy, button, empty, heading, kindBadge, redraw, select, skillUrl, table } from "../widgets.js";

const PAGE = 100;

/** @param {any} skill
 * @returns {string[]} */
const agentsOf = (skill) => (skill.owner ? [skill.owner] : skill.agents);

/** @param {any} skill */
export const scopeOf = (skill) =>
  agentsOf(skill).length ? agentsOf(skill).map((agent) => badge(agent)) : h("span.muted", {}, "All agents");

/** @param {any} skill */
export function enabledSwitch(skill) {
  const box = h("input.switch", { type: "checkbox", role: "switch", checked: skill.enabled, "aria-label": `${skill.name} is enabled` });
  box.onchange = async () => {
    const route = path`/skills/${skill.name}/${box.checked ? "enable" : "disable"}`;
    await busy(box, async () => (skill.enabled = (await api("POST", route)).status.enabled));
    box.checked = skill.enabled;
  };
  return box;
}

/** @param {any} skill */
function orderInput(skill) {
  const input = h("input.order", { type: "number", value: skill.sequence, "aria-label": `Order of ${skill.name}` });
  input.onchange = async () => {
    const change = () => api("PATCH", path`/skills/${skill.name}`, { fields: { sequence: input.value } });
    await busy(input, async () => (skill.sequence = (await change()).status.sequence));
    input.value = skill.sequence;
  };
  return input;
}

/** @param {any} skill */
const row = (skill) => [
  h("div.subject", {},
    h("a", { href: skillUrl(skill.name) }, skill.name),
    skill.requires_user_approval && badge("needs consent", "warn"),
    h("p.muted", {}, skill.description)),
  kindBadge(skill.kind),
  h("span.mono", {}, skill.version),
  scopeOf(skill),
  orderInput(skill),
  enabledSwitch(skill),
];

/** @param {URLSearchParams} query */
export async function catalogue(query) {
  /** @type {[any[], string[]]} */
  const [skills, agents] = await Promise.all([api("GET", "/skills"), api("GET", "/agents")]);
  const create = () => [
    h("a.button", { href: "#/new/python" }, icon("plus"), "New Python skill"),
    h("a.button.primary", { href: "#/new/instructions" }, icon("plus"), "New instructions"),
  ];
  const subtitle = "What your agents can use. Lower order numbers are listed to them first.";
  if (!skills.length) {
    const advice = "Write one here, or add a file, a folder or a git repository with `skillbox add`.";
    return [heading("Skills", subtitle), empty("box", "No skills yet", advice, create())];
  }
  const filter = (/** @type {string} */ name, /** @type {string} */ label) => ({ "aria-label": label, value: query.get(name) ?? "" });
  const controls = {
    q: h("input", { ...filter("q", "Search"), type: "search", placeholder: "Search skills" }),
    kind: select(filter("kind", "Kind"), [["", "Any kind"], ...Object.entries(KINDS)]),
    state: select(filter("state", "State"), [["", "Any state"], ["enabled", "Enabled"], ["disabled", "Disabled"]]),
    agent: select(filter("agent", "Scope"), [["", "Any scope"], ...agents.map((agent) => [agent, `Seen by ${agent}`])]),
    sort: select(filter("sort", "Sort"), [["", "By order"], ["name", "By name"], ["kind", "By kind"]]),
  };
  const results = h("div");
  const draw = (most = PAGE) => {
    const chosen = Object.fromEntries(Object.entries(controls).map(([name, control]) => [name, control.value]));
    const plain = (/** @type {string} */ text) => text.toLowerCase().replace(/[-_]/g, " ");
    const words = plain(chosen.q).split(" ");
    const found = skills.filter((skill) => {
      const text = plain([skill.name, skill.label, skill.description, skill.use_when, ...skill.tags].join(" "));
      const isSeen = !chosen.agent || !agentsOf(skill).length || agentsOf(skill).includes(chosen.agent);
      const isInState = !chosen.state || skill.enabled === (chosen.state === "enabled");
      return isSeen && isInState && (!chosen.kind || skill.kind === chosen.kind) && words.every((word) => text.includes(word));
    });
    found.sort((a, b) => (chosen.sort ? a[chosen.sort].localeCompare(b[chosen.sort]) : a.sequence - b.sequence));
    redraw(results,
      found.length
        ? table(["Skill", "Kind", "Version", "Scope", "Order", "Enabled"], found.slice(0, most).map(row))
        : empty("box", "No skill matches", "Try other words, or fewer filters."),
      h("div.row.apart.after", {},
        h("small", { role: "status" }, `${count(Math.min(most, found.length))} of ${count(skills.length)} skills`),
        found.length > most && button("Show more", () => draw(most * 3))));
    return chosen;
  };
  draw();
  const oninput = () => history.replaceState(null, "", `#/skills${toQuery(draw())}`);
  return [heading("Skills", subtitle, create()), h("div.filters", { oninput }, Object.values(controls)), results];
}
