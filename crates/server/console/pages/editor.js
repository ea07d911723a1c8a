// Creating and editing instruction and Python skills.

import { api, path } from "../api.js";
import { codeEditor } from "../code.js";
import { fill, h } from "../dom.js";
import { size } from "../format.js";
import { markdown } from "../markdown.js";
import { badge, busy, button, card, download, empty, field, form, heading, notice, page, problem, skillUrl, toast } from "../widgets.js";

const PYTHON = `SKILL_DEFINITION = {
    "name": "greet",
    "description": "Greets someone by name.",
    "input_schema": {
        "type": "object",
        "properties": {"name": {"type": "string", "description": "Whom to greet."}},
        "required": ["name"],
    },
    # "dependencies": ["beautifulsoup4"],
    # "permissions": ["http:api.example.com"],
}


async def execute(inp, context):
    return f"Hello, {inp['name']}!"
`;
const INSTRUCTIONS = "# Steps\n\n1. Say what the model should do, as you would to a new colleague.\n2. Put long material in a file below, and name it here.\n";
const MAX_BYTES = 64 * 2 ** 20;

/** @param {File} file
 * @returns {Promise<string>} */
const base64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

/** @param {{path: string, size: number}[]} stored
 * @param {string} [skill] */
function resources(stored, skill) {
  /** Base64 for a file to set, and null for one to delete.
   * @type {Map<string, string | null>} */
  const changes = new Map();
  const sizes = new Map(stored.map((file) => [file.path, file.size]));
  const list = h("div");
  const folder = h("input", { value: "references", "aria-label": "Folder", placeholder: "Folder" });
  const drop = (/** @type {string} */ file) => {
    sizes.delete(file);
    changes.set(file, null);
    draw();
  };
  const save = async (/** @type {string} */ file) => download(await api("GET", path`/skills/${skill ?? ""}/file`, { path: file }));
  const draw = () =>
    fill(list, sizes.size
      ? h("ul.plain.actions", {}, [...sizes].map(([file, bytes]) =>
          h("li", {}, h("code", {}, file), h("small", {}, size(bytes)),
            changes.has(file) ? badge("not saved yet", "warn") : button("Download", () => save(file), "small"),
            button("Remove", () => drop(file), "small"))))
      : h("p.muted", {}, "None yet. A model reads these only when it needs them, and Python scripts run in the sandbox."));
  const picker = h("input", { type: "file", multiple: true, "aria-label": "Upload files" });
  picker.onchange = () =>
    busy(picker, async () => {
      const files = [...picker.files];
      picker.value = "";
      for (const file of files) {
        if (file.size > MAX_BYTES) throw new Error(`${file.name} is larger than the 64 MiB that a skill may have`);
        const name = [...folder.value.trim().split("/").filter(Boolean), file.name].join("/");
        changes.set(name, await base64(file));
        sizes.set(name, file.size);
        draw();
      }
    });
  draw();
  return { changes, element: card("Files", list, h("div.row.upload", {}, folder, picker)) };
}

/** @param {HTMLTextAreaElement} area */
function preview(area) {
  const pane = h("section.card.preview", { "aria-label": "Preview", tabindex: 0 });
  let timer = 0;
  const draw = async () => {
    const text = area.value;
    const shown = await markdown(text).catch(problem);
    if (text === area.value) fill(pane, shown);
  };
  area.addEventListener("input", () => (clearTimeout(timer), (timer = setTimeout(draw, 150))));
  draw();
  return pane;
}

/** @param {{kind: string, source: string, files: any[]}} opened
 * @param {{skill?: string, fields?: HTMLElement, verb: string}} about
 * @param {(source: string, files: Record<string, string | null>) => Promise<any>} store */
function workbench({ kind, source, files }, { skill, fields, verb }, store) {
  const isPython = kind === "python";
  const code = codeEditor("Source", isPython ? "python" : "markdown", source);
  const attached = resources(files, skill);
  const state = () => JSON.stringify([[...element.querySelectorAll(".field input, textarea")].map((one) => one.value), attached.changes.size]);
  const save = async () => {
    const { status, effect, warnings } = await store(code.area.value, Object.fromEntries(attached.changes)).catch((error) => {
      code.markLine(Number(error.message.match(/\bline (\d+)/)?.[1]));
      throw error;
    });
    /** @type {Record<string, string>} */
    const said = {
      created: `Created \`${status.name}\``,
      changed: `Saved as version ${status.version}`,
      unchanged: "Nothing has changed",
      candidate: "Saved. It needs permissions, so it waits in the inbox.",
    };
    toast(said[effect]);
    warnings.forEach((/** @type {string} */ warning) => toast(notice("warn", warning), 20));
    page.hasEdits = () => false;
    if (!skill || effect === "candidate") location.hash = skillUrl(status.name);
    else await page.refresh();
  };
  const element = form(save,
    fields,
    isPython ? code.element : [h("div.columns.even", {}, code.element, preview(code.area)), attached.element],
    h("div.row.savebar", {}, h("button.primary", {}, verb), h("small", {}, "Ctrl+S saves. Tab indents, and Esc then Tab leaves the editor.")));
  element.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    element.requestSubmit();
  });
  const atFirst = state();
  page.hasEdits = () => element.isConnected && state() !== atFirst;
  return element;
}

/** @param {string} kind */
export async function newSkill(kind) {
  const back = h("a.back", { href: "#/skills" }, "← Skills");
  const create = (/** @type {string} */ source, /** @type {object} */ files) => api("POST", "/sources", { source, files });
  if (kind === "python") {
    const about = "It runs in a fresh sandbox on each call, and reaches only what you grant it.";
    return [back, heading("New Python skill", about), workbench({ kind, source: PYTHON, files: [] }, { verb: "Create" }, create)];
  }
  const header = {
    name: h("input", { required: true, placeholder: "Apply discount", "data-focus": true }),
    description: h("input", { required: true }),
    use_when: h("input"),
  };
  const fields = h("div.triple", {},
    field("Name", header.name),
    field("Description", header.description, "A model chooses the skill by this."),
    field("Use when", header.use_when, "Which requests it is for. Optional."));
  // A JSON string is also a YAML one.
  const lines = () => Object.entries(header).filter(([, one]) => one.value.trim()).map(([key, one]) => `${key}: ${JSON.stringify(one.value.trim())}\n`);
  const store = (/** @type {string} */ body, /** @type {object} */ files) => create(`---\n${lines().join("")}---\n\n${body}`, files);
  return [
    back,
    heading("New instructions", "Markdown that a model reads and follows when it invokes the skill."),
    workbench({ kind, source: INSTRUCTIONS, files: [] }, { fields, verb: "Create" }, store),
  ];
}

/** @param {any} status */
export async function editSkill({ name, kind }) {
  if (kind === "component") return empty("file", "A component has no source here", "Build it with `skillbox build`, and add it again with `skillbox add`.");
  const opened = await api("GET", path`/skills/${name}/source`);
  return workbench(opened, { skill: name, verb: "Save" }, async (source, files) => {
    const waiting = (await api("GET", path`/skills/${name}`, { brief: true })).candidate;
    if (waiting && !confirm("Another version waits in the inbox. Saving drops it. Save anyway?")) throw new Error("Nothing was saved");
    return api("PUT", path`/skills/${name}/source`, { source, files, base: opened.digest });
  });
}
