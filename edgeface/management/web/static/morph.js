// Updates a DOM subtree in place to match newly rendered HTML, keeping focus and edited field values.
// [data-preserve] marks an element that a script manages; [data-transient] one that a script inserted.

const CLIENT_ATTRIBUTES = new Set(["open", "tabindex", "aria-busy", "aria-invalid", "aria-describedby"]);

/** Nodes with equal keys are the same control, so a button is never reused for another row or action. */
function computeKey(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  if (node.getAttribute("id")) return `${node.nodeName}#${node.getAttribute("id")}`;
  const names = ["action", "href", "name", "type"];
  if (node.matches("option, [type=checkbox], [type=radio]")) names.push("value");
  const hiddenValues = node.matches("form.action") ? [...node.querySelectorAll("[type=hidden]")].map((input) => input.value) : [];
  return JSON.stringify([node.nodeName, ...names.map((name) => node.getAttribute(name)), hiddenValues]);
}

function updateAttributes(element, source) {
  for (const name of element.getAttributeNames()) {
    if (!source.hasAttribute(name) && !CLIENT_ATTRIBUTES.has(name)) element.removeAttribute(name);
  }
  for (const { name, value } of source.attributes) {
    if (name !== "open" && element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
}

function updateChildren(element, source) {
  const oldChildren = [...element.childNodes].filter((child) => !child.hasAttribute?.("data-transient"));
  const candidatesByKey = Map.groupBy(oldChildren, computeKey);
  const pairs = [...source.childNodes].map((child) => [candidatesByKey.get(computeKey(child))?.shift(), child]);
  for (const unmatched of [...candidatesByKey.values()].flat()) unmatched.remove();
  let cursor = element.firstChild;
  for (const [oldChild, newChild] of pairs) {
    while (cursor?.hasAttribute?.("data-transient")) cursor = cursor.nextSibling;
    if (oldChild && oldChild === cursor) cursor = cursor.nextSibling;
    else element.insertBefore(oldChild ?? document.importNode(newChild, true), cursor);
    if (oldChild) updateNode(oldChild, newChild);
  }
}

function getDefaultValue(field) {
  if (field.matches("select")) return (field.querySelector("option[selected]") ?? field.options[0])?.value ?? "";
  return field.matches("[type=checkbox], [type=radio]") ? field.defaultChecked : field.defaultValue;
}

function updateNode(node, source) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== source.nodeValue) node.nodeValue = source.nodeValue;
    return;
  }
  if (node.hasAttribute("data-preserve") || node.isEqualNode(source)) return;
  const isField = node.matches("select, textarea, input:not([type=file], [type=hidden])");
  const property = node.matches("[type=checkbox], [type=radio]") ? "checked" : "value";
  const editedValue = isField && node[property] !== getDefaultValue(node) ? node[property] : null;
  updateAttributes(node, source);
  updateChildren(node, source);
  if (!isField) return;
  const value = editedValue ?? getDefaultValue(node);
  if (node[property] !== value) node[property] = value;
}

/** If the focused control was removed, focus its replacement in the same row, or else its nearest container. */
function restoreFocus(focusedElement, ancestors) {
  if (focusedElement.isConnected) return focusedElement.focus({ preventScroll: true });
  const container = ancestors.find((ancestor) => ancestor.isConnected);
  if (!container) return;
  const target = (container.matches("td") && container.querySelector("button, summary")) || container;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

export function morphElement(element, source) {
  const focusedElement = document.activeElement;
  const ancestors = [];
  for (let parent = focusedElement?.parentElement; parent; parent = parent.parentElement) ancestors.push(parent);
  updateNode(element, source);
  if (focusedElement && document.activeElement !== focusedElement) restoreFocus(focusedElement, ancestors);
}
