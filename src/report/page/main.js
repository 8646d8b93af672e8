// The summary, and what ties the views together.

function drawSummary(profile, palette) {
  const latency = profile.latency_ms;
  const range = `min ${formatTime(latency.min)}, 99% ${formatTime(latency.p99)}`;
  const figures = [
    ["Median latency", formatTime(latency.median), range],
    ["Throughput", `${threeFigures(profile.runs_per_second)} runs/s`, `over ${profile.runs} runs`],
    ["Layers", profile.layers.length, `${formatShare(profile.layers_ms / latency.median)} of the median`],
    ["Profiler's overhead", formatChange(profile.profiler_overhead), "left out of the latency"],
    ["Load", formatTime(profile.load_ms), `first run ${formatTime(profile.first_run_ms)}`],
    ["Peak memory", formatBytes(profile.peak_memory_bytes), "of the whole process"],
  ];
  if (profile.baseline) {
    const { change, change_low: low, change_high: high } = profile.baseline;
    figures.push(["Change", formatChange(change), `95%: ${formatChange(low)} to ${formatChange(high)}`]);
  }
  document.title = `${profile.model}: Strop profile`;
  byId("model").textContent = profile.model;
  byId("conditions").textContent =
    [...profile.inputs, profile.device, formatThreads(profile), `Strop ${profile.version}`].join(" · ");
  for (const [label, value, note] of figures) {
    const parts = [html("small", {}, label), html("b", {}, value), html("small", {}, note)];
    byId("figures").append(html("div", { class: "figure" }, parts));
  }
  byId("findings").append(
    ...profile.findings.map((finding) => html("li", {}, finding)),
    ...profile.warnings.map((warning) => html("li", { class: "warning" }, warning)),
  );
  for (const { name, share, colour } of palette.families) {
    const swatch = html("i", { style: `background: ${colour}` });
    byId("legend").append(html("span", {}, swatch, `${name} ${formatShare(share)}`));
  }
}

function describeLayer(layer) {
  const calls = layer.calls === 1 ? "" : `, in ${Number(layer.calls.toPrecision(4))} calls`;
  const speed = `${threeFigures(layer.gflops_per_second)} GFLOP/s, ${threeFigures(layer.gb_per_second)} GB/s`;
  const lines = [
    `${formatTime(layer.time_ms)} (${formatShare(layer.share)})${calls}`,
    `${layer.type}, by ${layer.tactic}`,
    `${layer.inputs.join(", ")} → ${layer.outputs.join(", ")}`,
    `${speed}: ${formatRoofline(layer.of_roofline, layer)}`,
  ];
  return [html("b", {}, shorten(layer.name, 400)), ...lines.map((line) => html("div", {}, line))];
}

// Pointing at a layer in any view describes it, and clicking finds it in the others.
function linkViews({ layers }) {
  const tooltip = byId("tooltip");
  const layerAt = (event) => layers[event.target.closest?.("[data-layer]")?.dataset.layer];
  document.addEventListener("pointermove", (event) => {
    const layer = layerAt(event);
    tooltip.hidden = !layer;
    if (layer) {
      tooltip.replaceChildren(...describeLayer(layer));
      const room = document.documentElement.clientWidth - tooltip.offsetWidth - 8;
      const fitsBelow = event.clientY + tooltip.offsetHeight + 24 < innerHeight;
      tooltip.style.left = `${Math.max(Math.min(event.clientX + 12, room), 0)}px`;
      tooltip.style.top = `${event.clientY + (fitsBelow ? 16 : -tooltip.offsetHeight - 12)}px`;
    }
  });
  document.addEventListener("click", (event) => {
    const layer = layerAt(event);
    if (!layer) {
      return;
    }
    document.querySelectorAll(".selected").forEach((element) => element.classList.remove("selected"));
    for (const element of document.querySelectorAll(`[data-layer="${layer.index}"]`)) {
      element.classList.add("selected");
      const scroller = element.closest(".scroller");
      if (scroller && !scroller.contains(event.target)) {
        const [inner, outer] = [element.getBoundingClientRect(), scroller.getBoundingClientRect()];
        const sideways = element instanceof SVGElement ? inner.left - outer.left - outer.width / 3 : 0;
        scroller.scrollBy(sideways, inner.top - outer.top - outer.height / 2);
      }
    }
  });
}

async function openBaseline(profile, file) {
  try {
    drawComparison(profile, JSON.parse(await file.text()));
  } catch {
    byId("baseline-name").textContent = `${file.name} is not the JSON of strop profile.`;
    byId("comparison-table").replaceChildren();
    byId("comparison").hidden = false;
  }
  byId("comparison").scrollIntoView();
}

function main() {
  const { profile, baseline } = JSON.parse(byId("data").textContent);
  profile.layers.forEach((layer, index) => (layer.index = index));
  const palette = makePalette(profile.layers);

  const theme = document.documentElement.classList;
  theme.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
  byId("theme").addEventListener("click", () => theme.toggle("dark"));
  byId("open-baseline").addEventListener("change", ({ target }) => {
    if (target.files.length > 0) {
      openBaseline(profile, target.files[0]);
    }
  });

  drawSummary(profile, palette);
  drawGraph(profile);
  drawLayers(profile);
  if (baseline) {
    drawComparison(profile, baseline);
  }
  // These take the width that the rest has left them.
  const drawCharts = () => {
    drawTimeline(profile, palette);
    drawRoofline(profile, palette);
  };
  drawCharts();
  addEventListener("resize", drawCharts);
  linkViews(profile);
}

main();
