// The code editor: a real text area, so that undo, search and screen readers work, over a coloured copy of its text.

import { h } from "./dom.js";

/** Beyond this, colouring would make typing lag. */
const MAX_COLOURED = 100_000;
const INDENT = "    ";
const KEYWORDS =
  "and as assert async await break class continue def del elif else except finally for from global if import in is " +
  "lambda nonlocal not or pass raise return try while with yield";

/** A group's name is its class. */
const GRAMMARS = {
  python: [
    /(?<comment>#.*)/,
    /(?<string>(?:\b[rbfRBF]{1,2})?(?:"""[^]*?(?:"""|$(?![^]))|'''[^]*?(?:'''|$(?![^]))|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?))/,
    new RegExp(`(?<keyword>\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b)`),
    /(?<number>\b(?:\d[\w.]*|True|False|None)\b)/,
    /(?<name>(?<=\b(?:def|class) )\w+)/,
  ],
  markdown: [/(?<comment>^---$)/, /(?<keyword>^#{1,6} .*)/, /(?<string>^```[^]*?^```|`[^`\n]+`)/, /(?<name>^[\w-]+(?=: ))/, /(?<number>^ *(?:[-*]|\d+\.)(?= ))/],
};

/** @param {string} text
 * @param {keyof typeof GRAMMARS} language
 * @returns {[string, string][][]} For each line, its pieces with their classes. */
function tokenise(text, language) {
  /** @type {[string, string][][]} */
  const lines = [[]];
  const add = (/** @type {string} */ piece, kind = "") =>
    piece.split("\n").forEach((part, index) => {
      if (index) lines.push([]);
      if (part) lines[lines.length - 1].push([part, kind]);
    });
  const grammar = new RegExp(GRAMMARS[language].map((rule) => rule.source).join("|"), "gm");
  let end = 0;
  for (const match of text.length > MAX_COLOURED ? [] : text.matchAll(grammar)) {
    add(text.slice(end, match.index));
    add(match[0], Object.keys(match.groups ?? {}).find((name) => match.groups?.[name]));
    end = match.index + match[0].length;
  }
  add(text.slice(end));
  return lines;
}

/** @param {HTMLTextAreaElement} area
 * @param {boolean} isOutward */
function indent(area, isOutward) {
  const { value, selectionStart: from, selectionEnd: to } = area;
  if (from === to && !isOutward) return type(INDENT);
  const start = value.slice(0, from).lastIndexOf("\n") + 1;
  const end = Math.max(to, start + value.slice(start).search(/[^ ]|$/));
  const lines = value.slice(start, end);
  const moved = isOutward ? lines.replace(/^ {1,4}/gm, "") : lines.replace(/^(?=.)/gm, INDENT);
  if (moved === lines) return;
  area.setSelectionRange(start, end);
  type(moved);
  if (from !== to) area.setSelectionRange(start, start + moved.length);
}

/** Unlike setting the value, this can be undone.
 * @param {string} text */
const type = (text) => void document.execCommand(text ? "insertText" : "delete", false, text);

/** @param {string} label
 * @param {keyof typeof GRAMMARS} language
 * @param {string} value */
export function codeEditor(label, language, value) {
  const copy = h("div.lines", { "aria-hidden": "true" });
  /** @type {HTMLTextAreaElement} */
  const area = h("textarea", { "aria-label": label, value, spellcheck: "false", autocapitalize: "off" });
  /** @type {string[]} */
  let drawn = [];
  const draw = () => {
    const lines = tokenise(area.value, language);
    const keys = lines.map((pieces) => JSON.stringify(pieces));
    lines.forEach((pieces, index) => {
      if (keys[index] === drawn[index]) return;
      // The copy must take the same room as the text, so nothing in it is spelled out.
      const line = h("div", {}, pieces.map(([text, kind]) => h(`span.${kind}`, {}, new Text(text))));
      index < drawn.length ? copy.children[index].replaceWith(line) : copy.append(line);
    });
    drawn.slice(lines.length).forEach(() => copy.lastChild.remove());
    drawn = keys;
  };
  let isLeaving = false;
  area.addEventListener("input", draw);
  area.addEventListener("keydown", (event) => {
    if (event.key === "Tab" && !isLeaving) {
      event.preventDefault();
      indent(area, event.shiftKey);
    } else if (event.key === "Enter" && !event.isComposing) {
      const line = area.value.slice(0, area.selectionStart).split("\n").pop() ?? "";
      event.preventDefault();
      type(`\n${line.match(/^[ \t]*/)}${language === "python" && /[:{[(]$/.test(line) ? INDENT : ""}`);
    }
    isLeaving = event.key === "Escape" || (isLeaving && event.key === "Shift");
  });
  draw();
  return {
    area,
    element: h("div.editor", {}, h("div.sheet", {}, copy, area)),
    /** @param {number} number From 1. */
    markLine(number) {
      copy.querySelector(".marked")?.classList.remove("marked");
      copy.children[number - 1]?.classList.add("marked");
    },
  };
}
