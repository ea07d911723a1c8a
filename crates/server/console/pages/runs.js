// The audit trail, under charts of calls, errors and latency.

import { api, path, query as toQuery } from "../api.js";
import { chart } from "../charts.js";
import { h } from "../dom.js";
import { count, date, duration } from "../format.js";
import { badge, button, empty, heading, problem, redraw, resultBadge, select, table } from "../widgets.js";

const RANGES = [["1", "Last hour"], ["", "Last 24 hours"], ["168", "Last 7 days"], ["720", "Last 30 days"]];
const EVENTS = "run effect firing read consent add rollback enable disable remove publish config scope set grant allow revoke deny schedule token";
const PAGE = 50;

/** @param {any} record */
export const runUrl = ({ run, time }) => path`#/runs/${run}` + toQuery({ at: time });

/** @param {any} record */
function row(record) {
  const [time, refusals] = [date(record.time, "medium"), record.denials?.length];
  return [
    h("span.nowrap", {}, record.run ? h("a", { href: runUrl(record) }, time) : time),
    badge(record.event),
    h("span.name", {}, record.skill),
    record.agent ?? h("span.muted", {}, record.admin),
    record.usage && [resultBadge(record.error), refusals && badge(`${refusals} refused`, "warn")],
    h("span.nowrap", {}, record.usage && duration(record.usage.wall_time_ms)),
    h("span.muted", {}, record.detail),
  ];
}

/** @param {any[]} periods */
function charts(periods) {
  const total = (/** @type {string} */ key) => count(periods.reduce((sum, period) => sum + period[key], 0));
  const latency = [{ key: "p95_ms", label: "p95", tone: "pale" }, { key: "p50_ms", label: "median", tone: "main" }];
  return h("div.triple", {},
    chart(`Calls: ${total("calls")}`, periods, [{ key: "calls", label: "Calls", tone: "main" }], count),
    chart(`Errors: ${total("errors")}`, periods, [{ key: "errors", label: "Errors", tone: "bad" }], count),
    chart("Latency", periods, latency, duration));
}

/** @param {URLSearchParams} query */
export async function runs(query) {
  const filter = (/** @type {string} */ name, /** @type {string} */ label) => ({ "aria-label": label, value: query.get(name) ?? "" });
  const controls = {
    skill: h("input", { ...filter("skill", "Skill"), type: "search", placeholder: "A skill's whole name" }),
    agent: h("input", { ...filter("agent", "Agent"), placeholder: "Agent" }),
    event: select(filter("event", "Event"), [["", "Any event"], ...EVENTS.split(" ")]),
    failed: select(filter("failed", "Result"), [["", "Any result"], ["true", "Failed or refused"]]),
    hours: select(filter("hours", "Time"), RANGES),
  };
  const chosen = () => Object.fromEntries(Object.entries(controls).map(([name, control]) => [name, control.value.trim()]));
  const results = h("div.stack");
  let loads = 0;
  const load = async (limit = PAGE) => {
    const [{ hours, skill, agent, event, failed }, turn] = [chosen(), ++loads];
    const since = new Date(Date.now() - Number(hours || 24) * 3_600_000).toISOString();
    const asked = [api("GET", "/activity", { skill, agent, since }), api("GET", "/audit", { skill, agent, since, event, failed, limit })];
    const shown = await Promise.all(asked).then(([periods, records]) => [
      charts(periods),
      records.length
        ? table(["Time", "Event", "Skill", "By", "Result", "Took", "Detail"], records.reverse().map(row))
        : empty("pulse", "No record matches", "Every call and every change is recorded. Try a longer time, or run a skill in the playground."),
      records.length === limit && h("div.row", {}, button("Show older", () => load(limit * 3))),
    ], problem);
    if (turn === loads) redraw(results, shown);
  };
  await load();
  let timer = 0;
  const oninput = () => {
    history.replaceState(null, "", `#/runs${toQuery(chosen())}`);
    clearTimeout(timer);
    timer = setTimeout(load, 200);
  };
  return [
    heading("Runs", "Every call and every change. Inputs and outputs are not kept.", button("Refresh", () => load())),
    h("div.filters", { oninput }, Object.values(controls)),
    results,
  ];
}
