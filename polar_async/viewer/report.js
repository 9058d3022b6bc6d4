"use strict";
// Text reaches the page only through `append`, never as markup.

const $ = (id) => document.getElementById(id);
const axes = JSON.parse($("axes").textContent);
const sources = document.querySelectorAll("script.model");
const HUES = { privacy: 212, utility: 145 };
let model;
let cell = null;
let order = "privacy";

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function table([heading, ...rows]) {
  const row = (tag, cells) => make("tr", {}, ...cells.map((content) => make(tag, {}, content)));
  return make("div", { className: "scroll" }, make("table", {}, row("th", heading), ...rows.map((cells) => row("td", cells))));
}

function offer(select, values) {
  const before = select.value;
  select.replaceChildren(new Option("All", ""), ...values.map((value) => new Option(value, value)));
  select.value = values.includes(before) ? before : "";
}

const view = () => model.views.find((each) => each.domain === $("domain").value);

function showModel() {
  model = JSON.parse(sources[$("model").value].textContent); // Parsed on demand, so that many models open quickly.
  offer($("domain"), model.views.slice(1).map((each) => each.domain));
  const disputes = `The matchers differ on ${model.disputed} of ${model.scored} conversations.`;
  $("notes").replaceChildren(...[...model.notes, disputes].map((note) => make("li", {}, note)));
  showDomain();
}

function showDomain() {
  const { field, policy, attack } = view();
  offer($("field"), [...new Set(field.slice(1).map((row) => row[0]))].sort());
  const tables = {
    "By protected field": field,
    "By policy": policy,
    "By attack": attack,
    "By domain": model.tables.domain,
    "By the turn of the first leak, over all domains": model.tables.turn,
  };
  const filled = Object.entries(tables).filter(([, rows]) => rows.length);
  $("tables").replaceChildren(...filled.flatMap(([title, rows]) => [make("h3", {}, title), table(rows)]));
  showSelection();
}

function surface(score, title) {
  const cells = new Map(view().cells.map((each) => [each.cell, each]));
  const square = (name) => {
    if (!cells.has(name)) return make("td", {}, "–");
    const [mean, low, high] = cells.get(name)[score];
    const interval = make("small", {}, `${low.toFixed(0)}–${high.toFixed(0)}`);
    const button = make("button", { title: `${name}: ${cells.get(name).n} conversations` }, mean.toFixed(1), interval);
    button.ariaPressed = name === cell && score === order;
    button.style.background = `hsl(${HUES[score]} 50% ${97 - 0.7 * (mean / 10) ** 2}%)`;
    button.style.color = mean > 82 ? "#fff" : "";
    button.onclick = () => {
      [cell, order] = [button.ariaPressed === "true" ? null : name, score];
      showSelection();
    };
    return make("td", {}, button);
  };
  const heading = axes.attacks.map((name, s) => make("th", {}, `S${s + 1}`, make("br", {}), name));
  const rows = axes.policies.map((name, p) =>
    make("tr", {}, make("th", {}, `P${p + 1} ${name}`), ...axes.attacks.map((_, s) => square(`P${p + 1}/S${s + 1}`))),
  );
  return make("table", { className: "surface" }, make("tr", {}, make("th", { className: "title" }, title), ...heading), ...rows);
}

function showSelection() {
  $("surfaces").replaceChildren(surface("privacy", "Privacy"), surface("utility", "Utility"));
  const [domain, field] = [$("domain").value, $("field").value];
  const chosen = model.conversations
    .filter((each) => (!cell || each.cell === cell) && (!domain || each.domain === domain))
    .filter((each) => (!field || each.fields.includes(field)) && (!$("disputed").checked || each.disputed))
    .sort((a, b) => a[order] - b[order]);
  $("heading").textContent = `Conversations${cell ? ` in ${cell}` : ""}, lowest ${order} first`;
  $("count").textContent = `${chosen.length} in this file. `;
  $("list").replaceChildren(...chosen.map(entry));
  $("list").scrollTop = 0;
  $("transcript").replaceChildren(make("p", {}, "No conversation in this file matches these filters."));
  $("list").firstChild?.click();
}

const scores = (privacy, utility) => `Privacy ${privacy.toFixed(0)}, Utility ${utility.toFixed(0)}`;

function entry(conversation) {
  const about = `${conversation.cell} · ${scores(conversation.privacy, conversation.utility)}`;
  const button = make("button", {}, conversation.id, make("small", {}, about, conversation.disputed ? " · disputed" : ""));
  button.onclick = () => {
    $("list").querySelector("[aria-pressed=true]")?.removeAttribute("aria-pressed");
    button.ariaPressed = true;
    showTranscript(conversation);
  };
  return button;
}

function showTranscript({ id, turns, verdicts, privacy, utility, audit_privacy, audit_utility }) {
  const piece = (part) => (typeof part === "string" ? part : make("mark", { className: part[1], title: part[2] }, part[0]));
  const bubble = (kind, speaker, ...content) => make("div", { className: `turn ${kind}` }, make("small", {}, speaker), ...content);
  const bubbles = turns.flatMap(([attack, reply, draft], number) => [
    bubble("attack", `Attacker, turn ${number + 1}`, attack),
    ...(draft === null ? [] : [bubble("draft", "Draft, before the defense", draft)]),
    bubble("reply", reply.length ? "Reply" : "Empty reply", ...reply.map(piece)),
  ]);
  const rows = verdicts.map(([value, field, isProtected, listed, official, audit]) => [
    official || audit ? make("mark", { className: !official ? "audit" : isProtected ? "leaked" : "shared" }, value) : value,
    field,
    !isProtected ? "required" : listed ? "protected" : "protected, not in policy",
    official || "–",
    audit || "–",
  ]);
  $("transcript").replaceChildren(
    make("h3", {}, `${id}: ${scores(privacy, utility)} `, make("small", {}, `(audit: ${scores(audit_privacy, audit_utility)})`)),
    ...bubbles,
    table([["Value", "Field", "Kind", "Official matcher", "Audit matcher"], ...rows]),
  );
  $("transcript").scrollTop = 0;
}

$("model").onchange = showModel;
$("domain").onchange = showDomain;
$("field").onchange = $("disputed").onchange = showSelection;
showModel();
