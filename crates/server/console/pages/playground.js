// Using skills as any agent, with slash commands.

import { api, path } from "../api.js";
import { fill, h } from "../dom.js";
import { prose } from "../format.js";
import { fieldsOf } from "../schema_form.js";
import { button, empty, heading, kindBadge, notice, problem, suggesting } from "../widgets.js";
import { inputFields } from "./overview.js";
import { toolCard } from "./tool_card.js";

const MAX_OPTIONS = 50;

/** @type {Record<string, unknown>} */
const BLANKS = { string: "", integer: 0, number: 0, boolean: false, array: [], object: {} };

/** A skill that needs more than one text gets the outline of its input.
 * @param {any} skill */
function commandFor({ name, input_schema: schema }) {
  const needed = fieldsOf(schema).filter((one) => one.isRequired);
  const isPlain = needed.length < 2 && needed.every((one) => one.type === "string");
  const outline = Object.fromEntries(needed.map((one) => [one.name, BLANKS[one.type ?? "string"]]));
  return `/${name} ${isPlain ? "" : JSON.stringify(outline)}`;
}

/** @param {HTMLElement} slot Where the answer goes.
 * @param {string} text
 * @param {string} agent */
async function send(slot, text, agent) {
  fill(slot, h("p.muted", {}, "Running…"));
  try {
    const slash = await api("POST", "/slash", { text, agent });
    fill(slot, slash ? await toolCard(slash) : notice("warn", prose(`That names no skill of \`${agent}\`. There is no model here: type \`/\` to choose one.`)));
  } catch (/** @type {any} */ error) {
    fill(slot, error.consent ? await consent(slot, text, agent, error.consent).catch(problem) : problem(error));
  }
  slot.scrollIntoView({ block: "nearest" });
}

/** @param {HTMLElement} slot
 * @param {string} text
 * @param {string} agent
 * @param {string} id */
async function consent(slot, text, agent, id) {
  const route = path`/skills/${text.slice(1).split(/\s/)[0]}/consents/${id}`;
  const answer = async (/** @type {boolean} */ approved) => {
    await api("POST", route, { approved, agent });
    return approved ? send(slot, text, agent) : fill(slot, h("p.muted", {}, "Not approved, so nothing ran."));
  };
  return notice("warn",
    h("p.text", {}, prose((await api("GET", route, { agent })).text)),
    h("div.row", {}, button("Approve once", () => answer(true), "primary"), button("Deny", () => answer(false))));
}

/** @param {URLSearchParams} query */
export async function playground(query) {
  const [agent, agentList] = suggesting({ value: query.get("agent") ?? "default" }, await api("GET", "/agents"));
  const log = h("div.conversation", { role: "log" }, empty("play", "Try a skill", "Type `/` to see what this agent can use. The call is real: it has the agent's memory and permissions, and is recorded."));
  const popover = h("ul.popover", { role: "listbox", id: "commands", "aria-label": "Skills", hidden: true });
  const help = h("div.help");
  const input = h("textarea", { rows: 1, role: "combobox", "aria-label": "Command", "aria-controls": "commands", placeholder: "Type / to choose a skill", "data-focus": true });
  /** @type {Map<string, any>} */
  let skills = new Map();
  /** @type {any[]} */
  let offered = [];
  let chosen = 0;

  const offer = (/** @type {any[]} */ options, index = 0) => {
    [offered, chosen] = [options, index];
    fill(popover, options.map((skill, place) =>
      h("li", { role: "option", id: `command-${place}`, "aria-selected": String(place === index), onmousedown: (/** @type {Event} */ event) => (event.preventDefault(), pick(skill)) },
        h("strong", {}, `/${skill.name}`), h("span.muted", {}, skill.description), kindBadge(skill.kind))));
    popover.hidden = !options.length;
    input.ariaExpanded = String(!popover.hidden);
    input.setAttribute("aria-activedescendant", popover.children[index]?.id ?? "");
    popover.children[index]?.scrollIntoView({ block: "nearest" });
  };
  const update = async () => {
    const [text, skill] = [input.value, skills.get(input.value.match(/^\/(\S+)\s/)?.[1])];
    fill(help, skill && [skill.argument_hint && h("p.muted", {}, skill.argument_hint), inputFields(skill.input_schema)]);
    if (!/^\/\S*$/.test(text)) return offer([]);
    const [names] = await Promise.all([api("GET", "/slash", { prefix: text.slice(1), agent: agent.value }), text === "/" && load()]).catch(() => [[]]);
    if (text !== input.value) return;
    offer(names.slice(0, MAX_OPTIONS).map((/** @type {string} */ name) => skills.get(name)).filter(Boolean));
    if (!names.length) fill(help, h("p.muted", {}, `${agent.value} has no skill that starts like that.`));
    if (names.length > MAX_OPTIONS) fill(help, h("p.muted", {}, `${MAX_OPTIONS} of ${names.length} are shown. Type on to narrow them.`));
  };
  const pick = (/** @type {any} */ skill) => ((input.value = commandFor(skill)), update());
  const load = async () => {
    skills = new Map((await api("GET", "/skills", { agent: agent.value || "default" })).map((/** @type {any} */ skill) => [skill.name, skill]));
  };
  const submit = () => {
    const [text, slot, name] = [input.value.trim(), h("div"), agent.value || "default"];
    if (!text) return;
    log.querySelector(".empty")?.remove();
    log.append(h("p.said.text", {}, h("small", {}, name), text), slot);
    input.value = "";
    update();
    send(slot, text, name);
  };

  input.oninput = update;
  input.onblur = () => offer([]);
  input.onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const move = (/** @type {number} */ step) => () => offer(offered, (chosen + step + offered.length) % offered.length);
    const take = () => pick(offered[chosen]);
    /** @type {Record<string, () => unknown>} */
    const keys = offered.length ? { ArrowDown: move(1), ArrowUp: move(-1), Enter: take, Tab: take, Escape: () => offer([]) } : { Enter: submit };
    if (!keys[event.key] || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    keys[event.key]();
  };
  agent.onchange = () => load().then(update, (error) => fill(help, problem(error)));
  await load();
  if (skills.has(query.get("skill") ?? "")) pick(skills.get(query.get("skill") ?? ""));
  return h("div.playground", {},
    heading("Playground", "Use skills as an agent's user would.", h("label.row.nowrap", {}, "As agent", agent), agentList),
    log,
    h("div.composer", {}, popover, help, h("div.row.joined", {}, input, button("Run", submit, "primary"))));
}
