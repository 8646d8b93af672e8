// The timeline and the roofline.

// Round values, about `count` of them, from `low` to `high`.
function linearTicks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const ticks = [];
  for (let index = Math.ceil(low / step); index * step <= high; index += 1) {
    ticks.push(Number((index * step).toPrecision(12)));
  }
  return ticks;
}

// Calls `zoom` with the ends, in pixels, of a stretch that is dragged across.
function addBrush(chart, height, zoom) {
  const brush = svg("rect", { class: "brush", height });
  const pixelOf = (event) => event.clientX - chart.getBoundingClientRect().left;
  let anchor = null;
  const stretchTo = (event) => [anchor, pixelOf(event)].sort((a, b) => a - b);
  chart.append(brush);
  chart.addEventListener("pointerdown", (event) => (anchor = pixelOf(event)));
  chart.addEventListener("pointermove", (event) => {
    if (anchor !== null) {
      const [left, right] = stretchTo(event);
      filled(brush, { x: left, width: right - left }, []);
    }
  });
  const finish = (event) => {
    const [left, right] = anchor === null ? [0, 0] : stretchTo(event);
    anchor = null;
    brush.setAttribute("width", 0);
    if (right - left > 4) {
      zoom(left, right);
    }
  };
  chart.addEventListener("pointerup", finish);
  chart.addEventListener("pointerleave", finish);
}

function drawTimeline(profile, palette, from = 0, to = largest(profile.timeline.map((e) => e.end_ms), 1e-6)) {
  const rowHeight = 30;
  const letterWidth = 6.6;
  const shortestView = 1e-5;
  const width = byId("timeline").clientWidth;
  const height = rowHeight * (largest(profile.timeline.map((event) => event.row)) + 1);
  const xOf = (time) => ((time - from) / (to - from)) * width;
  const timeOf = (x) => from + (x / width) * (to - from);

  const chart = svg("svg", { width, height: height + 24, role: "img", "aria-label": "Timeline" });
  for (const tick of linearTicks(from, to, Math.max(width / 110, 2))) {
    const label = to < 1 ? `${Number((tick * 1000).toPrecision(12))} µs` : `${tick} ms`;
    chart.append(svg("line", { class: "grid", x1: xOf(tick), x2: xOf(tick), y2: height + 16 }));
    chart.append(svg("text", { x: xOf(tick) + 4, y: height + 14 }, xOf(tick) < width - 50 ? label : ""));
  }
  for (const event of profile.timeline.filter((event) => event.end_ms > from && event.begin_ms < to)) {
    const layer = profile.layers[event.layer];
    const x = Math.max(xOf(event.begin_ms), 0);
    const y = event.row * rowHeight;
    const length = Math.min(xOf(event.end_ms), width) - x;
    const size = { width: Math.max(length - 1, 0.5), height: rowHeight - 3, rx: 2 };
    chart.append(svg("rect", { "data-layer": event.layer, x, y, ...size, fill: palette.colourOf(layer) }));
    const letters = Math.floor((length - 8) / letterWidth);
    if (letters >= 4) {
      chart.append(svg("text", { class: "slice-label", x: x + 4, y: y + 18 }, shorten(layer.name, letters)));
    }
  }
  addBrush(chart, height, (left, right) => {
    drawTimeline(profile, palette, timeOf(left), Math.max(timeOf(right), timeOf(left) + shortestView));
  });
  chart.addEventListener("dblclick", () => drawTimeline(profile, palette));
  byId("timeline").replaceChildren(chart);
}

// A logarithmic axis that holds all the values, between two pixels.
function logAxis(values, start, end) {
  const low = Math.floor(Math.log10(smallest(values, Infinity)));
  const high = Math.log10(largest(values)) + 0.3;
  const ticks = Array.from({ length: Math.floor(high) - low + 1 }, (_, index) => Number(`1e${low + index}`));
  const pixelOf = (value) => start + ((Math.log10(value) - low) / (high - low)) * (end - start);
  return { low: 10 ** low, high: 10 ** high, ticks, pixelOf };
}

function drawRoofline(profile, palette) {
  const width = byId("roofline").clientWidth;
  const [left, top, bottom] = [52, 8, 312];
  const { gflops_per_second: peak, gb_per_second: bandwidth } = profile.roofline;
  const ridge = peak / bandwidth;
  const layers = profile.layers.filter((layer) => layer.gflops_per_second > 0 && layer.gb_per_second > 0);
  const intensityOf = (layer) => layer.gflops_per_second / layer.gb_per_second;

  const x = logAxis([ridge / 4, ridge * 4, ...layers.map(intensityOf)], left, width);
  const speeds = layers.map((layer) => layer.gflops_per_second);
  const y = logAxis([peak, x.low * bandwidth, ...speeds], bottom, top);
  const chart = svg("svg", { width, height: bottom + 36, role: "img", "aria-label": "Roofline" });
  const label = (text, place, anchor) => chart.append(svg("text", { ...place, "text-anchor": anchor }, text));
  for (const tick of x.ticks) {
    chart.append(svg("path", { class: "grid", d: `M${x.pixelOf(tick)},${top} V${bottom}` }));
    label(tick, { x: x.pixelOf(tick), y: bottom + 15 }, "middle");
  }
  for (const tick of y.ticks) {
    chart.append(svg("path", { class: "grid", d: `M${left},${y.pixelOf(tick)} H${width}` }));
    label(tick, { x: left - 6, y: y.pixelOf(tick) + 4 }, "end");
  }
  label("Operations a byte", { x: (left + width) / 2, y: bottom + 32 }, "middle");
  label("GFLOP/s", { transform: `translate(10 ${bottom / 2}) rotate(-90)` }, "middle");

  const corners = [[x.low, x.low * bandwidth], [ridge, peak], [x.high, peak]];
  const points = corners.map(([intensity, speed]) => `${x.pixelOf(intensity)},${y.pixelOf(speed)}`).join(" ");
  chart.append(svg("polyline", { class: "roof", points }));
  const limits = `Roof: ${threeFigures(peak)} GFLOP/s and ${threeFigures(bandwidth)} GB/s`;
  label(limits, { x: width - 4, y: bottom - 8 }, "end");

  // Small circles go on top, where they can be reached.
  for (const layer of layers.sort((a, b) => b.share - a.share)) {
    const place = { cx: x.pixelOf(intensityOf(layer)), cy: y.pixelOf(layer.gflops_per_second) };
    const look = { r: Math.max(3, 26 * Math.sqrt(layer.share)), fill: palette.colourOf(layer) };
    chart.append(svg("circle", { class: "point", "data-layer": layer.index, ...place, ...look }));
  }
  byId("roofline").replaceChildren(chart);
}
