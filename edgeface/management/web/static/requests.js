// HTTP requests to the console's server.

/** Call fetch with the CSRF token, and the header that makes the server report errors as JSON. */
export function sendRequest(url, options = {}) {
  const csrfToken = document.querySelector("meta[name=csrf-token]")?.content ?? "";
  return fetch(url, { ...options, headers: { "X-Console": "1", "X-CSRFToken": csrfToken } });
}

/** Return the JSON body of `response`. Any other body is returned as `{error}`. */
export async function readResult(response) {
  const contentType = response.headers.get("Content-Type") ?? "";
  if (contentType.includes("json")) return response.json();
  return { error: contentType.includes("html") ? `The server returned status ${response.status}.` : await response.text() };
}

export function sleepFor(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
