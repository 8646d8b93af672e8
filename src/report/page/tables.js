// The table of layers, and the table that sets two profiles side by side.

// A column has a heading and a `value` to sort by. `show` turns that into a cell of the class `style`.
const numeric = (heading, value, show = String) => ({ heading, value, show, style: "number" });
const textual = (heading, value, style = "") => ({ heading, value, show: String, style });

function barColumn(value, full) {
  const fill = (length) => html("i", { style: `width: ${(100 * length) / full}%` });
  const show = (length) => html("div", { class: "bar" }, fill(length));
  return { heading: "", value, show, style: "" };
}

// Returns a row for each item, and puts them in a table that sorts by the heading that is clicked.
function drawTable(container, columns, items) {
  const rows = items.map((item) => {
    const cells = columns.map(({ value, show, style }) =>
      html("td", { class: style }, show(value(item), item)));
    return html("tr", item.index === undefined ? {} : { "data-layer": item.index }, cells);
  });
  const body = html("tbody", {}, rows);
  const headings = columns.map(({ heading, style }) =>
    html("th", { class: style }, html("button", {}, heading)));

  const sortBy = (column, heading) => {
    const values = items.map(column.value);
    const isText = typeof values[0] === "string";
    const was = heading.getAttribute("aria-sort");
    const ascending = was ? was === "descending" : isText || column.heading === "#";
    const compare = isText ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    const order = [...values.keys()].sort((a, b) => (ascending ? 1 : -1) * compare(values[a], values[b]));
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    body.replaceChildren();
    order.forEach((position) => body.append(rows[position]));
  };
  headings.forEach((heading, at) => heading.addEventListener("click", () => sortBy(columns[at], heading)));
  container.replaceChildren(html("table", {}, html("thead", {}, html("tr", {}, headings)), body));
  return rows;
}

const formatRoofline = (share, layer) => `${(100 * share).toFixed(0)}% of ${layer.bound}`;

function drawLayers({ layers }) {
  const columns = [
    numeric("#", (layer) => layer.index),
    textual("From", (layer) => layer.name, "name"),
    numeric("Time", (layer) => layer.time_ms, formatTime),
    numeric("Share", (layer) => layer.share, formatShare),
    textual("Type", (layer) => layer.type),
    textual("Tactic", (layer) => layer.tactic),
    textual("Precision", (layer) => layer.precision),
    textual("Output", (layer) => formatShapes(layer.outputs)),
    numeric("Weights", (layer) => layer.weight_bytes, formatBytes),
    numeric("GFLOP/s", (layer) => layer.gflops_per_second, threeFigures),
    numeric("GB/s", (layer) => layer.gb_per_second, threeFigures),
    numeric("Roofline", (layer) => layer.of_roofline, formatRoofline),
  ];
  const rows = drawTable(byId("layers"), columns, layers);
  const texts = layers.map((layer) =>
    [layer.name, layer.type, layer.tactic, layer.inputs, layer.outputs].join(" ").toLowerCase());

  const search = () => {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    rows.forEach((row, at) => (row.hidden = !words.every((word) => texts[at].includes(word))));
    const shown = layers.filter((layer) => !rows[layer.index].hidden);
    const time = shown.reduce((sum, layer) => sum + layer.time_ms, 0);
    byId("matches").textContent = `${shown.length} of ${layers.length} layers, ${formatTime(time)}`;
  };
  byId("search").addEventListener("input", search);
  search();
}

// Pairs layers of one name and type, in order. A layer that was fused differently has no partner.
function pairLayers(layers, oldLayers) {
  const keyOf = (layer) => `${layer.type} ${layer.name}`;
  const waiting = new Map(oldLayers.map((layer) => [keyOf(layer), []]));
  oldLayers.forEach((layer) => waiting.get(keyOf(layer)).push(layer));
  const pairs = layers.map((now) => ({ index: now.index, now, old: waiting.get(keyOf(now))?.shift() }));
  return pairs.concat([...waiting.values()].flat().map((old) => ({ old })));
}

function drawComparison(profile, baseline) {
  const pairs = pairLayers(profile.layers, baseline.layers ?? []);
  const before = (pair) => pair.old?.time_ms ?? 0;
  const after = (pair) => pair.now?.time_ms ?? 0;
  const slowest = largest(pairs.flatMap((pair) => [before(pair), after(pair)]));
  const showChange = (change, pair) => {
    const unpaired = pair.now ? "new" : "gone";
    const text = pair.old && pair.now ? formatChange(change / (before(pair) || 1)) : unpaired;
    return html("span", { class: change > 0 ? "slower" : "faster" }, text);
  };
  const columns = [
    textual("From", (pair) => (pair.now ?? pair.old).name, "name"),
    textual("Baseline's tactic", (pair) => pair.old?.tactic ?? ""),
    numeric("Baseline", before, (time, pair) => (pair.old ? formatTime(time) : "")),
    barColumn(before, slowest),
    textual("Tactic", (pair) => pair.now?.tactic ?? ""),
    numeric("Now", after, (time, pair) => (pair.now ? formatTime(time) : "")),
    barColumn(after, slowest),
    numeric("Change", (pair) => after(pair) - before(pair), showChange),
  ];
  const [old, now] = [baseline.latency_ms.median, profile.latency_ms.median];
  drawTable(byId("comparison-table"), columns, pairs);
  byId("baseline-name").textContent =
    `${baseline.model} with ${formatThreads(baseline)} took ${formatTime(old)}; this takes ${formatTime(now)}.`;
  byId("comparison").hidden = false;
}
