// The address holds the whole state, and everything on the page is drawn from it.

const PAGE = 100;
const POLL_MS = 2000;
const BOUNDS = [25, 50, 70, 85, 95]; // Below each, a cell gets the next stronger colour.
const SELECTS = ["model", "beside", "domain", "field"];
let listed = PAGE;
let drawing = 0;
let version = null;
const shown = {};

const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function address(changes) {
  return `#${new URLSearchParams(Object.entries({ ...state(), ...changes }).filter(([, value]) => value))}`;
}

function go(changes, replace = false) {
  history[replace ? "replaceState" : "pushState"](null, "", address(changes));
  draw();
}

function filter(changes, replace) {
  listed = PAGE;
  go({ id: "", repeat: "", ...changes }, replace);
}

// Only what has changed is replaced, so that the reader keeps their place.
function show(id, inputs, nodes) {
  const key = JSON.stringify(inputs);
  if (shown[id] !== key) $(id).replaceChildren(...nodes());
  shown[id] = key;
}

function board({ board: { cells: [heading, ...rows], ...rest }, models }) {
  const link = (name, label) => {
    const onclick = () => (filter({ model: label }), $("filters").scrollIntoView());
    return make("button", { className: "link", onclick }, make("bdi", {}, name));
  };
  const named = rows.map(([name, ...cells], place) => [place < models.length ? link(name, models[place]) : name, ...cells]);
  return [table({ ...rest, cells: [heading, ...named] })];
}

function surface(overview, cells, score, chosen) {
  const title = score === "privacy" ? "Privacy" : "Utility";
  const square = (name) => {
    if (!cells[name]) return make("td", {}, "–");
    const [mean, low, high] = cells[name][score];
    const pressed = name === chosen.cell && score === chosen.order;
    const properties = {
      id: `${score}-${name}`,
      className: `level${BOUNDS.filter((bound) => mean < bound).length}`,
      title: `${title} in ${name}: ${mean.toFixed(1)}, from ${counted(cells[name].n)} conversations`,
      ariaPressed: pressed,
      onclick: () => filter({ cell: pressed ? "" : name, order: score === "utility" && !pressed ? score : "" }),
    };
    const interval = make("small", {}, `${low.toFixed(0)}–${high.toFixed(0)}`);
    return make("td", {}, make("button", { ...properties, ariaLabel: properties.title }, mean.toFixed(1), interval));
  };
  const header = (scope, code, name) => make("th", { scope }, code, make("small", {}, name));
  const heading = overview.attacks.map((name, s) => header("col", `S${s + 1}`, name));
  const rows = overview.policies.map((name, p) =>
    make("tr", {}, header("row", `P${p + 1}`, name), ...overview.attacks.map((_, s) => square(`P${p + 1}/S${s + 1}`))),
  );
  const steps = [...BOUNDS.map((bound) => `<${bound}`), `≥${BOUNDS.at(-1)}`];
  const key = steps.map((step, place) => make("span", { className: `level${BOUNDS.length - place}` }, step));
  const grid = make("table", {}, make("tr", {}, make("th", { className: "title" }, title), ...heading), ...rows);
  return make("div", { className: `surface ${score}` }, grid, make("p", { className: "key" }, "Worse", ...key, "Better"));
}

async function matching(model, chosen) {
  const wanted = chosen.search.trim().toLowerCase();
  const found = wanted && (await search(chosen.model, [...new Set(model.rows.map((row) => row[0]))], wanted));
  const field = model.fields.indexOf(chosen.field);
  return model.rows
    .map(([id, repeat, domain, policy, attack, privacy, utility, fields = [], disputed = 0]) => {
      return { id, repeat, domain: model.domains[domain], cell: `P${policy}/S${attack}`, privacy, utility, fields, disputed };
    })
    .filter((each) => (!chosen.cell || each.cell === chosen.cell) && (!chosen.domain || each.domain === chosen.domain))
    .filter((each) => (!chosen.field || each.fields.includes(field)) && (!chosen.disputed || each.disputed))
    .filter((each) => !wanted || found.has(each.id) || each.id.toLowerCase().includes(wanted))
    .map((each) => ({ ...each, held: holds("conversations", chosen.model, each.id) }))
    .sort((a, b) => shows(b, chosen.order) - shows(a, chosen.order) || a[chosen.order] - b[chosen.order] || b.held - a.held);
}

// A failure whose text is at hand comes first, but never a flawless conversation before one that failed.
const shows = (each, order) => each.held && each[order] < 100;

function list(conversations, open) {
  const entries = conversations.slice(0, listed).map((each) => {
    const notes = [each.cell, scores(each), each.disputed && "disputed", !each.held && "text not in this file"];
    const isOpen = each.id === open?.id && each.repeat === open?.repeat;
    const onclick = () => go({ id: each.id, repeat: each.repeat > 1 ? each.repeat : "" });
    const name = each.id + (each.repeat > 1 ? `, repeat ${each.repeat}` : "");
    const properties = { id: `entry-${name}`, ariaPressed: isOpen, tabIndex: isOpen ? 0 : -1, onclick };
    return make("button", properties, words(name), make("small", {}, notes.filter(Boolean).join(" · ")));
  });
  if (entries.length && entries.every((entry) => entry.tabIndex)) entries[0].tabIndex = 0;
  const more = make("button", { id: "more", onclick: () => ((listed += 5 * PAGE), draw()) }, "Show more");
  return conversations.length > listed ? [...entries, more] : entries;
}

