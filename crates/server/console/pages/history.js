// A skill's versions: who made each and when, any two side by side, and going back.

import { api, path } from "../api.js";
import { sideBySide } from "../diff.js";
import { fill, h } from "../dom.js";
import { date, short } from "../format.js";
import { ask, badge, button, empty, field, page, problem, select, table, toast } from "../widgets.js";

/** @param {string} name
 * @param {any} entry */
function restore(name, { version, digest }) {
  const confirmed = async () => {
    await api("POST", path`/skills/${name}/rollback`, { version: digest });
    toast(`Version ${version} is active again`);
    await page.refresh();
  };
  ask(`Restore version ${version}?`, "Restore", confirmed, h("p", {}, "It gets the permissions that it had then. The present version stays in the history."));
}

/** @param {any} status */
export async function history({ name, active }) {
  /** @type {any[]} */
  const entries = await api("GET", path`/skills/${name}/versions`);
  const list = table(["Version", "Digest", "Author", "Time", ""], entries.map((entry, index) => [
    [h("span.mono", {}, entry.version), " ", index === 0 && badge("active", "good"), entry.is_restore && badge("restored")],
    h("span.mono.muted", {}, short(entry.digest)),
    entry.author,
    date(entry.time),
    h("div.row.end", {}, entry.digest !== active && button("Restore", () => restore(name, entry), "small")),
  ]));
  list.classList.add("short");
  const versions = [...new Map(entries.map(({ digest, version }) => [digest, `${version} (${short(digest)})`]))];
  if (versions.length < 2) return [list, empty("clock", "Nothing to compare yet", "After an edit, any two versions show here side by side.")];
  const [from, to, diff] = [select({ value: versions[1][0] }, versions), select({}, versions), h("div.stack")];
  const compare = async () => {
    const chosen = { from: from.value, to: to.value };
    const shown = await api("GET", path`/skills/${name}/diff`, chosen).then(({ text }) => sideBySide(text), problem);
    if (chosen.from === from.value && chosen.to === to.value) fill(diff, shown);
  };
  await compare();
  return [list, h("div.pair.after", { onchange: compare }, field("Compare", from), field("With", to)), diff];
}
