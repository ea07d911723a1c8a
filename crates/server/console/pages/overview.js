// What a skill is, what it may do, and who sees it.

import { api, path, query } from "../api.js";
import { h } from "../dom.js";
import { count, duration, short, when } from "../format.js";
import { fieldsOf } from "../schema_form.js";
import { badge, button, card, facts, field, form, notice, page, skillUrl, tiles, toast } from "../widgets.js";

/** @param {any} schema */
export const inputFields = (schema) =>
  h("ul.plain", {}, fieldsOf(schema).map(({ name, type, isRequired, schema }) =>
    h("li", {}, h("span", {},
      h("code", {}, name), " ",
      h("span.muted", {}, [type, isRequired && "required"].filter(Boolean).join(", ")), " ",
      schema.description))));

/** @param {any} status */
function permissions({ name, permissions: { held, withheld }, missing_permissions: missing }) {
  const change = async (/** @type {string} */ verb, /** @type {object} */ fields) => {
    await api("POST", path`/skills/${name}/${verb}`, fields);
    await page.refresh();
  };
  const rows = (/** @type {string[]} */ all, /** @type {string} */ state, /** @type {string} */ tone, /** @type {string} */ verb) =>
    all.map((one) => h("li", {}, h("code", {}, one), badge(state, tone), button(verb, () => change(verb.toLowerCase(), { permissions: [one] }), "small")));
  const all = [...rows(held, "granted", "good", "Revoke"), ...rows(withheld, "withheld", "warn", "Revoke"), ...rows(missing, "wanted", "warn", "Grant")];
  const input = h("input.mono", { required: true, "aria-label": "Permission", placeholder: "http:api.example.com" });
  return card("Permissions",
    all.length ? h("ul.plain.actions", {}, all) : h("p.muted", {}, "None. It can compute, remember and reply, and reach nothing else."),
    withheld.length > 0 && notice("warn",
      h("p", {}, "With what is withheld, it could send the private data that it can read anywhere."),
      button("Allow that combination", () => change("grant", { permissions: [], confirm_combination: true }), "small")),
    form(() => change("grant", { permissions: [input.value.trim()] }), h("div.row.joined", {}, input, h("button", {}, "Grant"))));
}

/** Only what was changed is sent, so that the rest goes on following the skill's own definition.
 * @param {any} status */
function listing(status) {
  const controls = {
    label: h("input", { value: status.label }),
    use_when: h("textarea", { value: status.use_when, rows: 2 }),
    sequence: h("input", { type: "number", value: status.sequence }),
    approval: h("input", { type: "checkbox", checked: status.requires_user_approval }),
  };
  const agents = h("input", { value: status.agents.join(", "), placeholder: "All agents" });
  const read = () => Object.entries(controls).map(([key, one]) => [key, String(one.type === "checkbox" ? one.checked : one.value)]);
  const [before, scope] = [Object.fromEntries(read()), agents.value];
  const save = async () => {
    const changed = read().filter(([key, value]) => value !== before[key]);
    if (agents.value !== scope) await api("PUT", path`/skills/${status.name}/scope`, { agents: agents.value.split(/[\s,]+/).filter(Boolean) });
    if (changed.length) await api("PATCH", path`/skills/${status.name}`, { fields: Object.fromEntries(changed) });
    toast("Saved");
    await page.refresh();
  };
  return card("How agents see it", form(save,
    h("div.pair", {}, field("Label", controls.label), field("Order", controls.sequence)),
    field("Use when", controls.use_when),
    status.owner
      ? h("p.muted", {}, `It is ${status.owner}'s alone until it is published.`)
      : field("Scope", agents, "The only agents that see it, with commas between."),
    h("label.row", {}, controls.approval, "Ask the user before each use"),
    h("div.row", {}, h("button", {}, "Save"))));
}

/** @param {any} status */
export function overview(status) {
  const { total_executions: runs, failures, total_time_ms: time, last_execution: last } = status.statistics;
  const callers = (status.needed_by ?? []).map((/** @type {any} */ one) => [h("a", { href: skillUrl(one.name) }, one.name), " "]);
  return [
    tiles([
      ["Runs", h("a", { href: `#/runs${query({ skill: status.name })}` }, count(runs))],
      ["Failed", count(failures)],
      ["Mean time", duration(runs ? time / runs : null)],
      ["Last run", last ? when(last.time) : "Never"],
    ]),
    h("div.columns", {},
      h("div.stack", {},
        card("About", h("p.text", {}, status.description), facts([
          ["Digest", h("span.mono", { title: status.digest }, short(status.digest))],
          ["Added", when(status.added_at)],
          ["From", status.origin],
          ["Author", status.author],
          ["Homepage", status.homepage],
          ["Signed by", status.signed_by],
          ["Tags", status.tags.join(", ")],
          ["Packages", status.dependencies.join(", ")],
          ["Needed by", callers.length > 0 && callers],
          ["Limits", Object.entries(status.limits).map((pair) => pair.join(" = ")).join(", ")],
        ])),
        fieldsOf(status.input_schema).length > 0 && card("Input", inputFields(status.input_schema)),
        permissions(status)),
      listing(status)),
  ];
}
