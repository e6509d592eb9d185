// The timeline and the buffer maps, which share one view of time. Text from the program is only ever set as text.

const GUTTER = 150, AXIS = 22, LANE = 22, MEMORY = 84, COLOURS = 11, SHADES = 8, STRIP_GRAIN = 4;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const view = { from: 0, to: data.cycles };
const state = { group: 0, line: null, trace: null, style: null, isDue: false };

const number = (value, digits = 0) => value.toLocaleString("en-US", { maximumFractionDigits: digits });
const size = (bytes) => (bytes < 1024 ? `${number(bytes)} B` : `${number(bytes / 1024, 1)} KiB`);
const siteOf = (row) => data.sites[state.trace.site[row]];

/** A canvas of bands. A band has a `height`, can `draw(pen, top, width)`, and may say what is `at(time, y, slack)`. */
class Chart {
  constructor(id, layOut) {
    Object.assign(this, { canvas: byId(id), layOut, bands: [] });
    this.canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.canvas.addEventListener("dblclick", (event) => zoom(0.25, this.timeAt(event)));
    this.canvas.addEventListener("pointerleave", () => showTip());
    this.canvas.addEventListener("pointerdown", (event) => {
      this.grip = { time: this.timeAt(event), x: event.clientX };
      this.canvas.setPointerCapture(event.pointerId);
    });
    this.canvas.addEventListener("pointerup", (event) => {
      if (Math.abs(event.clientX - this.grip?.x) < 4) this.bandAt(event)?.pick?.();
      this.grip = null;
    });
    this.canvas.addEventListener("pointermove", (event) => this.onMove(event));
  }

  get width() {
    return Math.max(1, this.canvas.clientWidth - GUTTER);
  }

  timeAt(event) {
    return view.from + ((event.offsetX - GUTTER) / this.width) * (view.to - view.from);
  }

  bandAt(event) {
    return this.bands.find((band) => band.top <= event.offsetY && event.offsetY < band.top + band.height);
  }

  onWheel(event) {
    const isWhole = view.to - view.from >= data.cycles, unit = event.deltaMode ? 30 : 1;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan((event.deltaX * unit) / this.width);
    else if (event.offsetX < GUTTER || (isWhole && event.deltaY > 0)) return;
    else zoom(Math.exp((event.deltaY * unit) / 400), this.timeAt(event));
    event.preventDefault();
    showTip();
  }

  onMove(event) {
    if (this.grip && event.buttons) {
      pan((this.grip.time - this.timeAt(event)) / (view.to - view.from));
      return showTip();
    }
    const band = event.offsetX >= GUTTER && this.bandAt(event), slack = (2 * (view.to - view.from)) / this.width;
    showTip(band?.at?.(this.timeAt(event), event.offsetY - band.top, slack), event);
  }

  draw() {
    const { canvas } = this, ratio = devicePixelRatio;
    let height = 0;
    for (const band of (this.bands = this.layOut())) [band.top, height] = [height, height + band.height];
    canvas.style.height = `${height}px`;
    const box = canvas.getBoundingClientRect();
    if ((this.isStale = this.wasDrawn && (box.top > innerHeight || box.bottom < 0))) return;
    this.wasDrawn = true;
    [canvas.width, canvas.height] = [canvas.clientWidth * ratio, height * ratio];
    const pen = canvas.getContext("2d");
    pen.setTransform(ratio, 0, 0, ratio, GUTTER * ratio, 0);
    pen.textBaseline = "middle";
    for (const band of this.bands) band.draw(pen, band.top, this.width);
  }
}

function fill(pen, colour, x, y, width, height, alpha = 1) {
  pen.globalAlpha = alpha;
  pen.fillStyle = state.style[colour];
  pen.fillRect(x, y, width, height);
}

function write(pen, text, x, y, { colour = "soft", align = "left", weight = 400, room = Infinity } = {}) {
  const font = `${weight} 11.5px system-ui, sans-serif`;
  Object.assign(pen, { globalAlpha: 1, fillStyle: state.style[colour] ?? colour, textAlign: align, font });
  if (pen.measureText(text).width <= room) pen.fillText(text, x, y);
}

function drawSpans(pen, spans, top, width, height, strength, { gap = 0.75, labelOf } = {}) {
  // Setting the pen is what costs, so rectangles are gathered by colour and by shade.
  const batches = new Map(), labels = [];
  spans.each(view, width, (x, length, row, density) => {
    const { line } = siteOf(row), isDimmed = state.line !== null && state.line !== line;
    const key = Math.ceil(density * (isDimmed ? 1 : SHADES)) * COLOURS + Math.min(line, COLOURS - 1);
    const edges = batches.get(key) ?? batches.set(key, []).get(key), end = x + length - (length > 4 ? gap : 0);
    if (x <= edges.at(-1) + 0.01) edges[edges.length - 1] = end;
    else edges.push(x, end);
    if (labelOf && length > 30 && !isDimmed) labels.push([labelOf(row), x + 4, length - 7]);
  });
  for (const [key, edges] of batches) {
    pen.globalAlpha = (strength * Math.floor(key / COLOURS)) / SHADES;
    pen.fillStyle = state.style[`c${key % COLOURS}`];
    for (let i = 0; i < edges.length; i += 2) pen.fillRect(edges[i], top, edges[i + 1] - edges[i], height);
  }
  for (const [text, x, room] of labels) write(pen, text, x, top + height / 2, { colour: "#fff", room });
}

