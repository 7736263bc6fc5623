import { hasToken, keepToken, reload } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { param } from "../lib/route.js";
import { command, notice } from "../lib/ui.js";

/** @type {Record<string, string>} */
const failures = {
  provider: "The sign-in provider cannot be reached. The log of muster serve says why.",
  expired: "That sign-in took too long, or was begun at another address. Try again.",
  refused: "The provider did not sign you in. The log of muster serve says why.",
};

/** @param {string} title @param {...Child} body @returns {Page} */
const gate = (title, ...body) => ({ title, body: h(".card.gate", null, h("h1", { tabindex: -1 }, title), body) });

/** @param {string} realm */
export function signInPage(realm) {
  if (realm === "oidc") {
    const failed = Object.hasOwn(failures, param("failed")) && failures[param("failed")];
    return gate("Sign in", failed && notice("bad", failed), h("p.muted", null, "Use your organisation's account to see this fleet's clusters."),
      h("a.button.primary", { href: `/auth/sign-in?${new URLSearchParams({ next: failed ? "/" : location.pathname + location.search })}` }, "Sign in"));
  }
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    // The whole address may have been pasted.
    keepToken(String(new FormData(/** @type {HTMLFormElement} */ (event.currentTarget)).get("token")).replace(/^.*#token=/, "").trim());
    void reload();
  };
  return gate("Sign in", hasToken() && notice("bad", "That is not this console's token", "muster serve makes a new one each time that it starts."),
    h("p.muted", null, "Open the address that muster serve printed when it started, or paste its token here."),
    h("form.stack", { onsubmit },
      h(".field", null, h("label", { for: "token" }, "Token"), h("input", { id: "token", name: "token", type: "password", required: true, autocomplete: "off" })),
      h("button.button.primary", { type: "submit" }, "Sign in")));
}

/** @param {Api["Session"]} session */
export const noRolePage = (session) => gate("You have no role here",
  h("p.muted", null, session.email ? `You are signed in as ${session.email}. Someone who can merge to the config repo gives you a role, in a file directly in clusters/:`
    : `You are signed in as ${session.name}, but the provider has not verified an email address for you, so only a group can give you a role.`),
  session.email ? command(`fleet: console: people: ${JSON.stringify(session.email)}: "viewer"`) : null);

/** @param {Api["Session"]} session */
export async function signOut(session) {
  keepToken(null);
  if (session.signIn === "oidc") await fetch("/auth/sign-out", { method: "POST" });
  location.assign("/");
}
