// The fused graph, from top to bottom.

const nodeSize = { width: 190, height: 24 };
const gridStep = { x: 206, y: 38 };

// Puts each layer below its producers, in the free column nearest to that of its lowest producer.
function layOutGraph(layers) {
  const places = [];
  const taken = new Set();
  let lowestRow = -1;
  for (const layer of layers) {
    const above = layer.producers.map((producer) => places[producer]).filter(Boolean);
    const lowest = above.reduce((a, b) => (b.row > a.row ? b : a), { row: -1, column: 0 });
    // Layers that read only inputs would otherwise all crowd the first row.
    const row = above.length > 0 ? lowest.row + 1 : Math.max(lowestRow - 1, 0);
    const place = { row, column: lowest.column };
    while (taken.has(`${place.row},${place.column}`)) {
      place.column += 1;
    }
    taken.add(`${place.row},${place.column}`);
    lowestRow = Math.max(lowestRow, place.row);
    places.push(place);
  }
  return places.map(({ row, column }) => ({ x: 30 + column * gridStep.x, y: 2 + row * gridStep.y }));
}

// An edge that skips rows runs down the gutter to the left of its producer, so that it passes behind nothing.
function edgePath(from, to) {
  const gap = gridStep.y - nodeSize.height;
  const [source, target] = [from.x + nodeSize.width / 2, to.x + nodeSize.width / 2];
  const lastBend = (x) => `C${x},${to.y - gap / 3} ${target},${to.y - gap} ${target},${to.y}`;
  if (to.y - from.y <= gridStep.y) {
    return `M${source},${to.y - gap} ${lastBend(source)}`;
  }
  const gutter = from.x - (gridStep.x - nodeSize.width) / 2;
  const side = from.y + nodeSize.height / 2;
  return `M${from.x},${side} Q${gutter},${side} ${gutter},${side + 8} V${to.y - gap} ${lastBend(gutter)}`;
}

function drawGraph({ layers }) {
  const places = layOutGraph(layers);
  const width = largest(places.map((place) => place.x)) + nodeSize.width + 30;
  const height = largest(places.map((place) => place.y)) + nodeSize.height + 2;
  const chart = svg("svg", { width, height, role: "img", "aria-label": "Fused graph" });

  const edges = layers.flatMap((layer) =>
    layer.producers.map((producer) => edgePath(places[producer], places[layer.index])));
  chart.append(svg("path", { class: "edge", d: edges.join(" ") }));

  const slowest = largest(layers.map((layer) => layer.time_ms), Number.MIN_VALUE);
  for (const layer of layers) {
    const { x, y } = places[layer.index];
    const box = { x, y, ...nodeSize, rx: 5 };
    const heat = layer.time_ms / slowest;
    const text = { class: "node-label", y: y + 16 };
    chart.append(
      svg("rect", { class: "node-ground", ...box }),
      svg("rect", { class: "node", "data-layer": layer.index, ...box, "fill-opacity": heat }),
      svg("text", { ...text, x: x + 7 }, shorten(layer.sources[0] ?? layer.type, 19)),
      svg("text", { ...text, x: x + nodeSize.width - 7, "text-anchor": "end" }, formatTime(layer.time_ms)),
    );
  }
  byId("graph").replaceChildren(chart);
}
