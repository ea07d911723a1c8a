// Every agent's schedules, and the form for one.

import { api, parseJson, path } from "../api.js";
import { h, icon } from "../dom.js";
import { when } from "../format.js";
import { asText } from "../schema_form.js";
import { ask, badge, button, empty, field, heading, page, select, suggesting, table } from "../widgets.js";

const PAGE = 200;

/** The fields that each action has.
 * @type {Record<string, [string, ...string[]]>} */
const ACTIONS = {
  skill: ["Run a skill", "tool_name", "tool_input"],
  reminder: ["Send a reminder", "message"],
  check: ["Run a check", "tool_name", "tool_input"],
  digest: ["Send a digest of runs"],
  workflow: ["Run a workflow", "steps"],
  webhook: ["Call a webhook", "webhook_config"],
};

/** @param {Date} time */
const localInput = (time) => new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

/** @param {string} label
 * @param {string} text */
function json(label, text) {
  try {
    return text.trim() ? parseJson(text) : null;
  } catch (error) {
    throw new Error(`${label} is not JSON: ${/** @type {Error} */ (error).message}`);
  }
}

/** @param {any} [old] */
async function edit(old) {
  const [agents, channels, skills] = await Promise.all(["/agents", "/channels", "/skills"].map((route) => api("GET", route)));
  const zone = old ? (old.cron_timezone ?? "UTC") : Intl.DateTimeFormat().resolvedOptions().timeZone;
  const [agent, agentList] = suggesting({ value: old?.agent ?? "default", required: true, disabled: !!old }, agents);
  const [tool, toolList] = suggesting({ value: old?.tool_name }, skills.map((/** @type {any} */ skill) => skill.name.split("/").pop()));
  const [zones, zoneList] = suggesting({ value: zone }, Intl.supportedValuesOf("timeZone"));
  const code = (/** @type {string} */ key, /** @type {string} */ placeholder) => h("textarea.mono", { value: asText(old?.[key]), rows: 3, placeholder, "data-json": true });
  const repeats = select({ value: old?.one_time ? "once" : "cron" }, [["cron", "Repeatedly"], ["once", "Once"]]);
  const targets = [...new Set([...channels, old?.channel_id ?? "caller"])].filter((id) => id !== "caller");
  /** @type {Record<string, any>} */
  const fields = {
    description: field("Description", h("input", { value: old?.description, required: true })),
    action: field("Action", select({ value: old?.action ?? "skill" }, Object.entries(ACTIONS).map(([id, [label]]) => [id, label]))),
    tool_name: field("Skill or tool", tool),
    tool_input: field("Input", code("tool_input", "{}")),
    message: field("Message", h("textarea", { value: old?.message, rows: 2 })),
    steps: field("Steps", code("steps", '[{"tool_name": "word_count", "tool_input": {}}]')),
    webhook_config: field("Webhook", code("webhook_config", '{"url": "https://example.com/hook", "body": {}}')),
    cron: field("Cron", h("input.mono", { value: old?.cron ?? "0 9 * * 1-5" }), "min hour day month weekday"),
    cron_timezone: field("Time zone", zones),
    run_at: field("Time", h("input", { type: "datetime-local", value: localInput(new Date(old?.run_at ?? Date.now() + 3_600_000)) }), "In your own time zone."),
    channel_id: field("Deliver to", select({ value: old?.channel_id ?? "caller" }, [["caller", "The agent's history"], ...targets])),
    max_retries: field("Retries", h("input", { type: "number", min: 0, max: 255, value: old?.max_retries ?? 0 })),
  };
  const input = (/** @type {string} */ key) => fields[key].children[1];
  const keys = () => ["description", "action", "channel_id", "max_retries", ...ACTIONS[input("action").value].slice(1), ...(repeats.value === "once" ? ["run_at"] : ["cron", "cron_timezone"])];
  const reveal = () => Object.entries(fields).forEach(([key, one]) => (one.hidden = !keys().includes(key)));
  const read = (/** @type {string} */ key) => {
    const { value, dataset } = input(key);
    if ("json" in dataset) return json(fields[key].firstChild.textContent, value);
    if (key === "run_at") return value && new Date(value).toISOString();
    return key === "max_retries" ? Number(value) : value || null;
  };
  const before = new Map(keys().map((key) => [key, input(key).value]));
  const save = async () => {
    const task = Object.fromEntries(keys().filter((key) => !old || before.get(key) !== input(key).value).map((key) => [key, read(key)]));
    await (old ? api("PATCH", path`/schedules/${old.id}`, { changes: task }) : api("POST", "/schedules", { agent: agent.value, task }));
    await page.refresh();
  };
  reveal();
  ask(old ? "Edit the schedule" : "New schedule", "Save", save, h("div.stack", { onchange: reveal },
    fields.description,
    h("div.pair", {}, fields.action, field("As agent", agent)),
    fields.tool_name, fields.tool_input, fields.message, fields.steps, fields.webhook_config,
    h("div.pair", {}, field("When", repeats), fields.cron, fields.cron_timezone, fields.run_at),
    h("div.pair", {}, fields.channel_id, fields.max_retries),
    agentList, toolList, zoneList));
}

/** @param {any} schedule */
function row(schedule) {
  const { id, paused, last_result: last } = schedule;
  const change = (/** @type {string} */ method, /** @type {object} */ fields) => api(method, path`/schedules/${id}`, fields).then(page.refresh);
  const remove = () => ask("Remove this schedule?", "Remove", () => change("DELETE", {}), h("p", {}, schedule.description));
  const what = [ACTIONS[schedule.action][0], schedule.tool_name].filter(Boolean).join(": ");
  const owner = [schedule.agent, schedule.skill].filter(Boolean).join(", through ");
  return [
    h("div.subject", {},
      h("strong", {}, schedule.description),
      h("p.muted", {}, `${what} · as ${owner} · to ${schedule.channel_id}`),
      last === "failed" && h("p.failed", { title: schedule.last_error }, schedule.last_error)),
    schedule.cron ? [h("code.nowrap", {}, schedule.cron), h("p.muted", {}, schedule.cron_timezone ?? "UTC")] : "Once",
    h("span.nowrap", {}, paused ? badge("paused", "warn") : schedule.next_run ? when(schedule.next_run) : "–"),
    h("span.nowrap", {}, last ? [badge(last, { ok: "good", failed: "bad" }[String(last)]), " ", when(schedule.last_run)] : h("span.muted", {}, "Never")),
    h("div.row.end.tight.nowrap", {},
      (paused || schedule.next_run) && button(paused ? "Resume" : "Pause", () => change("PATCH", { changes: { paused: !paused } }), "small"),
      button("Edit", () => edit(schedule), "small"),
      button("Remove", remove, "small")),
  ];
}

export async function schedules() {
  /** @type {any[]} */
  const all = await api("GET", "/schedules");
  const list = (most = PAGE) => {
    const shown = h("div.stack", {},
      table(["Schedule", "When", "Next", "Last", ""], all.slice(0, most).map(row)),
      all.length > most && h("div.row", {}, button("Show more", () => shown.replaceWith(list(most * 3)))));
    return shown;
  };
  return [
    heading("Schedules", "Each time fires at most once, however many servers run.", button([icon("plus"), "New schedule"], () => edit(), "primary")),
    all.length ? list() : empty("clock", "Nothing is scheduled", "Run a skill every morning, or send a reminder. A skill with the `schedule` permission can add its own."),
  ];
}
