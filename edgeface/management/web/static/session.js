// Returns from the bare address to this browser's secret session path. Storage, unlike a cookie, is per port.

const STORAGE_KEY = "session-path";
const sessionPath = location.pathname.match(/^.*?\/s-[0-9a-f]{24}(?=\/|$)/)?.[0];

if (sessionPath) {
  localStorage.setItem(STORAGE_KEY, sessionPath);
} else if (location.pathname.endsWith("/login") && localStorage.getItem(STORAGE_KEY)) {
  const nextPath = new URLSearchParams(location.search).get("next") ?? "";
  location.replace(localStorage.getItem(STORAGE_KEY) + (nextPath.startsWith("/") ? nextPath : "/"));
}
