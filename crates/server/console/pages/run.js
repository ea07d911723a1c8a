// One run: what it used, and its host calls on a timeline.

import { api } from "../api.js";
import { h } from "../dom.js";
import { count, date, duration, prose, short, size } from "../format.js";
import { badge, card, empty, heading, notice, resultBadge, skillUrl, table, tiles } from "../widgets.js";
import { runUrl } from "./runs.js";

/** A run records no more than this. */
const MAX_CALLS = 32;

/** @param {any} record */
function timeline({ calls = [], usage, error }) {
  const whole = Math.max(1, usage.wall_time_ms * 1000);
  const line = (/** @type {any} */ { call, start_us: start, took_us: took, error }, tone = "main") => {
    const bar = h(`span.bar.${error || took == null ? "bad" : tone}`, { title: `Began after ${duration(start / 1000)}` });
    bar.style.left = `${Math.min(99.5, (100 * start) / whole)}%`;
    bar.style.width = `${(100 * (took ?? whole - start)) / whole}%`;
    const time = took == null ? "cut off" : duration(took / 1000);
    return h("li", {}, h("span", {}, h("span.mono", {}, call), " ", error && badge(error, "bad")), h("span.track", {}, bar), h("small", {}, time));
  };
  return card("Host calls",
    h("ol.timeline", {}, line({ call: "the whole run", start_us: 0, took_us: whole, error }, "pale"), calls.map((/** @type {any} */ call) => line(call))),
    !calls.length && h("p.muted", {}, "It made none, other than for its log and its config."),
    calls.length === MAX_CALLS && h("p.muted", {}, `Only the first ${MAX_CALLS} are timed.`));
}

/** @param {string} id
 * @param {URLSearchParams} query */
export async function run(id, query) {
  // A record of an effect is later than its run, which lasts a day at most.
  const since = query.has("at") && new Date(Date.parse(query.get("at") ?? "") - 86_400_000).toISOString();
  /** @type {any[]} */
  const records = await api("GET", "/audit", { run: id, since, limit: 1000 });
  const own = records.find((record) => record.run === id && record.usage);
  const others = records.filter((record) => record !== own);
  const back = h("a.back", { href: "#/runs" }, "← Runs");
  const beyond = others.length > 0 && card("Outside effects, and skills that it called", table(["Time", "Event", "Skill", "Detail"], others.map((record) => [
    date(record.time, "medium"),
    badge(record.event),
    record.run === id ? record.skill : h("a", { href: runUrl(record) }, record.skill),
    record.detail,
  ])));
  if (!own) return [back, heading(`Run ${id}`, ""), empty("pulse", "It has no record", "It is still under way, or its process died."), beyond];
  const { usage } = own;
  const about = [`By ${own.agent}`, date(own.time, "medium"), own.digest && short(own.digest), own.detail].filter(Boolean).join(" · ");
  return [
    back,
    heading([own.event === "firing" ? "Firing of " : "Run of ", own.skill_id ? h("a", { href: skillUrl(own.skill) }, own.skill) : (own.skill ?? "a schedule")], about),
    tiles([
      ["Result", resultBadge(own.error)],
      ["Time", duration(usage.wall_time_ms)],
      ...(own.event === "firing" ? [] : [["Memory", size(usage.memory_bytes)], ["Fuel", count(usage.fuel)], ["Output", `${count(usage.output_chars)} characters`]]),
    ]),
    h("div.stack", {},
      (own.denials ?? []).map((/** @type {any} */ { call, count, message }) => notice("warn", h("strong", {}, `Refused: ${count} × ${call}`), h("p", {}, prose(message)))),
      timeline(own),
      beyond),
  ];
}
