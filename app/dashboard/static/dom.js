// DOM and formatting helpers. Strings only become text nodes, so user text is never parsed as HTML.

// Creates an element, hyperscript style: h("tag.class", optionalAttributes, ...children).
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export function formatValue(value, digits = 6) {
  if (typeof value !== "number") return String(value ?? "–");
  if (Number.isInteger(value) && Math.abs(value) < 1e9) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e9 ? rounded.toExponential() : String(rounded);
}

// Rounds `value` to `digits` significant digits. `roundingMode` is "floor" or "ceil".
export const roundDirected = (value, digits, roundingMode) =>
  Number(value.toLocaleString("en", { maximumSignificantDigits: digits, roundingMode, useGrouping: false }));

export const formatPercent = (fraction) => `${formatValue(100 * fraction, 3)}%`;
export const formatTime = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const hasEnded = ({ status }) => ["succeeded", "failed", "cancelled"].includes(status);
export const getDisplayName = ({ name, id }) => name?.trim() || id;
export const createBadge = (status) => h("span", { class: `status ${status}` }, status);
export const createField = (label, control, isWide) => h(isWide ? "label.wide" : "label", label, control);
export const createOptions = (names) => names.map((name) => h("option", { value: name }, name));
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function createCard(title, hint, ...content) {
  return h("section.card", h("div", h("h2", title), hint ? h("p.soft", hint) : null), content);
}

export function createMetric(label, value, kind = "plain") {
  return h(`div.${kind}`, h("dt", label), h("dd", value));
}

let notificationTimer;
export function showNotification(text) {
  const element = document.getElementById("notification");
  element.textContent = text;
  clearTimeout(notificationTimer);
  notificationTimer = setTimeout(() => (element.textContent = ""), 7000);
}

// Returns a handler that ignores events while `callback` runs, and shows its error in `output` or a notification.
export function createHandler(callback, output) {
  let isRunning = false;
  return async (event) => {
    event.preventDefault();
    if (isRunning) return;
    isRunning = true;
    try {
      await callback(event);
    } catch (error) {
      if (output) setChildren(output, h("p.bad.lines", error.message));
      else showNotification(error.message);
    } finally {
      isRunning = false;
    }
  };
}

export const createButton = (label, callback, output) =>
  h("button", { type: "button", onclick: createHandler(callback, output) }, label);

// Resolves to whether the user accepted. Without `acceptLabel`, the dialog has only a Close button.
export function showDialog(title, content, acceptLabel) {
  const closeButton = h("button", { type: "button", onclick: () => element.close() }, acceptLabel ? "Back" : "Close");
  const buttons = h("div.row", acceptLabel && h("button.primary", { value: "yes" }, acceptLabel), closeButton);
  const element = h(
    "dialog",
    { "aria-label": title },
    h("form.card", { method: "dialog" }, h("h2", title), content, buttons),
  );
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) =>
    element.addEventListener("close", () => {
      element.remove();
      resolve(element.returnValue === "yes");
    }),
  );
}

export function saveBlob(blob, name) {
  const link = h("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
