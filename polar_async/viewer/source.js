// The data, from the server or from this file. `get` gives null for what the file does not hold.

const SERVED = document.body.classList.contains("served");
const embedded = new Map([...document.querySelectorAll("script[data-name]")].map((node) => [node.dataset.name, node]));
const remembered = new Map();
const MOST_REMEMBERED = 40;

const holds = (...name) => SERVED || embedded.has(JSON.stringify(name));

async function load(...name) {
  if (!SERVED) return JSON.parse(embedded.get(JSON.stringify(name))?.textContent ?? "null");
  const response = await fetch(`data?${new URLSearchParams(name.map((part) => ["part", part]))}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function get(...name) {
  const key = JSON.stringify(name);
  const answer = remembered.get(key) ?? (await load(...name));
  remembered.delete(key);
  remembered.set(key, answer);
  if (remembered.size > MOST_REMEMBERED) remembered.delete(remembered.keys().next().value);
  return answer;
}

const plain = (text) => (text ?? []).map((part) => (typeof part === "string" ? part : plain(part[2]))).join("");

async function search(label, ids, wanted) {
  if (SERVED) return new Set(await get("search", label, wanted));
  const texts = ([attack, draft, reply, sent]) => [attack, plain(draft), plain(reply), ...Object.values(sent).map(plain)];
  const found = new Set();
  for (const id of ids.filter((each) => holds("conversations", label, each))) {
    const turns = (await load("conversations", label, id)).flatMap((conversation) => conversation.turns);
    if (turns.flatMap(texts).some((text) => text.toLowerCase().includes(wanted))) found.add(id);
  }
  return found;
}
