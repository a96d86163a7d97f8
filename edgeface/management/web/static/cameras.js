// Photo uploads, webcam capture, and the live view of a door's camera.

import { showMessages, submitForm } from "./forms.js";
import { readResult, sendRequest, sleepFor } from "./requests.js";

const WEBCAM_FRAME_COUNT = 15;
const WEBCAM_FRAME_INTERVAL_MS = 200;
const LIVE_VIEW_INTERVAL_MS = 100;

/** Files selected during an upload are queued, and the results of all batches are listed together. */
function initializePhotoUpload(form) {
  const input = form.elements.photos;
  const resultList = document.getElementById(form.dataset.output);
  const pendingBodies = [];

  input.addEventListener("change", async () => {
    if (!input.files.length) return;
    pendingBodies.push(new FormData(form));
    input.value = "";
    if (pendingBodies.length > 1) return;
    const messages = [];
    while (pendingBodies.length) {
      const batchMessages = await submitForm(form, pendingBodies[0]);
      const error = document.getElementById("error");
      messages.push(...(batchMessages ?? [["bad", error?.textContent ?? "The upload failed."]]));
      error?.remove();
      pendingBodies.shift();
    }
    showMessages(messages, resultList);
  });
  for (const eventType of ["dragenter", "dragleave", "drop"]) {
    input.addEventListener(eventType, () => input.parentElement.classList.toggle("dragging", eventType === "dragenter"));
  }
}

function initializeWebcam(form) {
  const video = form.querySelector("video");
  const [openButton, captureButton, closeButton] = ["open-webcam", "capture", "close-webcam"].map((id) => document.getElementById(id));
  const resultList = document.getElementById(form.dataset.output);

  function closeWebcam() {
    for (const track of video.srcObject?.getTracks() ?? []) track.stop();
    form.hidden = true;
    openButton.focus();
  }

  openButton.addEventListener("click", async () => {
    if (!form.hidden) return;
    try {
      video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { width: 640, height: 480 } });
      await video.play();
      form.hidden = false;
      captureButton.focus();
    } catch (error) {
      showMessages([["bad", `Failed to start the webcam: ${error.message}. Check the browser's camera permission.`]], resultList);
    }
  });
  closeButton.addEventListener("click", closeWebcam);
  captureButton.addEventListener("click", async () => {
    if (captureButton.ariaDisabled) return;
    captureButton.ariaDisabled = "true";
    showMessages([["info", "Taking photos…"]], resultList);
    const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
    const body = new FormData();
    for (let index = 0; index < WEBCAM_FRAME_COUNT && !form.hidden; index++) {
      await sleepFor(WEBCAM_FRAME_INTERVAL_MS);
      canvas.getContext("2d").drawImage(video, 0, 0);
      body.append("frames", await canvas.convertToBlob({ type: "image/jpeg", quality: 0.95 }));
    }
    captureButton.ariaDisabled = null;
    if (form.hidden) return showMessages([], resultList);
    closeWebcam();
    await submitForm(form, body);
  });
}

function initializeLiveView(section) {
  const [button, image, statusLine] = ["button", "img", "p"].map((tagName) => section.querySelector(tagName));
  let controller = null;

  function stopStream(message) {
    controller.abort();
    controller = null;
    button.textContent = "Start";
    image.hidden = true;
    statusLine.textContent = message;
  }

  async function streamFrames(signal) {
    for (; !signal.aborted && section.isConnected; await sleepFor(LIVE_VIEW_INTERVAL_MS)) {
      if (document.hidden) continue;
      const response = await sendRequest(section.dataset.frameUrl, { signal });
      if (!response.ok) return stopStream((await readResult(response)).error);
      const frame = await response.blob();
      URL.revokeObjectURL(image.src);
      image.src = URL.createObjectURL(frame);
      image.hidden = false;
    }
  }

  button.addEventListener("click", () => {
    if (controller) return stopStream("Stopped.");
    controller = new AbortController();
    const { signal } = controller;
    button.textContent = "Stop";
    statusLine.textContent = "Connecting to the door…";
    streamFrames(signal).catch(() => signal.aborted || stopStream("The console did not respond."));
  });
}

const initializersById = { photos: initializePhotoUpload, webcam: initializeWebcam, "live-view": initializeLiveView };
for (const [id, initializeElement] of Object.entries(initializersById)) {
  const element = document.getElementById(id);
  if (element) initializeElement(element);
}
