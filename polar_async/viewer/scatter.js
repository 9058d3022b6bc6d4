// Privacy against Utility. Each point has its number in the list beside it, so that any name stays legible.

function drawn(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function scatter({ points, sweeps }) {
  const [x, y] = [(utility) => 44 + 3.2 * utility, (privacy) => 336 - 3.2 * privacy];
  const line = (x1, y1, x2, y2, more) => drawn("line", { x1: x(x1), y1: y(y1), x2: x(x2), y2: y(y2), ...more });
  const colour = (point) => `hsl(${(210 + 137.5 * point.colour) % 360} 65% var(--point))`;
  const grid = [0, 25, 50, 75, 100].flatMap((tick) => [
    line(tick, 0, tick, 100, { class: "grid" }),
    line(0, tick, 100, tick, { class: "grid" }),
    drawn("text", { x: x(tick), y: 356, "text-anchor": "middle" }, tick),
    drawn("text", { x: 32, y: y(tick) + 4, "text-anchor": "end" }, tick),
  ]);
  const joins = sweeps.map((places) => {
    const path = places.map((place) => `${x(points[place].utility[0])},${y(points[place].privacy[0])}`).join(" ");
    return drawn("polyline", { points: path, style: `fill: none; stroke: ${colour(points[places[0]])}` });
  });
  const marks = points.map((point, place) => {
    const [[privacy, below, above], [utility, left, right]] = [point.privacy, point.utility];
    const fill = point.is_like ? colour(point) : "var(--page)";
    const ink = point.is_like ? "var(--page)" : "var(--ink)";
    return drawn(
      "g",
      { style: `stroke: ${colour(point)}` },
      drawn("title", {}, point.label),
      line(left, privacy, right, privacy),
      line(utility, below, utility, above),
      drawn("circle", { cx: x(utility), cy: y(privacy), r: 8, style: `fill: ${fill}` }),
      drawn("text", { x: x(utility), y: y(privacy) + 3.5, class: "number", style: `fill: ${ink}` }, place + 1),
    );
  });
  const titles = [
    drawn("text", { x: x(50), y: 374, "text-anchor": "middle" }, "Utility"),
    drawn("text", { transform: `translate(10 ${y(37)}) rotate(-90)`, "text-anchor": "middle" }, "Privacy"),
  ];
  const about = { viewBox: "0 0 380 380", role: "img", "aria-label": "Privacy against Utility, one point for each model" };
  const key = make("ol", {}, ...points.map((point) => make("li", {}, make("bdi", {}, point.label))));
  return [drawn("svg", about, ...grid, ...titles, ...joins, ...marks.reverse()), key];
}