const axis = () => ({
  height: AXIS,
  draw(pen, top, width) {
    const span = view.to - view.from, rough = (span * 110) / width, power = 10 ** Math.floor(Math.log10(rough));
    const step = Math.max(1, power * [1, 2, 5, 10].find((factor) => factor * power >= rough));
    write(pen, "modelled cycles", -GUTTER, top + 9);
    for (let time = Math.ceil(view.from / step) * step; time < view.to; time += step) {
      const x = Math.round(((time - view.from) / span) * width);
      fill(pen, "rule", x, top + 2, 1, AXIS - 4);
      write(pen, number(time), x + 4, top + 9, { room: width - x - 4 });
    }
  },
});

const launches = () => ({
  height: LANE,
  draw(pen, top, width) {
    write(pen, "launches", -GUTTER, top + 9);
    data.launches.each(view, width, (x, length, name, density) => {
      fill(pen, "rule", x, top, length - (length > 4), LANE - 4, density);
      if (length > 30) write(pen, name, x + 4, top + 9, { colour: "ink", room: length - 7 });
    });
  },
  at(time, y, slack) {
    const name = data.launches.near(time, slack);
    return name && [["b", name]];
  },
});

const heading = (text) => ({
  height: LANE,
  draw: (pen, top) => write(pen, text, -GUTTER, top + 13, { colour: "ink", weight: 600 }),
});

/** A thin strip for each group of cores, showing the busiest pipes. */
const strips = () =>
  data.groups.map((group, index) => ({
    height: Math.max(2, Math.min(8, Math.round(80 / data.groups.length))),
    draw(pen, top, width) {
      const isShown = index === state.group;
      if (index === 0) write(pen, "all cores", -GUTTER, top + 7);
      if (isShown) fill(pen, "ink", -9, top - 1, 6, this.height + 1);
      pen.save();
      pen.scale(STRIP_GRAIN, 1);
      for (const core of group.slice(0, 2).reverse()) {
        const lanes = pipesOf(core, state.trace).map((lane) => lane.spans);
        const busiest = lanes.reduce((a, b) => (b.before.at(-1) > a.before.at(-1) ? b : a));
        drawSpans(pen, busiest, top, width / STRIP_GRAIN, this.height - 1, 1, { gap: 0 });
      }
      pen.restore();
      if (!isShown) fill(pen, "card", 0, top, width, this.height, 0.4);
    },
    at: () => [["b", nameOf(group)], ["span", "Click to show these cores below."]],
    pick: () => showGroup(index),
  }));

const lane = ({ name, role, spans }) => ({
  name,
  height: LANE,
  draw(pen, top, width) {
    write(pen, name, 8 - GUTTER, top + 10, { colour: "ink" });
    write(pen, role, -10, top + 10, { align: "right" });
    fill(pen, "lane", 0, top, width, LANE - 2);
    drawSpans(pen, spans, top, width, LANE - 2, 1, { labelOf: (row) => siteOf(row).name });
  },
  at: (time, y, slack) => describe(spans.near(time, slack)),
});

function memory(space, tiles) {
  const { name, capacity } = data.memories[space], inner = MEMORY - 8;
  const top = tiles.reduce((most, tile) => Math.max(most, tile.address + tile.bytes), 0);
  const scale = inner / Math.max(top, capacity);
  const extent = (tile) => [inner - (tile.address + tile.bytes) * scale, Math.max(1, tile.bytes * scale)];
  return {
    height: MEMORY,
    draw(pen, y, width) {
      write(pen, name, 8 - GUTTER, y + inner / 2 - 7, { colour: "ink" });
      write(pen, `${size(top)} used`, 8 - GUTTER, y + inner / 2 + 8);
      write(pen, size(inner / scale), -6, y + 6, { align: "right" });
      write(pen, "0", -6, y + inner - 5, { align: "right" });
      fill(pen, "lane", 0, y, width, inner);
      for (const tile of tiles) {
        const [offset, height] = extent(tile), shown = height - (height > 3 ? 0.75 : 0);
        for (const [spans, strength] of [[tile.held, 0.18], [tile.read, 0.5], [tile.written, 1]]) {
          drawSpans(pen, spans, y + offset, width, shown, strength);
        }
      }
    },
    at(time, y, slack) {
      for (const tile of [...tiles].reverse()) {
        const [offset, height] = extent(tile);
        if (y < offset - 1 || y > offset + height + 1) continue;
        for (const [use, words] of [["written", "written by"], ["read", "read by"], ["held", "holds data from"]]) {
          const found = describe(tile[use].near(time, slack));
          if (found) return [["b", `${placeOf(tile)}: ${words}`], ...found];
        }
      }
    },
  };
}

