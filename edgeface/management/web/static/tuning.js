// Shows the estimated rates at a threshold while the operator changes it.

import { sendRequest } from "./requests.js";

let requestedThreshold = null;
let isRequestPending = false;

document.addEventListener("input", async ({ target }) => {
  const form = target.closest("[data-estimates]");
  if (!form || !target.validity.valid) return;
  for (const input of form.querySelectorAll("input")) if (input !== target) input.value = target.value;
  requestedThreshold = target.value;
  if (isRequestPending) return;
  isRequestPending = true;
  try {
    // One request at a time, always ending on the newest value.
    for (let threshold = null; threshold !== requestedThreshold; ) {
      threshold = requestedThreshold;
      const response = await sendRequest(`${form.dataset.estimates}?${new URLSearchParams({ threshold })}`);
      if (response.ok) form.querySelector("#estimates").innerHTML = await response.text();
    }
  } finally {
    isRequestPending = false;
  }
});
