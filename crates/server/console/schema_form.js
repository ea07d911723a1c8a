// The fields of a JSON Schema, and a control for each.

import { h } from "./dom.js";
import { select } from "./widgets.js";

/** @typedef {{name: string, type?: string, isRequired: boolean, schema: Record<string, any>}} Field */

/** Looks through references, and through a choice between one thing and null.
 * @param {any} schema
 * @param {any} root
 * @returns {Record<string, any>} */
function resolved(schema, root, depth = 0) {
  const choices = [schema?.anyOf ?? schema?.oneOf ?? []].flat().filter((choice) => choice?.type !== "null");
  const [, group, name] = String(schema?.$ref).split("/");
  const inner = root[group]?.[name] ?? (choices.length === 1 && choices[0]);
  return { ...(inner && depth < 8 && resolved(inner, root, depth + 1)), ...schema };
}

/** @param {any} root
 * @returns {Field[]} */
export const fieldsOf = (root) =>
  Object.entries(root?.properties ?? {}).map(([name, written]) => {
    const schema = resolved(written, root);
    const types = [schema.type ?? []].flat().filter((type) => type !== "null");
    return { name, schema, type: types.length === 1 ? types[0] : undefined, isRequired: !!root.required?.includes(name) };
  });

/** As the server reads it back: text as it is, and anything else as JSON.
 * @param {unknown} value */
export const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? ""));

/** Its value is text, which is empty for a setting that is not set.
 * @param {Field} field
 * @param {unknown} value */
export function control({ type, schema }, value) {
  const text = asText(value);
  const choices = type === "boolean" ? [true, false] : schema.enum;
  if (Array.isArray(choices)) return select({ value: text }, [["", "Not set"], ...choices.map(asText)]);
  if (type === "integer" || type === "number") {
    return h("input", { type: "number", value: text, min: schema.minimum, max: schema.maximum, step: type === "number" && "any" });
  }
  if (type === "string" && !text.includes("\n")) return h("input", { value: text });
  return h("textarea.mono", { value: text, rows: 4, spellcheck: "false", placeholder: type !== "string" && `JSON, such as ${type === "array" ? '["a", "b"]' : '{"a": 1}'}` });
}
