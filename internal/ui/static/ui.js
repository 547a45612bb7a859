// Keeps a screen current. The server renders everything; this swaps in what differs.

const $ = (selector) => document.querySelector(selector);
const parse = (html) => new DOMParser().parseFromString(html, "text/html").body.firstElementChild;

// morph makes a node look like another, and keeps what the user has done to it: focus, typing, selection, an open fold.
function morph(node, next) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== next.data) node.data = next.data;
    return;
  }
  const isUsers = (name) => name === "open";
  for (const { name } of [...node.attributes]) if (!next.hasAttribute(name) && !isUsers(name)) node.removeAttribute(name);
  for (const { name, value } of next.attributes) if (node.getAttribute(name) !== value && !isUsers(name)) node.setAttribute(name, value);
  if (node.dataset.load || node.dataset.as) return; // loadParts and wordTimes fill these.

  const wanted = [...next.childNodes];
  const ids = new Set(wanted.map((child) => child.id));
  for (const child of [...node.children]) if (child.id && !ids.has(child.id)) child.remove();
  const byID = new Map([...node.children].map((child) => [child.id, child]));
  let at = node.firstChild;
  for (const child of wanted) {
    const old = child.id ? byID.get(child.id) : at && !at.id && at.nodeName === child.nodeName ? at : null;
    if (old && old === at) at = at.nextSibling;
    else node.insertBefore(old ?? child, at);
    if (old) morph(old, child);
  }
  while (at) {
    const surplus = at;
    at = at.nextSibling;
    surplus.remove();
  }
}

function show(html) {
  const focused = document.activeElement;
  morph($("#screen"), parse(html));
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true }); // It was moved.
  wordTimes();
  loadParts();
}

function pulse(text, tone) {
  $("#pulse").className = `state ${tone}`;
  if ($("#pulse").textContent !== text) $("#pulse").textContent = text;
}

// The command sends something every five seconds. A stopped one, or a stalled tunnel, closes no connection.
const longestSilence = 12000;
let stream, unlock, silence;

// A browser allows one host six connections. So of the hidden tabs only one stays live: a Fleet screen, for the count in its title.
function follow() {
  stream?.close();
  clearTimeout(silence);
  unlock?.();
  if (!$("#screen").hasAttribute("data-live")) return;
  if (!document.hidden) return connect();
  document.title = document.title.replace(/^\(\d+\) |: \w+(?= · graft$)/, ""); // It would go stale.
  if (!location.pathname.endsWith("/")) return;
  navigator.locks.request("hidden", { ifAvailable: true }, (lock) => {
    if (!lock || !document.hidden) return;
    connect();
    return new Promise((resolve) => (unlock = resolve));
  });
}

function connect() {
  stream?.close();
  pulse("Connecting", "wait");
  stream = new EventSource(location.pathname + location.search);
  stream.onmessage = (event) => {
    clearTimeout(silence);
    silence = setTimeout(cutOff, longestSilence);
    $("#cut-off").hidden = true;
    $("#cut-off time").textContent = new Date().toLocaleTimeString();
    const html = JSON.parse(event.data);
    if (html) show(html);
    document.title = $("#screen").dataset.title;
    if ($("#screen").hasAttribute("data-stale")) pulse("Stale", "bad");
    else pulse("Live", "good");
  };
  stream.onerror = cutOff;
}

function cutOff() {
  $("#cut-off time").textContent ||= new Date().toLocaleTimeString();
  $("#cut-off").hidden = false;
  document.title = "Disconnected · graft";
  pulse("Disconnected", "bad");
}

const loaded = new WeakMap();
// Two at a time, so that clusters which do not answer cannot take all of the browser's connections.
let loading = 0;

function loadParts() {
  for (const part of document.querySelectorAll("[data-load]")) {
    if (loading < 2 && loaded.get(part) !== part.dataset.load && !part.closest("details:not([open])")) load(part);
  }
}

async function load(part) {
  const url = part.dataset.load;
  loaded.set(part, url);
  loading++;
  let content;
  try {
    content = parse(await (await fetch(url)).text());
  } catch {
    // The banner says why.
  }
  loading--;
  if (part.dataset.load === url) {
    const again = Object.assign(document.createElement("button"), { type: "button", className: "again", textContent: "Look again" });
    const hadFocus = part.contains(document.activeElement);
    again.onclick = () => {
      again.textContent = "Looking…";
      loaded.delete(part);
      loadParts();
    };
    part.replaceChildren(content ?? "The objects could not be read. ", again);
    if (hadFocus) again.focus();
    wordTimes();
  }
  loadParts();
}

function age(date) {
  const seconds = (Date.now() - date) / 1000;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => Math.abs(seconds) >= 2 * size) ?? [1, "s"];
  const span = `${Math.floor(Math.abs(seconds) / size)} ${unit}`;
  return seconds > -1 ? `${span} ago` : `in ${span}`;
}

const dates = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

function wordTimes() {
  for (const time of document.querySelectorAll("time[data-as]")) {
    const date = new Date(time.dateTime);
    const text = time.dataset.as === "age" ? age(date) : dates.format(date);
    if (time.textContent !== text) time.textContent = text;
    time.title = time.dateTime;
  }
}

function filter(event) {
  const form = event.target.closest("#filter");
  if (!form) return;
  if (event.type === "submit") event.preventDefault();
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
  history.replaceState(null, "", `${location.pathname}?${query}`);
  follow();
}

async function copy({ target }) {
  if (!target.matches("[data-copy]")) return;
  getSelection().selectAllChildren(target.previousElementSibling); // It stays selected where the clipboard is refused.
  await navigator.clipboard.writeText(target.previousElementSibling.textContent);
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 1500);
}

function shortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  if (event.key === "/" && $("#filter input")) {
    event.preventDefault();
    $("#filter input").focus();
  }
}

// An action's outcome is told once, and not again after a reload.
const here = new URL(location);
if (here.searchParams.has("done")) {
  here.searchParams.delete("done");
  history.replaceState(null, "", here);
}

document.addEventListener("input", filter);
document.addEventListener("submit", filter);
document.addEventListener("click", copy);
document.addEventListener("keydown", shortcut);
document.addEventListener("toggle", loadParts, true);
document.addEventListener("visibilitychange", follow);
addEventListener("beforeunload", () => stream && (stream.onerror = null)); // Leaving is no disconnection.
setInterval(wordTimes, 1000);
wordTimes();
loadParts();
follow();
