// One skill: its heading, and its tabs.

import { api, path, query } from "../api.js";
import { h } from "../dom.js";
import { prose } from "../format.js";
import { ask, button, download, field, heading, kindBadge, notice, page, skillUrl, toast } from "../widgets.js";
import { enabledSwitch } from "./catalogue.js";
import { config } from "./config.js";
import { editSkill } from "./editor.js";
import { history } from "./history.js";
import { review } from "./inbox.js";
import { overview } from "./overview.js";

/** @type {[string, string, (status: any) => import("../dom.js").Child | Promise<import("../dom.js").Child>][]} */
const TABS = [["", "Overview", overview], ["source", "Source", editSkill], ["history", "History", history], ["config", "Config", config]];

/** @param {string} name */
function remove(name) {
  const undo = async () => {
    await api("POST", path`/skills/${name}/undo-remove`);
    await page.refresh();
  };
  const confirmed = async () => {
    await api("DELETE", path`/skills/${name}`);
    page.hasEdits = () => false;
    location.hash = "#/skills";
    toast([h("span", {}, prose(`Removed \`${name}\``)), button("Undo", undo)], 15);
  };
  ask(`Remove ${name}?`, "Remove", confirmed, h("p", {}, prose("Agents lose it at once. It can be brought back until `skillbox gc` runs.")));
}

/** @param {string} name */
async function publish(name) {
  const read = await api("POST", path`/skills/${name}/review`);
  const rename = h("input", { value: name.split("/").pop(), required: true });
  const confirmed = async () => {
    location.hash = skillUrl((await api("POST", path`/skills/${name}/publish`, { digest: read.digest, rename: rename.value })).name);
  };
  ask(`Share ${name}?`, "Publish", confirmed, field("Name", rename), review(read)).classList.add("wide");
}

/** @param {string[]} parts */
export async function skill([wanted, tab = ""]) {
  const status = await api("GET", path`/skills/${wanted}`, { brief: tab !== "" });
  const { name, owner, agents, candidate } = status;
  const [, , content] = TABS.find(([id]) => id === tab) ?? TABS[0];
  return [
    h("a.back", { href: "#/skills" }, "← Skills"),
    heading(status.label, [h("span.mono", {}, `${name}@${status.version} `), kindBadge(status.kind)],
      h("label.row", {}, enabledSwitch(status), "Enabled"),
      h("a.button", { href: `#/playground${query({ agent: owner ?? agents[0], skill: name.split("/").pop() })}` }, "Try it"),
      owner && !candidate && button("Publish", () => publish(name)),
      button("Export", async () => download((await api("GET", path`/skills/${name}/export`)).file)),
      button("Remove", () => remove(name))),
    candidate && notice("warn", "A new version waits for approval. ", h("a", { href: "#/inbox" }, "Review it in the inbox")),
    h("nav.tabs", { "aria-label": "This skill" },
      TABS.map(([id, label]) => h("a", { href: skillUrl(name, id), "aria-current": id === tab && "page" }, label))),
    await content(status),
  ];
}