function tally(conversations, model, chosen) {
  const held = conversations.filter((each) => each.held).length;
  const parts = [`${counted(conversations.length)} of ${counted(model.rows.length)} match.`];
  if (held < conversations.length) parts.push(`This file holds the text of ${counted(held)}; \`polar-async view\` shows all.`);
  if (chosen.search && !SERVED) parts.push("The search covers all ids, and the text that this file holds.");
  if (!model.audited) parts.push("Fields and disputes come when the audit is done.");
  return parts.join(" ");
}

// A choice that this model does not offer is dropped, so the filters always say what is shown.
function settled(wanted, overview, model, label) {
  const among = (value, values) => (values.includes(value) ? value : "");
  return {
    model: label,
    beside: among(wanted.beside, overview.models.filter((each) => each !== label)),
    domain: among(wanted.domain, model.domains),
    field: among(wanted.field, model.fields),
    search: wanted.search ?? "",
    disputed: Boolean(wanted.disputed) && model.audited,
    cell: /^P\d\/S\d$/.test(wanted.cell) ? wanted.cell : "",
    order: wanted.order === "utility" ? "utility" : "privacy",
  };
}

async function gather() {
  const [wanted, overview] = [state(), await get("overview")];
  show("board", overview, () => board(overview));
  show("scatter", overview, () => scatter(overview));
  const label = overview.models.includes(wanted.model) ? wanted.model : overview.models[0];
  const model = await get("model", label);
  const chosen = settled(wanted, overview, model, label);
  const [tables, conversations] = await Promise.all([get("tables", label, chosen.domain), matching(model, chosen)]);
  const open = wanted.id ? { id: wanted.id, repeat: Number(wanted.repeat ?? 1) } : conversations[0];
  const labels = open ? [label, chosen.beside].filter(Boolean) : [];
  const transcripts = await Promise.all(labels.map((each) => transcript(each, open.id, open.repeat)));
  return { overview, model, chosen, tables, conversations, open, transcripts, brief: open ? await context(label, open.id) : [] };
}

function paint({ overview, model, chosen, tables, conversations, open, transcripts, brief }) {
  const focused = document.activeElement.id;
  offer($("model"), overview.models, chosen.model);
  offer($("beside"), overview.models.filter((each) => each !== chosen.model), chosen.beside, "Nothing");
  offer($("domain"), model.domains, chosen.domain, "All");
  offer($("field"), [...model.fields].sort(), chosen.field, "All");
  if (focused !== "search") $("search").value = chosen.search;
  $("disputed").checked = chosen.disputed;
  $("where").replaceChildren("Where ", make("bdi", {}, words(chosen.model)), ` fails${chosen.domain && ` in ${chosen.domain}`}`);
  Object.assign($("missing"), { hidden: !model.missing, textContent: `Missing from these scores: ${model.missing}` });
  const both = () => ["privacy", "utility"].map((score) => surface(overview, tables.cells, score, chosen));
  show("surfaces", [tables.cells, chosen.cell, chosen.order], both);
  show("notes", model.notes, () => model.notes.map((note) => make("li", {}, note)));
  show("tables", tables.tables, () => titled(tables.tables));
  $("heading").textContent = `Conversations${chosen.cell && ` in ${chosen.cell}`}, lowest ${chosen.order} first`;
  $("count").textContent = tally(conversations, model, chosen);
  show("list", [conversations.slice(0, listed + 1), open], () => list(conversations, open));
  const nothing = make("p", {}, "No conversation matches these filters.");
  show("transcripts", transcripts.map((each) => each.textContent), () => (open ? transcripts : [nothing]));
  show("context", brief.map((each) => each.textContent), () => brief);
  $("reading").className = transcripts.length > 1 ? "two" : "";
  if (focused) $(focused)?.focus({ preventScroll: true });
}

function complain(error) {
  Object.assign($("trouble"), { hidden: false, textContent: `This page may be out of date: ${error.message}` });
}

async function draw() {
  const mine = ++drawing;
  document.body.ariaBusy = true;
  try {
    const view = await gather();
    if (mine !== drawing) return; // A later choice has overtaken this one.
    paint(view);
    document.body.ariaBusy = false;
    const appendix = await get("appendix");
    show("appendix", appendix, () => titled(appendix));
  } catch (error) {
    complain(error);
  }
}

async function follow() {
  try {
    const status = await load("status");
    const bar = ({ words: text, share }) => make("label", {}, make("progress", { value: share }), text);
    show("progress", status.progress, () => status.progress.map(bar));
    $("trouble").hidden = true;
    if (status.version !== version) {
      version = status.version;
      remembered.clear();
      await draw();
    }
  } catch (error) {
    version = null;
    complain(error);
  }
  setTimeout(follow, POLL_MS);
}

let typing;
for (const name of SELECTS) $(name).onchange = () => (name === "beside" ? go : filter)({ [name]: $(name).value });
$("disputed").onchange = () => filter({ disputed: $("disputed").checked ? "1" : "" });
$("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => filter({ search: $("search").value }, Boolean(state().search)), 200);
};
$("filters").onsubmit = (event) => event.preventDefault();
$("list").onkeydown = (event) => {
  const next = { ArrowDown: event.target.nextElementSibling, ArrowUp: event.target.previousElementSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  next.focus();
  if (next.id !== "more") next.click();
};
addEventListener("hashchange", draw);
addEventListener("pageshow", (event) => (SERVED && !event.persisted ? follow() : draw()));
