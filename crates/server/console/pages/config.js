// A skill's config, as a form made from its `config_schema`.

import { api, path } from "../api.js";
import { h } from "../dom.js";
import { prose } from "../format.js";
import { asText, control, fieldsOf } from "../schema_form.js";
import { badge, button, card, empty, field, form, notice, page, toast } from "../widgets.js";

/** What the server sends in place of a secret. */
const MASK = "********";

/** @param {any} status */
export function config({ name, config: values, config_schema: root, config_error: error }) {
  const fields = fieldsOf(root);
  const others = Object.keys(values).filter((key) => !fields.some((one) => one.name === key));
  fields.push(...others.map((key) => ({ name: key, isRequired: false, schema: {} })));
  if (!fields.length) return empty("sliders", "It has no settings", "A skill that declares a `config_schema` gets a form here.");
  const store = async (/** @type {object} */ changes) => {
    await api("PATCH", path`/skills/${name}/config`, changes);
    toast("Saved");
    await page.refresh();
  };
  const rows = fields.map((one) => {
    const value = Object.hasOwn(values, one.name) ? values[one.name] : undefined;
    const isSecret = one.schema.writeOnly === true || value === MASK;
    const placeholder = value === undefined ? "Not set" : "Set, and never shown. Type to replace it.";
    const input = isSecret ? h("input", { type: "password", autocomplete: "new-password", placeholder }) : control(one, value);
    const help = [one.schema.description, "default" in one.schema && !isSecret && `Default: ${asText(one.schema.default)}`];
    const element = field(one.schema.title ?? one.name, input, help.filter(Boolean).join(" "));
    const clear = isSecret && value !== undefined && button("Clear", () => store({ unset: [one.name] }), "small");
    element.firstChild.after(h("span.marks", {}, one.isRequired && badge("required"), isSecret && badge("secret", "warn"), clear));
    return { key: one.name, input, before: input.value, element };
  });
  const changed = () => rows.filter(({ input, before }) => input.value !== before);
  page.hasEdits = () => changed().length > 0;
  const save = () =>
    store({
      texts: Object.fromEntries(changed().filter(({ input }) => input.value).map(({ key, input }) => [key, input.value])),
      unset: changed().filter(({ input }) => !input.value).map(({ key }) => key),
    });
  return h("div.narrow", {}, card("Settings",
    error && notice("warn", prose(error.message)),
    form(save, rows.map((row) => row.element),
      h("div.row", {}, h("button.primary", {}, "Save"), h("small", {}, "An emptied field goes back to its default.")))));
}
