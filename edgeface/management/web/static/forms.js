// Submits forms with fetch, so that an error appears at its field and typed values are kept.

import { refreshRegions } from "./regions.js";
import { readResult, sendRequest } from "./requests.js";

const TOAST_TIMEOUT_MS = 6000;
const DELIVERY_DELAY_MS = 500; // A reachable door has normally confirmed a change by then.
const toastList = document.getElementById("toasts");

/** Create an element for a server message, in which `backticks` mark code. */
function createMessage(tagName, className, text) {
  const element = Object.assign(document.createElement(tagName), { className });
  const parts = text.split(/`([^`]+)`/);
  element.append(...parts.map((part, index) => (index % 2 ? Object.assign(document.createElement("code"), { textContent: part }) : part)));
  return element;
}

function expireToasts() {
  for (const item of toastList.querySelectorAll(".good")) setTimeout(() => item.remove(), TOAST_TIMEOUT_MS);
}

/** Replace the items of `list` with `messages`, an array of [severity, text]. */
export function showMessages(messages, list = toastList) {
  list.replaceChildren(...messages.map(([severity, text]) => createMessage("li", severity, text)));
  expireToasts();
}

function showError(form, text, fieldName) {
  if (form.matches(".action") || !form.checkVisibility()) return showMessages([["bad", text]]);
  const message = Object.assign(createMessage("p", "error", text), { id: "error", role: "alert" });
  message.dataset.transient = "";
  const input = fieldName && form.querySelector(`[name="${CSS.escape(fieldName)}"]:not([type=hidden])`);
  (input?.closest(".field") ?? form).append(message);
  input?.setAttribute("aria-invalid", "true");
  input?.setAttribute("aria-describedby", message.id);
  input?.focus();
}

function clearErrors() {
  document.getElementById("error")?.remove();
  for (const input of document.querySelectorAll("[aria-describedby=error]")) {
    input.removeAttribute("aria-invalid");
    input.removeAttribute("aria-describedby");
  }
}

function askConfirmation(question, buttonLabel) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector(".primary").textContent = buttonLabel;
  dialog.returnValue = "no";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

function saveFile(blob, filename) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: filename });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), TOAST_TIMEOUT_MS);
}

async function postForm(url, body) {
  const { maxBytes, maxParts } = document.body.dataset;
  const values = [...body.values()];
  if (values.length > maxParts || values.reduce((sum, value) => sum + (value.size ?? 0), 0) > maxBytes) {
    return { error: `The upload exceeds the limit of ${maxBytes / 2 ** 20} MB or ${maxParts} files. Send it in parts.` };
  }
  try {
    const response = await sendRequest(url, { method: "POST", body });
    const filename = /^attachment; filename="?([^";]+)/.exec(response.headers.get("Content-Disposition"))?.[1];
    if (!filename) return await readResult(response);
    saveFile(await response.blob(), filename);
    return { messages: [["good", `Downloaded ${filename}.`]] };
  } catch {
    return { error: "The console did not respond, or a selected file has changed. Try again." };
  }
}

/** Post `body` to the form's action. Return the messages of the response, or undefined if there are none. */
export async function submitForm(form, body = new FormData(form), button = form.querySelector("button")) {
  const outputList = document.getElementById(form.dataset.output) ?? toastList;
  const url = button?.getAttribute("formaction") ?? form.getAttribute("action");
  clearErrors();
  form.ariaBusy = "true";
  if (form.dataset.busy) showMessages([["info", form.dataset.busy]], outputList);
  let result = await postForm(url, body);
  if (result.question && (await askConfirmation(result.question, button?.textContent ?? "Continue"))) {
    body.set("confirmed", "yes");
    result = await postForm(url, body);
  }
  if (result.redirect_url) return location.assign(result.redirect_url);
  if (result.messages) {
    await refreshRegions();
    if (!("keepValues" in form.dataset)) form.reset();
    setTimeout(() => refreshRegions("[data-live]"), DELIVERY_DELAY_MS);
  }
  form.ariaBusy = null;
  showMessages(result.messages ?? [], outputList);
  if (result.error) showError(form, result.error, result.field);
  return result.messages;
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" || "native" in form.dataset) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  // Read before the dialog opens: a refresh may change the form while it is open.
  const button = event.submitter ?? form.querySelector("button");
  const body = new FormData(form, event.submitter);
  if (!form.dataset.confirm || (await askConfirmation(form.dataset.confirm, button.textContent))) submitForm(form, body, button);
});

document.addEventListener("change", ({ target }) => {
  // An import plan is stale once its options are edited.
  if (target.closest("#options")) document.querySelector("form[action$=apply]")?.remove();
  // Checking a group selects access by groups; selecting every door unchecks the groups.
  const fieldset = target.closest("[data-access]");
  if (fieldset && target.name === "groups") fieldset.querySelector("[name=access][value=groups]").checked = true;
  if (fieldset && target.name === "access" && target.value === "all") {
    for (const checkbox of fieldset.querySelectorAll("[name=groups]")) checkbox.checked = false;
  }
});

// Fills the shared list of name suggestions while a [data-suggestions] input is edited.
document.addEventListener("input", async ({ target }) => {
  if (!target.dataset.suggestions) return;
  const search = target.value;
  const response = await sendRequest(`${target.dataset.suggestions}?${new URLSearchParams({ search })}`).catch(() => null);
  const options = response?.ok ? await response.json() : [];
  if (target.value === search) target.list.replaceChildren(...options.map(({ label, value }) => new Option(label, value)));
});

toastList.addEventListener("click", ({ target }) => target.closest("li")?.remove());
document.addEventListener("keydown", ({ key }) => key === "Escape" && showMessages([]));
// A page restored from the back/forward cache would keep its busy state and stale data.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
expireToasts();
