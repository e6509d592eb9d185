// Rows of spans in time, which take as long to draw as the view is wide, however many spans they hold.

/** Spans that follow one another. Each stands for an instruction, given by its row in the trace. */
class Spans {
  constructor(starts, ends, rows) {
    Object.assign(this, { starts, ends, rows });
    this.before = new Float64Array(starts.length + 1);
    for (let i = 0; i < starts.length; i++) this.before[i + 1] = this.before[i] + ends[i] - starts[i];
  }

  /** The first span that ends after `time`. */
  after(time) {
    let low = 0, high = this.ends.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.ends[middle] > time) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  /** The row of the instruction at `time`, or else of one within `slack` of it. */
  near(time, slack) {
    const i = this.after(time);
    if (this.starts[i] <= time) return this.rows[i];
    if (time - this.ends[i - 1] <= slack) return this.rows[i - 1];
    return this.starts[i] - time <= slack ? this.rows[i] : undefined;
  }

  /** Calls `paint(x, width, row, density)` for each span, or once for all those that share a pixel. */
  each(view, pixels, paint) {
    const { starts, ends, rows, before } = this, scale = pixels / (view.to - view.from);
    for (let i = this.after(view.from); i < starts.length && starts[i] < view.to; ) {
      const x = Math.max(0, (starts[i] - view.from) * scale), width = Math.min(pixels, (ends[i] - view.from) * scale) - x;
      if (width >= 1) {
        paint(x, width, rows[i++], 1);
        continue;
      }
      const next = Math.max(i + 1, this.after(view.from + (Math.floor(x) + 1) / scale));
      // The pixel takes its colour from the span in the middle of its busy time, so long ones count for more.
      let middle = i;
      for (let step = next - i; step > 1; ) {
        step = (step + 1) >> 1;
        if (middle + step < next && 2 * before[middle + step] <= before[i] + before[next]) middle += step;
      }
      paint(Math.floor(x), 1, rows[middle], Math.min(1, 0.2 + (before[next] - before[i]) * scale));
      i = next;
    }
  }
}

/** Gathers spans in order of their starts, and trims any that begin before the last has ended. */
class SpanList {
  starts = [];
  ends = [];
  rows = [];

  get end() {
    return this.ends.at(-1) ?? 0;
  }

  add(start, end, row) {
    start = Math.max(start, this.end);
    if (end <= start) return;
    this.starts.push(start);
    this.ends.push(end);
    this.rows.push(row);
  }

  spans() {
    return new Spans(this.starts, this.ends, this.rows);
  }
}

/** The trace's columns, which the page holds deflated and in base 64. */
async function unpack(columns) {
  const entries = Object.entries(columns).map(async ([name, [type, text]]) => {
    const binary = atob(text), bytes = new Uint8Array(binary.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return [name, new globalThis[type](await new Response(stream).arrayBuffer())];
  });
  const trace = Object.fromEntries(await Promise.all(entries));
  // Starts are saved as steps, which repeat and so pack well.
  for (let row = 1; row < trace.start.length; row++) trace.start[row] += trace.start[row - 1];
  trace.end = trace.start.map((start, row) => start + trace.length[row]);
  return trace;
}

/** A core's pipes, each with its spans. */
function pipesOf(core, trace) {
  return (core.lanes ??= core.pipes.map(({ name, role, first, last }) => {
    const rows = Int32Array.from({ length: last - first }, (_, i) => first + i);
    return { name, role, spans: new Spans(trace.start.subarray(first, last), trace.end.subarray(first, last), rows) };
  }));
}

/** For each of a core's memories, its tiles: when they are written, when read, and when they hold data for later. */
function memoriesOf(core, trace, footprints) {
  if (core.memories) return core.memories;
  const first = core.pipes[0].first, count = core.pipes.at(-1).last - first;
  const order = Int32Array.from({ length: count }, (_, i) => first + i).sort((a, b) => trace.start[a] - trace.start[b]);
  const tiles = new Map(), resolved = [];
  const tileOf = ([space, address, bytes, name]) => {
    const key = `${space} ${address} ${bytes} ${name}`;
    if (!tiles.has(key)) {
      tiles.set(key, { space, address, bytes, name, written: new SpanList(), read: new SpanList(), held: new SpanList() });
    }
    return tiles.get(key);
  };
  for (const row of order) {
    const index = trace.tiles[row], start = trace.start[row], end = trace.end[row];
    resolved[index] ??= (footprints[index] ?? []).map((part) => [tileOf(part), part[4]]);
    for (const [tile, isWritten] of resolved[index]) {
      if (!isWritten && tile.written.rows.length) tile.held.add(tile.written.end, start, tile.written.rows.at(-1));
      (isWritten ? tile.written : tile.read).add(start, end, row);
    }
  }
  core.memories = new Map();
  // Large tiles first, so that their parts are drawn over them.
  for (const tile of [...tiles.values()].sort((a, b) => b.bytes - a.bytes)) {
    for (const use of ["written", "read", "held"]) tile[use] = tile[use].spans();
    if (!core.memories.has(tile.space)) core.memories.set(tile.space, []);
    core.memories.get(tile.space).push(tile);
  }
  return core.memories;
}
