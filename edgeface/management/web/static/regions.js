// Keeps a page current by fetching it again and morphing its regions.
// [data-live] regions are updated every POLL_INTERVAL_MS, and [data-region] only after a form submission.

import { morphElement } from "./morph.js";
import { readResult, sendRequest, sleepFor } from "./requests.js";

const POLL_INTERVAL_MS = 2000;
const REQUEST_TIMEOUT_MS = 10000;
let requestCount = 0;
let lastAppliedIndex = 0;

function showConnectionError(message) {
  const banner = document.getElementById("connection-error");
  if (banner.textContent !== message) banner.textContent = message;
  document.body.classList.toggle("disconnected", Boolean(message));
}

function showRemovedPage(message) {
  const page = document.getElementById("removed-page").content.cloneNode(true);
  page.querySelector("p").textContent = message;
  const content = document.getElementById("content");
  content.replaceChildren(page);
  content.removeAttribute("data-live");
  document.body.dataset.removed = "";
}

/** Scroll so that the control under the pointer stays there when rows are inserted above it. */
function updateRegions(page, selector) {
  const anchor = document.querySelector("main :is(button, summary):hover");
  const oldTop = anchor?.getBoundingClientRect().top;
  for (const region of document.querySelectorAll(selector)) {
    const source = page.getElementById(region.id);
    if (source && region.isConnected) morphElement(region, source);
  }
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - oldTop);
}

export async function refreshRegions(selector = "[data-live], [data-region]") {
  const requestIndex = ++requestCount;
  const url = "removed" in document.body.dataset ? document.querySelector(".brand").href : location.href;
  try {
    const response = await sendRequest(url, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
    if (response.status === 401 && "server" in document.body.dataset) return location.reload();
    const result = response.ok ? { html: await response.text() } : await readResult(response);
    if (requestIndex < lastAppliedIndex) return;
    lastAppliedIndex = requestIndex;
    if (response.status === 404) return showRemovedPage(result.error);
    showConnectionError(response.ok ? "" : `This page is out of date. ${result.error}`);
    if (response.ok) updateRegions(new DOMParser().parseFromString(result.html, "text/html"), url === location.href ? selector : "#warnings");
  } catch {
    showConnectionError("The console does not respond, so this page is out of date. Retrying…");
  }
}

async function pollRegions() {
  while (document.querySelector("[data-live]")) {
    await sleepFor(POLL_INTERVAL_MS);
    if (!document.hidden) await refreshRegions("[data-live]");
  }
}

// The access key has been exchanged for a cookie: remove it from the address bar and the history.
if (new URLSearchParams(location.search).has("key")) history.replaceState(null, "", document.querySelector(".brand").href);
document.addEventListener("visibilitychange", () => document.hidden || !document.querySelector("[data-live]") || refreshRegions("[data-live]"));
pollRegions();
