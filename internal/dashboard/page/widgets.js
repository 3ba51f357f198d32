// Small pieces that several panels use. A tone is ok, warn, error, busy or idle.
import { h } from "./dom.js";
import { percent, whole } from "./format.js";

const disc = "M8 0a8 8 0 1 0 0 16A8 8 0 0 0 8 0";
const marks = {
  ok: [disc, "M4.6 8.3l2.3 2.3l4.5-4.9"],
  warn: ["M8 0l8.3 15.5H-.3z", "M8 6v3.6M8 12.7v.1"],
  error: ["M2 0h12l2 2v12l-2 2H2l-2-2V2z", "M5 5l6 6M11 5l-6 6"],
  busy: [disc, "M4.5 8h7M8.5 5l3 3l-3 3"],
  idle: [disc, "M4.8 8h6.4"],
};

export function badge(tone, text) {
  const [ground, sign] = marks[tone];
  const mark = h("svg", { class: "mark", viewBox: "0 0 16 16", "aria-hidden": "true" },
    h("path", { class: "ground", d: ground }), h("path", { class: "sign", d: sign }));
  return h("span", { class: `badge ${tone}` }, mark, h("span", {}, text));
}

export const fillTone = (share) => (share >= 0.99 ? "error" : share >= 0.85 ? "warn" : "busy");

// A meter always stands beside its figure, so screen readers skip it.
export const meter = (share, tone = fillTone(share)) =>
  h("span", { class: `meter ${tone}`, "aria-hidden": "true" }, h("span", { share: `${(share * 100).toFixed(1)}%` }));

export const gauge = (share, tone) => h("span", { class: "gauge" }, meter(share, tone), percent(share));

// breakdown draws parts of a whole, each {tone, name, n}, with their legend.
export function breakdown(parts) {
  parts = parts.filter((p) => p.n > 0);
  return [
    h("div", { class: "stack", "aria-hidden": "true" }, parts.map((p) => h("span", { class: p.tone, share: p.n }))),
    h("ul", { class: "legend" }, parts.map((p) => h("li", {}, h("span", { class: `swatch ${p.tone}` }), `${whole(p.n)} ${p.name}`))),
  ];
}

export const figure = (value, rest) => h("p", { class: "figure" }, h("b", {}, value), " ", rest);

// withCode sets the commands of a message, which are in backticks, apart.
export const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));
