// Every page works without this file. It adds shortcuts, live updates and small comforts.
"use strict";

const root = document.documentElement;
root.classList.add("scripted");

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const controls = "a, button, input, select, textarea, summary, label";

// Shortcuts

function moveToRow(step) {
  const rows = all("[data-row]").filter((row) => one("a", row));
  const current = rows.indexOf(document.activeElement.closest("[data-row]"));
  const row = rows[Math.max(0, Math.min(rows.length - 1, current + step))];
  if (row) one("a", row).focus();
}

function focusSearch() {
  const box = one("main [data-search]") ?? one("[data-search]");
  if (box && !box.checkVisibility()) one("#menu").showPopover();
  box?.focus();
}

const shortcuts = {
  "/": focusSearch,
  j: () => moveToRow(1),
  k: () => moveToRow(-1),
  x: () => document.activeElement.closest("[data-row]")?.querySelector("[type=checkbox]")?.click(),
  "?": () => one("#shortcuts")?.togglePopover(),
};

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), select, textarea");
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (root.dataset.shortcuts !== "on" || typing || modified || !Object.hasOwn(shortcuts, event.key)) return;
  event.preventDefault();
  shortcuts[event.key]();
});

// Forms

function showTicks(form) {
  const boxes = all("td [type=checkbox]", form);
  const ticked = boxes.filter((box) => box.checked).length;
  const master = one("[data-tick-all]", form);
  master.checked = ticked === boxes.length;
  master.indeterminate = ticked > 0 && !master.checked;
  const label = one("[data-ticked]", form);
  label.textContent = ticked ? `${ticked} ticked` : label.dataset.ticked;
  for (const button of all("[data-needs-ticks]", form)) button.disabled = ticked === 0;
}

document.addEventListener("change", ({ target }) => {
  if (!target.form || !one("[data-ticked]", target.form)) return;
  if (target.matches("[data-tick-all]")) {
    for (const box of all("td [type=checkbox]", target.form)) box.checked = target.checked;
  }
  showTicks(target.form);
});

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-device-zone]")) one("#zone").value = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const toggle = target.closest(".filters-toggle");
  toggle?.setAttribute("aria-expanded", toggle.getAttribute("aria-expanded") === "false");
});

// The server refuses the second half of a double click, and its refusal would be the page that is shown.
const sentAt = new WeakMap();
document.addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt.get(event.target) < 1000) event.preventDefault();
  else sentAt.set(event.target, event.timeStamp);
});

// Unused filters stay out of the address, which people paste into tickets.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method !== "get") return;
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

// Live updates

// The header tells the server that nobody is at the keyboard, so an idle session still ends.
async function poll(url) {
  const response = await fetch(url, { headers: { "Redrive-Poll": "1" }, redirect: "error" });
  if (!response.ok) throw new Error("poll refused", { cause: response.status });
  return response;
}

function announce(text) {
  const link = one(".news a");
  if (link.textContent !== text) link.textContent = text;
  link.hidden = text === "";
}

// A count beside a control may grow by a digit, so small sideways shifts do not matter.
function placeOf(control) {
  const { x, y } = control.getBoundingClientRect();
  return [control.getAttribute("href"), Math.round(x / 32), Math.round(y)];
}

// Someone who has just moved the pointer or scrolled may be on the way to a control.
let activeAt = -Infinity;
for (const type of ["pointermove", "pointerdown", "scroll"]) {
  addEventListener(type, () => (activeAt = performance.now()), { passive: true });
}
const aiming = () => performance.now() - activeAt < 10000;

// Swaps a region for its newer self, unless that would disturb what someone is using.
// Any region keeps the control under the pointer in its place; a "steady" one keeps all, while someone is aiming.
function replaceRegion(region, fresh) {
  const hovered = all(`main :is(${controls}):hover`);
  const selection = getSelection();
  const selected = !selection.isCollapsed && selection.containsNode(region, true);
  if (selected || region.contains(document.activeElement) || hovered.some((control) => region.contains(control))) return false;

  const steady = region.dataset.live === "steady" && aiming();
  const places = () => [hovered.map((control) => control.getBoundingClientRect().y), steady && all("main :is(.plain, .button)").map(placeOf)].join();
  const before = places();
  const old = [...region.childNodes];
  all("details", region).forEach((details, i) => all("details", fresh)[i]?.toggleAttribute("open", details.open));
  region.replaceChildren(...fresh.childNodes);
  if (places() === before) return true;
  region.replaceChildren(...old);
  return false;
}

const shown = new Map();

async function updateRegions() {
  const response = await poll(one(".news a").href);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  let behind = false;
  for (const region of all("[data-live]")) {
    const fresh = page.getElementById(region.id);
    const html = fresh?.innerHTML;
    if (!fresh || html === shown.get(region.id)) continue;
    if (replaceRegion(region, fresh)) shown.set(region.id, html);
    else behind = true;
  }
  announce(behind ? "Show latest" : "");
  one("main").dataset.every = one("main", page).dataset.every ?? "";
  return behind;
}

async function countNews() {
  const response = await poll(one("[data-news]").dataset.news);
  announce(await response.text());
}

// The page says how often to look, in seconds, and stops saying so once nothing more can happen.
function keepFresh(seconds) {
  setTimeout(async () => {
    let behind = false;
    try {
      if (!document.hidden) behind = await (one("[data-news]") ? countNews() : updateRegions());
    } catch (error) {
      if (error.cause === 401) return announce("Signed out. Sign in again");
      announce("Not up to date. Reload");
    }
    const next = Number(one("main").dataset.every) || (behind && seconds);
    if (next) keepFresh(next);
  }, seconds * 1000);
}

document.addEventListener("DOMContentLoaded", () => {
  for (const region of all("[data-live]")) shown.set(region.id, region.innerHTML);
  // Unlike autofocus, this never scrolls past the warnings above a form.
  const first = one("[data-focus]");
  if (first && first.getBoundingClientRect().bottom <= innerHeight) first.focus({ preventScroll: true });
  // A confirmation is said once, not again on reload.
  if (new URLSearchParams(location.search).has("done")) history.replaceState(null, "", one(".news a")?.href);
  const seconds = Number(one("main").dataset.every);
  if (seconds) keepFresh(seconds);
});

// Also after Back, when the browser has restored the ticks.
addEventListener("pageshow", () => all("[data-ticked]").forEach((label) => showTicks(label.closest("form"))));
