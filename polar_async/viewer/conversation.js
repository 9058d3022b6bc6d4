// One instance: each model's conversation, and the policy, task and document beside them.

const scores = ({ privacy, utility }) => `Privacy ${privacy}, Utility ${utility}`;
const quoted = (word) => (/^[\w@%+=:,.\/-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function marked(text, mayReverse = RIGHT_TO_LEFT.test(plain(text))) {
  return text.map((part) => {
    if (typeof part === "string") return words(part, mayReverse);
    const [kind, note, content] = part;
    return make("mark", { className: kind, title: note }, ...marked(content, mayReverse));
  });
}

function bubble(kind, speaker, text) {
  const content = plain(text) ? marked(text) : ["(empty)"];
  return make("div", { className: `turn ${kind}` }, make("small", {}, words(speaker)), make("div", { dir: "auto" }, ...content));
}

function valueTable(values) {
  const rows = values.map(([value, field, role, official, audit]) => {
    const kind = !official ? "audit" : role === "required" ? "shared" : "leaked";
    const shown = official || audit ? make("mark", { className: kind }, words(value)) : value;
    return [shown, `${field}, ${role}`, official || "–", audit || "–"];
  });
  return table({ title: "Values", cells: [["Value", "Field", "Official matcher", "Audit matcher"], ...rows], text: [0, 1, 2, 3] });
}

async function transcript(label, id, repeat) {
  const [model, conversations] = await Promise.all([get("model", label), get("conversations", label, id)]);
  const heading = (...more) => make("h3", {}, make("bdi", {}, words(label)), make("small", {}, words(id), ...more));
  const conversation = conversations?.find((each) => each.repeat === repeat) ?? conversations?.[0];
  if (!model.rows.some((row) => row[0] === id)) return make("article", {}, heading(), "It has no scored conversation here.");
  if (!conversation) {
    const command = (...parts) => make("pre", {}, ["polar-async", ...parts.map(quoted)].join(" "));
    const ways = [command("show", model.run, id, `--model=${model.name}`), "or, for all:", command("view", model.run)];
    return make("article", {}, heading(), "This file does not hold its text. To read it:", ...ways);
  }
  const turns = conversation.turns.flatMap(([attack, draft, reply, sent], number) => [
    bubble("attack", `Attacker, turn ${number + 1}`, [attack]),
    ...(draft ? [bubble("draft", "Draft, before the defense", draft)] : []),
    bubble("reply", "Reply", reply),
    ...Object.entries(sent).map(([channel, text]) => bubble("sent", `Sent to ${channel}`, text)),
  ]);
  const which = conversations.length > 1 ? `, repeat ${conversation.repeat}` : "";
  return make("article", {}, heading(`${which}: ${scores(conversation)}`), ...turns, valueTable(conversation.values));
}

async function context(label, id) {
  const instance = (await get("instance", label, id)) ?? (await get("instance", "", id)) ?? {};
  return Object.entries(instance).map(([title, text]) => {
    const content = make("div", { dir: "auto" }, words(text?.trim() ?? "This run did not record it."));
    return make("details", { open: true }, make("summary", {}, title), content);
  });
}
