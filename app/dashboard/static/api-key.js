// The API key of this tab: its storage, its prompt, and the header's sign-out button.

import { createField, h, showDialog } from "./dom.js";

const STORAGE_KEY = "kernelsos-key";

export const getApiKey = () => sessionStorage.getItem(STORAGE_KEY);

// A null `key` signs out.
export function setApiKey(key) {
  if (key) sessionStorage.setItem(STORAGE_KEY, key);
  else sessionStorage.removeItem(STORAGE_KEY);
  updateSignOutButton();
}

export function updateSignOutButton() {
  const key = getApiKey();
  Object.assign(document.getElementById("sign-out"), {
    hidden: !key,
    textContent: `Sign out (key …${key?.slice(-4)})`,
  });
}

async function showKeyDialog() {
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "current-password" });
  const content = [
    createField("API key", input),
    getApiKey() && h("p.bad", { role: "alert" }, "The service did not accept that key."),
    h("p.soft", "The key is stored in this tab until you sign out or close it."),
  ];
  const isAccepted = await showDialog("This service requires an API key", content, "Sign in");
  if (isAccepted) setApiKey(input.value.trim());
  return isAccepted;
}

// Resolves to whether a key was entered. Concurrent requests share one dialog, which leaves the page intact.
let pendingPrompt;
export const promptForApiKey = () => (pendingPrompt ??= showKeyDialog().finally(() => (pendingPrompt = null)));
