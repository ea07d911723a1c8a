// Small charts of periods.

import { h, svg } from "./dom.js";
import { date } from "./format.js";

/** @typedef {{start: string} & Record<string, any>} Period */

/** Each series is drawn over the one before it.
 * @param {string} title
 * @param {Period[]} periods
 * @param {{key: string, label: string, tone: string}[]} series
 * @param {(value: number) => string} format */
export function chart(title, periods, series, format) {
  const most = Math.max(0, ...periods.flatMap((period) => series.map(({ key }) => period[key] ?? 0)));
  const bars = periods.map((period, index) => {
    const values = series.map(({ key, label }) => `${label}: ${format(period[key])}`);
    const bar = (/** @type {number} */ value, /** @type {string} */ tone) => {
      const height = value ? Math.max(2, (100 * value) / most) : 0;
      return svg("rect", { class: tone, x: index + 0.12, width: 0.76, y: 100 - height, height });
    };
    return svg("g", {},
      svg("title", {}, [date(period.start), ...values].join("\n")),
      svg("rect", { class: "slot", x: index, width: 1, y: 0, height: 100 }),
      series.map(({ key, tone }) => bar(period[key], tone)));
  });
  const label = `${title} over time, at most ${format(most)}`;
  return h("figure.card.chart", {},
    h("figcaption", {},
      h("h2", {}, title),
      series.length > 1 && series.map(({ label, tone }) => h(`span.legend.${tone}`, {}, label))),
    h("small", {}, most ? format(most) : "None"),
    svg("svg", { viewBox: `0 0 ${periods.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label }, bars),
    h("div.row.apart", {}, h("small", {}, date(periods[0].start)), h("small", {}, "now")));
}