const nameOf = (group) => group.map((core) => core.name).join(", ");
const placeOf = ({ name, space, address, bytes }) =>
  `${name || "a tile"}, ${size(bytes)} at ${number(address)} in ${data.memories[space].name}`;

/** The lines of the tooltip for an instruction, each as a tag and its text. */
function describe(row) {
  if (row === undefined) return undefined;
  const { start, length, gm_bytes, waited, cause, tiles } = state.trace;
  const site = siteOf(row), line = data.lines[site.line], holder = data.sites[cause[row]];
  const moved = gm_bytes[row] ? `, ${size(gm_bytes[row])} of GM` : "";
  const held = holder ? `, held by ${holder.name} at ${data.lines[holder.line].place}` : "";
  return [
    ["b", `${site.name} on ${site.pipe}, at ${line.place}`],
    line.text && ["code", line.text],
    ["span", `Estimated ${number(length[row], 1)} cycles from ${number(start[row])}${moved}.`],
    waited[row] >= 1 && ["span", `The pipe was idle for ${number(waited[row])} cycles before${held}.`],
    ...(data.footprints[tiles[row]] ?? []).map(([space, address, bytes, name, isWritten]) => [
      "small",
      `${isWritten ? "writes" : "reads"} ${placeOf({ name, space, address, bytes })}`,
    ]),
  ].filter(Boolean);
}

function showTip(lines, event) {
  const tip = byId("tip");
  if ((tip.hidden = !lines)) return;
  tip.replaceChildren(...lines.map(([tag, textContent]) => Object.assign(document.createElement(tag), { textContent })));
  tip.style.left = 0;
  const below = event.clientY + 18;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${below + tip.offsetHeight > innerHeight ? event.clientY - tip.offsetHeight - 12 : below}px`;
}

const shownCores = () => data.groups[state.group] ?? [];
const charts = [
  new Chart("timeline", () => [
    axis(),
    launches(),
    ...(data.groups.length > 1 ? strips() : []),
    ...shownCores().flatMap((core) => [heading(core.name), ...pipesOf(core, state.trace).map(lane)]),
  ]),
  new Chart("buffers", () => [
    axis(),
    ...shownCores().flatMap((core) => [
      heading(core.name),
      ...Object.keys(data.memories).flatMap((space) => {
        const tiles = memoriesOf(core, state.trace, data.footprints).get(space);
        return tiles ? [memory(space, tiles)] : [];
      }),
    ]),
  ]),
];

function draw() {
  const style = getComputedStyle(document.body), colours = Array.from({ length: COLOURS }, (_, i) => `c${i}`);
  const names = ["card", "ink", "soft", "rule", "lane", ...colours];
  state.style = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  for (const chart of charts) chart.draw();
  const span = view.to - view.from;
  byId("range").textContent = `${number(span)} cycles in view (${number(span / data.clock_mhz, 2)} µs)`;
  state.isDue = false;
}

function redraw() {
  if (state.trace && !state.isDue) requestAnimationFrame(draw);
  state.isDue = Boolean(state.trace);
}

function look(from, span) {
  view.from = Math.max(0, Math.min(from, data.cycles - span));
  view.to = view.from + span;
  redraw();
}

function zoom(factor, about = (view.from + view.to) / 2) {
  const span = view.to - view.from, next = Math.min(data.cycles, Math.max(16, span * factor));
  look(about - ((about - view.from) * next) / span, next);
}

const pan = (share) => look(view.from + share * (view.to - view.from), view.to - view.from);

function showGroup(index) {
  byId("cores").selectedIndex = state.group = index;
  redraw();
}

function pickLine(line) {
  state.line = state.line === line ? null : line;
  for (const element of document.querySelectorAll("[data-line]")) {
    element.classList.toggle("picked", Number(element.dataset.line) === state.line);
  }
  redraw();
}

const ACTIONS = {
  "+": () => zoom(0.5),
  "=": () => zoom(0.5),
  "-": () => zoom(2),
  0: () => zoom(Infinity),
  ArrowLeft: () => pan(-0.2),
  ArrowRight: () => pan(0.2),
};

async function start() {
  const spans = new SpanList();
  for (const [name, from, to] of data.launches) spans.add(from, to, name);
  data.launches = spans.spans();
  byId("cores").append(...data.groups.map((group) => new Option(nameOf(group))));
  byId("cores").addEventListener("change", (event) => showGroup(event.target.selectedIndex));
  addEventListener("click", ({ target }) => {
    ACTIONS[target.dataset?.key]?.();
    if (target.closest("[data-line]")) pickLine(Number(target.closest("[data-line]").dataset.line));
  });
  addEventListener("keydown", (event) => {
    if (!event.ctrlKey && !event.metaKey && !event.altKey && event.target !== byId("cores")) ACTIONS[event.key]?.();
  });
  addEventListener("resize", redraw);
  addEventListener("scroll", () => charts.some((chart) => chart.isStale) && redraw());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  state.trace = await unpack(data.columns);
  draw();
}

const ready = start();
