// The plots of load. Pointing at one, or the arrow keys, read off a past moment.
import { $, h, show } from "./dom.js";
import { bandwidth, decimal, millis, span } from "./format.js";

const [width, height] = [1000, 100]; // Of the drawing, which is stretched to fit.
const windows = [60, 120, 300]; // Seconds shown: the least that holds all points.
const gap = 4; // Seconds between two points beyond which nothing is known of the time between.
const styles = ["first", "second"]; // Of a plot's two lines.

// ceiling is a round number that is no less than n, and has a round half.
function ceiling(n, base) {
  const unit = base ** Math.floor(Math.log(n) / Math.log(base));
  return unit * [1, 2, 3, 4, 6, 8, 10, 20, 30, 40, 60, 80, 100, 150, 200, 300, 400, 600, 800, 1024].find((step) => step * unit >= n * 0.9999);
}

// runs splits a series wherever it has no value, so that no line suggests one.
function runs(points, value) {
  const all = [];
  let last = -Infinity;
  for (const p of points.filter((p) => value(p) !== null)) {
    if (p.time - last > gap) all.push([]);
    all.at(-1).push(p);
    last = p.time;
  }
  return all;
}

class Plot {
  #view = { history: [], now: 0, live: false };
  #seconds = windows[0];
  #back = null; // How many seconds ago the cursor is.

  // lines maps a line's name to a function that gives its value at a point, or null.
  constructor(section, { lines, format, least, base, shaded }) {
    Object.assign(this, { format, least, base, shaded });
    this.lines = Object.entries(lines).map(([name, value], i) => ({ name, value, style: styles[i] }));
    this.node = section.appendChild(h("div", { tabindex: 0, role: "group", "aria-label": `${$("h2", section).textContent}: the arrow keys go back in time` }));
    this.node.addEventListener("pointermove", (event) => {
      const box = $(".chart > svg", this.node).getBoundingClientRect();
      this.#point(((box.right - event.clientX) / box.width) * this.#seconds);
    });
    this.node.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: 1, ArrowRight: -1 }[event.key];
      if (step) this.#point((this.#back ?? 0) + (step * this.#seconds) / 30);
    });
    for (const type of ["pointerleave", "blur"]) this.node.addEventListener(type, () => this.#point(null));
  }

  #point(back) {
    this.#back = back > 0 && back <= this.#seconds ? back : null;
    this.draw(this.#view);
  }

  #legend({ history, now, live }) {
    const near = (p) => Math.abs(now - this.#back - p.time);
    const point = this.#back === null ? live && history.at(-1) : history.filter((p) => near(p) <= gap / 2).sort((a, b) => near(a) - near(b))[0];
    return h("ul", { class: "legend" }, this.lines.map((line) => {
      const value = point ? line.value(point) : null;
      const key = h("svg", { class: "key", viewBox: "0 0 20 10", "aria-hidden": "true" }, h("path", { class: line.style, d: "M0 5h20" }));
      return h("li", {}, key, `${line.name} `, h("b", {}, value === null ? "–" : this.format(value)));
    }));
  }

  draw(view) {
    const { history, now } = (this.#view = view);
    const seconds = (this.#seconds = windows.find((w) => now - (history[0]?.time ?? now) <= w) ?? windows.at(-1));
    const points = history.filter((p) => now - p.time <= seconds);
    const top = ceiling(Math.max(this.least, ...points.flatMap((p) => this.lines.map((line) => line.value(p) ?? 0))), this.base);
    const x = (time) => (width * (1 - (now - time) / seconds)).toFixed(1);
    const series = this.lines.map(({ value, style }) => {
      const trace = (run) => run.map((p) => `${x(p.time)} ${(height * (1 - value(p) / top)).toFixed(1)}`).join("L");
      const all = runs(points, value);
      return [
        this.shaded && h("path", { class: `area ${style}`, d: all.map((run) => `M${trace(run)}V${height}H${x(run[0].time)}z`).join("") }),
        h("path", { class: `line ${style}`, d: all.map((run) => `M${trace(run)}${run.length === 1 ? "h-6" : ""}`).join("") }),
      ];
    });
    const ticks = (axis, labels) => h("div", { class: `ticks ${axis}` }, labels.map((label) => h("span", {}, label)));
    show(this.node, this.#legend(view), h("div", { class: "chart", "aria-hidden": "true" },
      ticks("y", [this.format(top), this.format(top / 2), "0"]),
      h("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" },
        h("path", { class: "grid", d: [0, height / 2, height].map((y) => `M0 ${y}H${width}`).join("") }),
        series, this.#back !== null && h("path", { class: "cursor", d: `M${x(now - this.#back)} 0V${height}` })),
      ticks("x", [`${span(seconds)} ago`, this.#back === null ? "" : h("b", {}, `at ${span(this.#back)} ago`), "now"])));
  }
}

const plots = [
  new Plot($("#plot-bytes"), {
    lines: { read: (p) => p.read_bytes_per_second, write: (p) => p.write_bytes_per_second },
    format: bandwidth, least: 1 << 20, base: 1024, shaded: true,
  }),
  new Plot($("#plot-ops"), {
    lines: { read: (p) => p.reads_per_second, write: (p) => p.writes_per_second },
    format: (n) => `${decimal(n)}/s`, least: 10, base: 10, shaded: true,
  }),
  new Plot($("#plot-latency"), {
    lines: { all: (p) => (p.iops > 0 ? p.latency_ms : null), "slowest OSD": (p) => (p.iops > 0 ? p.slowest_ms : null) },
    format: millis, least: 1, base: 10,
  }),
];

export function drawPlots({ history, now, feeds }) {
  for (const plot of plots) plot.draw({ history, now, live: feeds.load.live });
}
