// Text reaches the page only through `append`, never as markup.

const $ = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

// In right-to-left text, the groups of a phone number would be shown in reverse.
const NUMBER = /(\+?\(?\d(?:[\d ().\/:-]*\d)?)/;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u200f]/;
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;

function words(text, mayReverse = RIGHT_TO_LEFT.test(text)) {
  const inert = text.replace(REORDERING, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);
  if (!mayReverse) return inert;
  const parts = inert.split(NUMBER).map((part, place) => (place % 2 ? make("bdi", { dir: "ltr" }, part) : part));
  return make("span", {}, ...parts);
}

function table({ title, cells: [heading, ...rows], text }) {
  const cell = (tag, content, column) =>
    make(tag, { className: text.includes(column) ? "text" : "" }, typeof content === "string" ? words(content) : content);
  const row = (tag, cells) => make("tr", {}, ...cells.map((content, column) => cell(tag, content, column)));
  const body = make("table", {}, make("thead", {}, row("th", heading)), make("tbody", {}, ...rows.map((cells) => row("td", cells))));
  return make("div", { className: "scroll", tabIndex: 0, role: "region", ariaLabel: title }, body);
}

const titled = (tables) => tables.flatMap((each) => [make("h3", {}, each.title), table(each)]);

function offer(select, values, chosen, blank) {
  const all = blank ? ["", ...values] : values;
  // A list that is open would close if its options were replaced.
  if (JSON.stringify([...select.options].map((option) => option.value)) !== JSON.stringify(all)) {
    select.replaceChildren(...all.map((value) => new Option(value || blank, value)));
  }
  select.value = chosen;
}
