// A unified diff, side by side. Every line of it is shown, since an admin approves what is on the screen.

import { h } from "./dom.js";

/** @typedef {{number: number, text: string}} Line */
/** @typedef {{note?: string, isSame?: boolean, old?: Line, new?: Line}} Row */

/** @param {string} diff */
function parse(diff) {
  /** @type {{name: string, isNew: boolean, rows: Row[]}[]} */
  const files = [];
  let [oldAt, newAt, oldLeft, newLeft, unpaired] = [0, 0, 0, 0, 0];
  const lines = diff.replace(/\n$/, "").split(/\r\n|\n|\r/);
  for (let index = 0; index < lines.length; index++) {
    const [line, rows] = [lines[index], files.at(-1)?.rows ?? []];
    const [text, hunk] = [line.slice(1), line.match(/^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/)];
    if (line[0] === " " && oldLeft > 0) {
      unpaired = rows.push({ isSame: true, old: { number: oldAt++, text }, new: { number: newAt++, text } });
      [oldLeft, newLeft] = [oldLeft - 1, newLeft - 1];
    } else if (line[0] === "-" && oldLeft > 0) {
      rows.push({ old: { number: oldAt++, text } });
      oldLeft--;
    } else if (line[0] === "+" && newLeft > 0) {
      (rows[unpaired++] ??= {}).new = { number: newAt++, text };
      newLeft--;
    } else if (line.startsWith("--- ")) {
      const [from, to] = [line.slice(4), lines[++index].slice(4)];
      const name = (to === "/dev/null" ? from : to).replace(/^[0-9a-f]+\//, "");
      files.push({ name: to === "/dev/null" ? `${name} (deleted)` : name, isNew: from === "/dev/null", rows: [] });
    } else if (hunk) {
      [oldAt, oldLeft, newAt, newLeft] = [1, 2, 3, 4].map((group) => Number(hunk[group] ?? 1));
      unpaired = oldAt > 1 ? rows.push({ note: "⋯" }) : rows.length;
    } else if (!line.startsWith("\\ No newline")) {
      unpaired = rows.push({ note: line });
    }
  }
  return files;
}

/** @param {Line | undefined} line
 * @param {"" | "del" | "ins"} change */
const side = (line, change) => [
  h(`td.number.${line ? change : "gap"}`, {}, line?.number),
  h(`td.${line ? change : "gap"}`, {}, line && h(change || "span", {}, line.text)),
];

/** @param {string} diff */
export function sideBySide(diff) {
  if (!diff) return h("p.muted", {}, "Their files are the same.");
  return parse(diff).map(({ name, isNew, rows }) => {
    const sides = isNew ? 1 : 2;
    const cells = (/** @type {Row} */ row) =>
      row.note
        ? h("td.gap", { colspan: 2 * sides }, row.note)
        : [!isNew && side(row.old, row.isSame ? "" : "del"), side(row.new, row.isSame ? "" : "ins")];
    return h("section.diff", {},
      h("h3", {}, name, isNew && h("span.muted", {}, " (new)")),
      h("table", {},
        h("colgroup", {}, Array.from({ length: sides }, () => [h("col.number"), h("col")])),
        h("tbody", {}, rows.map((row) => h("tr", {}, cells(row))))));
  });
}
