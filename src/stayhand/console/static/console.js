// Live updates, countdowns and keys. Every page also works without this script.
"use strict";

const REFRESH_MS = 2000;
const SETTLE_MS = 700; // after the page has moved, a press that was already on its way must miss
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const shown = new Map(); // each live part's id, and the signature of what it shows
let pressing = false;

function signature(part) {
  const copy = part.cloneNode(true);
  for (const clock of all("[data-left]", copy)) clock.replaceWith(clock.dataset.at);
  return part.dataset.version ?? copy.innerHTML;
}

// Countdowns start from the time left as the server saw it, so this device's clock may be wrong.
function adopt(part) {
  for (const clock of all("[data-left]", part)) clock.endsAt = Date.now() + Number(clock.dataset.left);
  for (const time of all("time", part)) {
    time.title = time.textContent;
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  }
}

function tick() {
  for (const clock of all("[data-left]")) {
    const s = Math.max(0, Math.ceil((clock.endsAt - Date.now()) / 1000));
    const units = [[s / 86400, "d"], [(s / 3600) % 24, "h"], [(s / 60) % 60, "m"], [s % 60, "s"]];
    const first = units.findIndex(([count]) => count >= 1);
    const words = units.slice(first, first + 2).map(([count, unit]) => Math.floor(count) + unit);
    clock.textContent = s ? words.join(" ") : "0s";
  }
}

function isChanged(field) {
  if (field.options) return field.selectedIndex > 0;
  return field.type === "checkbox" ? field.checked : field.value !== field.defaultValue;
}

function inUse(part) {
  const selection = getSelection();
  return (
    pressing ||
    part.querySelector(":popover-open, input:focus, select:focus, textarea:focus") ||
    (!selection.isCollapsed && part.contains(selection.anchorNode)) ||
    all("input, select, textarea", part).some((field) => !field.closest("[popover]") && isChanged(field))
  );
}

function replace(part, fresh) {
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  shown.set(part.id, signature(fresh));
  part.replaceWith(fresh);
  adopt(fresh);
  tick();
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  const buttons = all("main button").filter((button) => !button.closest("[popover]"));
  for (const button of buttons) button.ariaDisabled = "true";
  setTimeout(() => buttons.forEach((button) => (button.ariaDisabled = null)), SETTLE_MS);
}

async function refresh() {
  const url = document.body.dataset.refresh || location.href;
  const answer = await fetch(url, { headers: { "X-Live": "1" }, redirect: "error", signal: AbortSignal.timeout(15000) });
  if (!answer.ok) throw new Error(answer.statusText);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  document.title = page.title;
  for (const part of all("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (signature(fresh) === shown.get(part.id)) continue;
    // A card that asks for approval is never put up or taken away while someone is looking.
    if ("steady" in part.dataset || "steady" in fresh.dataset) document.getElementById("stale").hidden = false;
    else if (!inUse(part)) replace(part, fresh);
  }
}

async function keepFresh() {
  if (!document.hidden) {
    document.getElementById("offline").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepFresh, REFRESH_MS);
}

// No key decides anything: they only move the focus.
function onKey(event) {
  if (event.key === "Escape") document.querySelector(":popover-open")?.hidePopover();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select, textarea")) return;
  const entries = all("a.entry");
  const step = { j: 1, k: -1 }[event.key];
  const next = step ? entries[entries.indexOf(document.activeElement) + step] : event.key === "/" && all("#search")[0];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

function onClick(event) {
  const behindDialog = all(":popover-open").some((dialog) => !dialog.contains(event.target));
  if (behindDialog || event.target.closest("[aria-disabled=true]")) event.preventDefault();
}

for (const part of all("[data-live]")) shown.set(part.id, signature(part));
adopt(document);
tick();
setInterval(tick, 500);
addEventListener("keydown", onKey);
addEventListener("pointerdown", () => (pressing = true));
for (const end of ["pointerup", "pointercancel", "blur"]) addEventListener(end, () => (pressing = false));
addEventListener("click", onClick);
if (shown.size) setTimeout(keepFresh, REFRESH_MS);
