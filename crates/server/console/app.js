// The frame around the pages, and which page an address shows.

import { api, session } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { catalogue } from "./pages/catalogue.js";
import { newSkill } from "./pages/editor.js";
import { inbox } from "./pages/inbox.js";
import { playground } from "./pages/playground.js";
import { run } from "./pages/run.js";
import { runs } from "./pages/runs.js";
import { schedules } from "./pages/schedules.js";
import { followLink, signIn } from "./pages/sign_in.js";
import { skill } from "./pages/skill.js";
import { tokens } from "./pages/tokens.js";
import { button, empty, heading, page, problem, redraw, toasts } from "./widgets.js";

/** @typedef {(parts: string[], query: URLSearchParams) => Promise<import("./dom.js").Child>} Page */

/** @type {Record<string, Page>} */
const PAGES = {
  skills: (parts, query) => (parts.length ? skill(parts) : catalogue(query)),
  new: ([kind]) => newSkill(kind),
  runs: ([id], query) => (id ? run(id, query) : runs(query)),
  playground: (_, query) => playground(query),
  inbox,
  schedules,
  tokens,
};

/** @type {[string, string, Parameters<typeof icon>[0]][]} */
const SECTIONS = [
  ["skills", "Skills", "box"],
  ["inbox", "Inbox", "inbox"],
  ["runs", "Runs", "pulse"],
  ["schedules", "Schedules", "clock"],
  ["playground", "Playground", "play"],
  ["tokens", "Tokens", "key"],
];

const main = h("main", { tabindex: -1 });
const waiting = h("span.count");
const links = SECTIONS.map(([id, label, picture]) =>
  h("a", { href: `#/${id}` }, icon(picture), label, id === "inbox" && waiting));
let drawings = 0;

async function countWaiting() {
  if (document.hidden || !session.token()) return;
  await api("GET", "/requests").then((all) => fill(waiting, all.length || ""), () => {});
}

/** @param {boolean} isNew Whether the address has changed. */
async function draw(isNew) {
  const turn = ++drawings;
  const [route, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, ...parts] = (route || "skills").split("/");
  page.hasEdits = () => false;
  main.ariaBusy = "true";
  let content;
  try {
    content = Object.hasOwn(PAGES, section)
      ? await PAGES[section](parts.map(decodeURIComponent), new URLSearchParams(query))
      : empty("box", "There is no such page", "Choose one from the menu.");
  } catch (error) {
    content = [heading("This page cannot be shown", ""), problem(/** @type {Error} */ (error))];
  }
  if (turn !== drawings) return;
  redraw(main, content);
  main.ariaBusy = "false";
  links.forEach((link) => (link.ariaCurrent = link.hash === `#/${section === "new" ? "skills" : section}` ? "page" : null));
  document.title = `${main.querySelector("h1")?.textContent ?? "Console"} · skillbox`;
  if (isNew) {
    scrollTo(0, 0);
    toasts.querySelectorAll(".toast:has(.bad)").forEach((stale) => stale.remove());
    (main.querySelector("[data-focus]") ?? main.querySelector("h1"))?.focus({ preventScroll: true });
  }
  countWaiting();
}

function switchTheme() {
  const theme = getComputedStyle(document.documentElement).colorScheme === "dark" ? "light" : "dark";
  localStorage.setItem("skillbox-theme", (document.documentElement.dataset.theme = theme));
}

async function arrive() {
  await followLink();
  await draw(true);
}

document.documentElement.dataset.theme = localStorage.getItem("skillbox-theme") ?? "";
session.renew = signIn;
page.refresh = () => draw(false);
fill(document.body,
  button("Skip to the page", () => main.focus(), "skip"),
  h("aside", {},
    h("a.brand", { href: "#/skills" }, h("img", { src: "console/icon.svg", alt: "" }), "skillbox"),
    h("nav", { "aria-label": "Pages" }, links),
    h("footer", {},
      button([icon("theme"), "Switch theme"], switchTheme, "quiet"),
      button([icon("leave"), "Sign out"], () => session.end().then(() => location.reload()), "quiet"))),
  main,
  toasts);

addEventListener("hashchange", ({ oldURL }) => {
  if (page.hasEdits() && !confirm("Leave without saving your changes?")) return history.replaceState(null, "", oldURL);
  document.querySelectorAll("dialog:not(.sign-in)").forEach((open) => open.remove());
  arrive();
});
addEventListener("beforeunload", (event) => page.hasEdits() && event.preventDefault());
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || document.activeElement?.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});
setInterval(countWaiting, 20_000);
arrive();
