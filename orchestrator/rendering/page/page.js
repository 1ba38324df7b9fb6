"use strict";
const FIRST = 25;
const STEP = 100;
const LIVE_MS = 3000;

// The address is the only state: a control changes the address, and the list is drawn from the address.
function addFilters(list) {
  const form = list.querySelector("form");
  const [count, more] = ["count", "more"].map((id) => document.getElementById(id));
  const choices = [...list.querySelectorAll(".choices button")];
  const fields = [...form.querySelectorAll("select, input")];
  const tones = JSON.parse(list.dataset.tones);
  const rows = [...list.querySelectorAll(":scope > details")].map((element) => {
    const [statuses, causes, category] = JSON.parse(element.dataset.facts);
    return { element, statuses, causes, category, id: element.dataset.id };
  });
  const state = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
  const textOf = (row) => (row.text ??= row.element.textContent.toLowerCase());

  function go(changes, replaces = false) {
    const next = state();
    for (const [name, value] of Object.entries(changes)) value ? next.set(name, value) : next.delete(name);
    history[replaces ? "replaceState" : "pushState"](null, "", `#${next}`);
    draw();
  }

  function draw() {
    const get = (name) => state().get(name) ?? "";
    const [status, category, cause, opened] = ["status", "category", "cause", "question"].map(get);
    for (const field of fields) if (field.value !== get(field.name)) field.value = get(field.name);
    const arm = Math.max(0, form.elements.arm?.selectedIndex ?? 0);
    const words = get("search").toLowerCase().split(/\s+/).filter(Boolean);
    const limit = Number(get("shown")) || FIRST;
    const counts = new Map([["", 0]]);
    let found = 0;
    for (const row of rows) {
      const own = row.statuses[arm];
      const fitsOthers =
        own &&
        (!category || row.category === category) &&
        (!cause || row.causes[arm].includes(cause)) &&
        words.every((word) => textOf(row).includes(word));
      if (fitsOthers) for (const each of ["", own]) counts.set(each, (counts.get(each) ?? 0) + 1);
      const isListed = fitsOthers && (!status || own === status) && ++found <= limit;
      row.element.hidden = !isListed && row.id !== opened;
      row.element.open = row.id === opened;
      Object.assign(row.element.querySelector(".tag"), { textContent: own, className: `tag ${tones[own]}` });
    }
    for (const choice of choices) {
      choice.setAttribute("aria-pressed", choice.value === status);
      choice.lastChild.textContent = counts.get(choice.value) ?? 0;
    }
    count.textContent = `${found} of ${rows.length} questions${found > limit ? `; the first ${limit} are shown` : ""}.`;
    more.hidden = found <= limit;
  }

  function arrive() {
    draw();
    if (state().size) (list.querySelector(":scope > [open]") ?? list).scrollIntoView();
  }

  const filter = (name, value, replaces) => go({ [name]: value, shown: "", question: "" }, replaces);
  for (const choice of choices) choice.addEventListener("click", () => filter("status", choice.value));
  for (const field of fields) {
    const isTyping = () => field.name === "search" && state().has("search");
    field.addEventListener("input", () => filter(field.name, field.value, isTyping()));
  }
  for (const { element, id } of rows) {
    element.querySelector("summary").addEventListener("click", (event) => {
      event.preventDefault();
      const top = element.getBoundingClientRect().top;
      go({ question: element.open ? "" : id });
      scrollBy(0, element.getBoundingClientRect().top - top); // One that closed above it must not move it.
    });
  }
  more.addEventListener("click", () => go({ shown: (Number(state().get("shown")) || FIRST) + STEP }, true));
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("popstate", arrive);
  document.querySelector(".contents")?.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (!link || !state().size) return;
    event.preventDefault(); // Its own address would replace the filters.
    document.querySelector(link.hash).scrollIntoView();
  });
  // Without scripts the whole list shows, and the filters, which would do nothing, do not.
  form.hidden = false;
  arrive();
}

async function stayCurrent() {
  const main = document.querySelector("main");
  try {
    const reply = await fetch(location.href);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
    if (reply.ok && !("live" in fresh.dataset)) return location.reload();
    if (main.innerHTML !== fresh.innerHTML) {
      const focusable = () => [...main.querySelectorAll("a, summary, [tabindex]")];
      const focused = focusable().indexOf(document.activeElement);
      main.replaceChildren(...fresh.childNodes);
      focusable()[focused]?.focus({ preventScroll: true });
    }
    delete main.dataset.stale;
  } catch {
    main.dataset.stale = "This page is out of date, because its server has stopped. For the results, run `memsweep view`.";
  }
  setTimeout(stayCurrent, LIVE_MS);
}

document.querySelectorAll("#questions[data-whole]").forEach(addFilters);
if (document.querySelector("main[data-live]")) setTimeout(stayCurrent, LIVE_MS);
// A browser restores a form as it was left, which after Back is not what the address says.
addEventListener("pageshow", () => setTimeout(() => document.querySelector("#questions form[action]")?.reset()));
document.addEventListener("click", ({ target }) => target.closest(".contents a")?.closest("details").removeAttribute("open"));
document.addEventListener(
  "toggle",
  ({ target }) => {
    const copy = target.querySelector(":scope > [data-same]:empty");
    if (copy) copy.textContent = document.getElementById(copy.dataset.same).textContent;
  },
  true,
);
