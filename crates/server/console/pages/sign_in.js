// Signing in, with a link or with an admin's token.

import { session } from "../api.js";
import { h } from "../dom.js";
import { prose } from "../format.js";
import { dialog, field, form, notice } from "../widgets.js";

/** @type {Promise<void> | undefined} */
let pending;
let hasLinkFailed = false;

/** Uses up the code in the address, if there is one. */
export async function followLink() {
  const code = location.hash.match(/^#code=(\w+)/)?.[1];
  if (!code) return;
  history.replaceState(null, "", "#/skills");
  hasLinkFailed = await session.begin(code).then(() => false, () => true);
  if (!hasLinkFailed) dispatchEvent(new Event("storage"));
}

/** Resolves once there is a new token, from here or from another tab. */
export function signIn() {
  pending ??= new Promise((resolve) => {
    const [stale, over] = [session.token(), new AbortController()];
    const token = h("input", { type: "password", required: true, autocomplete: "off", placeholder: "sbx_…" });
    const finish = () => {
      if (!session.token() || session.token() === stale) return;
      over.abort();
      shown.remove();
      pending = undefined;
      resolve();
    };
    const shown = dialog("Sign in to skillbox", () => [
      hasLinkFailed && notice("warn", "That link has been used, or has expired."),
      h("p.muted", {}, prose("Open the link that `skillbox serve` printed, or get a new one with `skillbox token link`.")),
      form(() => session.begin(token.value.trim()).then(finish), field("Or give an admin's token", token), h("button.primary", {}, "Sign in")),
    ]);
    shown.classList.add("sign-in");
    shown.setAttribute("closedby", "none");
    shown.addEventListener("close", () => over.signal.aborted || document.body.appendChild(shown).showModal());
    addEventListener("storage", finish, { signal: over.signal });
  });
  return pending;
}
