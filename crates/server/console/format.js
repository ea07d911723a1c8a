// Values in words.

import { h } from "./dom.js";

/** @type {Record<string, string>} */
export const KINDS = { instructions: "Instructions", python: "Python", component: "Component" };

/** @param {number} number */
export const count = (number) => number.toLocaleString();

/** @param {string} digest */
export const short = (digest) => digest.replace("sha256:", "").slice(0, 12);

/** @param {number | null | undefined} ms */
export function duration(ms) {
  if (ms == null) return "–";
  if (ms < 1) return `${Math.round(ms * 1000)} µs`;
  return ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** @param {string} moment
 * @param {"short" | "medium"} [timeStyle] */
export const date = (moment, timeStyle = "short") =>
  new Date(moment).toLocaleString(undefined, { dateStyle: "medium", timeStyle });

/** How long ago or how soon, with the exact time as a tooltip.
 * @param {string} moment */
export function when(moment) {
  const seconds = (new Date(moment).getTime() - Date.now()) / 1000;
  /** @type {[Intl.RelativeTimeFormatUnit, number][]} */
  const units = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, length] = units.find(([, length]) => Math.abs(seconds) >= length) ?? ["second", 1];
  const words = new Intl.RelativeTimeFormat("en").format(Math.round(seconds / length), unit);
  return h("time", { datetime: moment, title: date(moment, "medium") }, Math.abs(seconds) < 5 ? "just now" : words);
}

/** Sets what is between backticks as code.
 * @param {string} text */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
