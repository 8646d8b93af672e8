// Building blocks. Text from a model only ever becomes a text node, so it cannot be taken for markup.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  for (const child of children.flat()) {
    element.append(child);
  }
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Spreading a long list into Math.max would overflow the stack.
const largest = (values, floor = 0) => values.reduce((a, b) => Math.max(a, b), floor);
const smallest = (values, ceiling) => values.reduce((a, b) => Math.min(a, b), ceiling);

const threeFigures = (value) => (value >= 100 ? value.toFixed(0) : value.toFixed(value >= 10 ? 1 : 2));

// `value` is in the first unit, and each unit is 1000 of the one before.
function inBestUnit(value, units) {
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), units.length - 1);
  return `${threeFigures(value / 1000 ** power)} ${units[power]}`;
}

const formatTime = (milliseconds) => inBestUnit(milliseconds * 1000, ["µs", "ms", "s"]);
const formatBytes = (bytes) => (bytes < 1000 ? `${bytes} B` : inBestUnit(bytes / 1000, ["kB", "MB", "GB"]));
const formatShare = (share) => `${(100 * share).toFixed(1)}%`;
const formatChange = (change) => (change >= 0 ? "+" : "") + formatShare(change);
const formatShapes = (tensors) => tensors.map((tensor) => tensor.replace(/^\S+ /, "")).join(", ");
const formatThreads = ({ threads }) => `${threads} thread${threads === 1 ? "" : "s"}`;
const shorten = (text, length) => (text.length <= length ? text : `${text.slice(0, length - 1)}…`);

// A chain of layers goes by its first.
const familyOf = (layer) => layer.type.split(" ")[0];

// The slowest families of layers each have a colour, and the rest share grey.
function makePalette(layers) {
  const colours = ["#3274d9", "#d9661f", "#1f9268", "#9254c8", "#c8437a", "#17879f", "#8f7d14"];
  const shares = new Map();
  for (const layer of layers) {
    shares.set(familyOf(layer), (shares.get(familyOf(layer)) ?? 0) + layer.share);
  }
  const families = [...shares]
    .sort((a, b) => b[1] - a[1])
    .map(([name, share], rank) => ({ name, share, colour: colours[rank] ?? "#78818f" }));
  const colourByName = new Map(families.map((family) => [family.name, family.colour]));
  return { families, colourOf: (layer) => colourByName.get(familyOf(layer)) };
}
