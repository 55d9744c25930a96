// The hash router.

import { setApiKey, updateSignOutButton } from "./api-key.js";
import { renderComparisonPage } from "./comparison.js";
import { createCard, h, setChildren } from "./dom.js";
import { renderHomePage } from "./home.js";
import { renderEditJobPage, renderNewJobPage } from "./job-form.js";
import { renderJobPage } from "./job.js";
import { renderNewModelPage } from "./model-form.js";
import { renderModelPage } from "./model.js";
import { purgePlots } from "./plot.js";

const PAGES = {
  "": renderHomePage,
  jobs: renderJobPage,
  models: renderModelPage,
  compare: renderComparisonPage,
  "new-job": renderNewJobPage,
  "edit-job": renderEditJobPage,
  "new-model": renderNewModelPage,
};
const main = document.querySelector("main");
let pageController = new AbortController();

function clearPage() {
  pageController.abort();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  purgePlots(main);
  document.title = "kernelsos";
  setChildren(main);
}

async function renderRoute() {
  clearPage();
  const { signal } = (pageController = new AbortController());
  // `kernelsos run` prints a link that carries its key. Browsers never send the URL fragment to a server.
  const [page, key] = location.hash.split("?key=");
  if (key) {
    setApiKey(key);
    history.replaceState(null, "", page);
  }
  const [, name = "", ...ids] = page.split("/");
  try {
    if (!Object.hasOwn(PAGES, name)) throw new Error("There is no such page.");
    await PAGES[name](main, signal, ...ids.map((id) => id.replace(/[^\w-]/g, "")));
  } catch (error) {
    if (signal.aborted) return;
    const retryButton = h("button", { type: "button", onclick: renderRoute }, "Retry");
    const actions = h("div.row", retryButton, h("a", { href: "#/" }, "All jobs and models"));
    setChildren(main, createCard("This page cannot be shown", error.message, actions));
  }
}

// The reload also discards the state that modules keep between pages.
document.getElementById("sign-out").addEventListener("click", () => {
  setApiKey(null);
  history.replaceState(null, "", "#/");
  location.reload();
});
addEventListener("hashchange", () => {
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  renderRoute();
});
updateSignOutButton();
renderRoute();
