// Keeps a page fresh, and sends its buttons and dialogs to the API. The server draws everything.

const EVERY_MS = 4000;
const root = document.documentElement;
const pulse = document.getElementById("pulse");
const notice = document.getElementById("notice");
const parse = (text) => new DOMParser().parseFromString(text, "text/html");

let noticeTimer;
function say(text, { stay = false } = {}) {
  clearTimeout(noticeTimer);
  notice.textContent = text;
  if (!stay) noticeTimer = setTimeout(() => notice.replaceChildren(), 6000);
}

// Replaces one part of the page, and leaves the focus and the scrolling where they were.
function swap(part, fresh) {
  const controls = (within) => [...within.querySelectorAll("a[href], button, pre")];
  const place = (each) => each.getAttribute("href") ?? each.dataset.place ?? each.dataset.opens;
  const before = controls(part);
  const focused = before.find((each) => each === document.activeElement);
  const scrolled = [...part.querySelectorAll("pre")].map((each) => each.scrollTop);
  part.replaceWith(fresh);
  fresh.querySelectorAll("pre").forEach((each, index) => (each.scrollTop = scrolled[index] ?? 0));
  if (!focused) return;
  const after = controls(fresh);
  const sameTarget = (all) => all.filter((each) => place(each) === place(focused));
  // If the focused button is gone, focus only its opposite, such as Pause after Resume.
  const stem = (each) => each.dataset.place?.replace(/(pause|resume)$/, "");
  const successor =
    sameTarget(after)[sameTarget(before).indexOf(focused)] ??
    after.find((each) => stem(each) && stem(each) === stem(focused));
  successor?.focus({ preventScroll: true });
}

function setStale(reason) {
  if (reason) say(`${reason} What you see may be out of date.`, { stay: true });
  else if (root.classList.contains("stale")) say("");
  root.classList.toggle("stale", Boolean(reason));
}

let refreshes = 0;
async function refresh() {
  const mine = ++refreshes;
  let response, page;
  try {
    response = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
    page = parse(await response.text());
  } catch {
    return setStale("The server does not answer.");
  }
  if (mine !== refreshes) return;
  if (!response.ok || !page.getElementById("main")) {
    return setStale(response.status === 401 ? "You are signed out." : `${page.querySelector("h1, h2")?.textContent ?? "The server has failed"}.`);
  }
  setStale(null);
  document.title = page.title;
  const selection = getSelection();
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    const inUse = part.open || (!selection.isCollapsed && part.contains(selection.anchorNode));
    if (fresh && !inUse && !fresh.isEqualNode(part)) swap(part, fresh);
  }
}

let pressing = false;
let pollTimer;
async function poll() {
  const wanted = pulse.ariaPressed === "true" && !document.hidden;
  // A click is lost if its button is replaced between the press and the release.
  if (wanted && !pressing && !document.querySelector("dialog[open]")) await refresh();
  clearTimeout(pollTimer);
  pollTimer = setTimeout(poll, EVERY_MS);
}

function valuesOf(form) {
  const values = {};
  for (const field of form.querySelectorAll("[name]")) {
    if (field.type === "checkbox") values[field.name] = field.checked;
    else if (field.value) values[field.name] = field.value;
  }
  return values;
}

function bodyOf(form) {
  const values = valuesOf(form);
  for (const { name } of form.querySelectorAll("[data-json]")) {
    if (!(name in values)) continue;
    try {
      JSON.parse(values[name]);
    } catch (error) {
      throw new Error(`The ${name} is not JSON: ${error.message}`);
    }
  }
  // JSON goes as it was typed, since parsing it here would round long numbers.
  const encoded = ([name, value]) =>
    `"${name}":${"json" in form.elements[name].dataset ? value : JSON.stringify(value)}`;
  const parts = Object.entries(values).map(encoded);
  const typed = [...form.querySelectorAll("[data-argument]")].filter((field) => field.value);
  const given = Object.fromEntries(typed.map((field) => [field.dataset.argument, field.value]));
  if (typed.length) parts.push(`"arguments":${JSON.stringify(given)}`);
  return `{${parts.join()}}`;
}

async function call(form) {
  const { method, url, done, then, thenWithId, confirm: question } = form.dataset;
  if (form.ariaBusy || (question && !confirm(question))) return;
  const dialog = form.closest("dialog");
  form.ariaBusy = "true";
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(url, { method, headers, body: bodyOf(form) });
    if (!response.ok) {
      const refusal = await response.json().catch(() => ({}));
      throw new Error(refusal.error ?? `The server answered ${response.status}.`);
    }
    if (then) return location.assign(then);
    if (thenWithId) return location.assign(thenWithId + (await response.json()).id);
    dialog?.close();
    await refresh();
    const { notice } = await response.json().catch(() => ({}));
    say(notice ? `${done} Note that ${notice}.` : done);
  } catch (error) {
    if (dialog) form.querySelector("[data-refusal]").textContent = error.message;
    else say(error.message);
  } finally {
    form.ariaBusy = null;
  }
}

let previews = 0;
async function preview(form) {
  form.querySelector("[data-refusal]").replaceChildren();
  if (!form.dataset.preview) return;
  const mine = ++previews;
  await new Promise((resolve) => setTimeout(resolve, 120));
  if (mine !== previews) return;
  const query = new URLSearchParams(valuesOf(form));
  const response = await fetch(`${form.dataset.preview}&${query}`).catch(() => null);
  const shown = response?.ok ? parse(await response.text()).body.childNodes : [];
  if (mine === previews) form.querySelector(".preview").replaceChildren(...shown);
}

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.url) return;
  event.preventDefault();
  call(event.target);
});

document.addEventListener("input", ({ target }) => {
  if (target.dataset.names) {
    const { value, dataset } = target.selectedOptions[0];
    const field = document.getElementById(target.dataset.names);
    Object.assign(field, { name: value, value: dataset.value, placeholder: dataset.hint });
  }
  if (target.closest("dialog")) preview(target.form);
});

document.addEventListener("click", ({ target }) => {
  if (target.dataset.opens) {
    const dialog = document.getElementById(target.dataset.opens);
    dialog.showModal();
    preview(dialog.querySelector("form"));
  } else if ("closes" in target.dataset) {
    target.closest("dialog").close();
  } else if (target === pulse) {
    pulse.ariaPressed = String(pulse.ariaPressed !== "true");
    pulse.textContent = pulse.ariaPressed === "true" ? "Live" : "Not live";
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  document.querySelector(".search input").select();
});

for (const name of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  document.addEventListener(name, () => (pressing = name === "pointerdown"));
}

const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const path = root.dataset.prefix || "/";
document.cookie = `rhythms_zone=${encodeURIComponent(zone)}; path=${path}; max-age=31536000; samesite=lax`;

// An error page has nothing to refresh.
if (document.querySelector("main [data-live]")) {
  document.addEventListener("visibilitychange", poll);
  pollTimer = setTimeout(poll, zone === root.dataset.zone ? EVERY_MS : 0);
} else {
  pulse.hidden = true;
}
