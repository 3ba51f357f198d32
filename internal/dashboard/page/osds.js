// The topology, as a map of hosts or as a table.
import { $, h, show } from "./dom.js";
import { byName, bytes, count, fraction, percent, plain, whole } from "./format.js";
import { Table } from "./table.js";
import { badge, fillTone, gauge, meter } from "./widgets.js";

const denseFrom = 25; // OSDs. From here on, a sound one is only its number and its fill.

const section = $("#osds");
let osds = [];

export function osdState(o) {
  if (o.lost) return { name: "lost", tone: "idle" };
  if (o.maintenance) return { name: o.up ? "maintenance" : "down, maintenance", tone: "idle" };
  if (!o.in) return { name: o.up ? "out" : "down, out", tone: "idle" };
  if (!o.up) return { name: "down", tone: "error" };
  if (!o.reporting) return { name: "silent", tone: "warn" };
  if (o.slow) return { name: "slow", tone: "warn" };
  const tone = fillTone(fraction(o.used, o.used + o.room));
  return { error: { name: "full", tone }, warn: { name: "nearly full", tone } }[tone] ?? { name: "up", tone: "ok" };
}

const table = new Table(section, [
  { head: "OSD", kind: "name", value: (o) => `osd.${o.id} ${o.class}`, cell: (o) => [`osd.${o.id}`, h("small", {}, `${o.class} ${plain(o.addr)}`)] },
  { head: "Host", kind: "text", value: (o) => `${o.place.host} ${o.place.path}`, cell: (o) => o.place.host },
  { head: "State", kind: "text", value: (o) => o.state.name, cell: (o) => [badge(o.state.tone, o.state.name), o.reason && h("small", {}, plain(o.reason))] },
  { head: "PGs", kind: "number minor", value: (o) => o.pgs, cell: (o) => whole(o.pgs) },
  { head: "Size", kind: "number minor", value: (o) => o.size, cell: (o) => bytes(o.size) },
  { head: "Fill", kind: "number", value: (o) => o.fill, cell: (o) => (o.size ? gauge(o.fill) : "?") },
], { empty: "No OSDs to show." });

// places finds each OSD's bucket, and the path to that. What hangs under several roots goes under the first.
function places({ roots, buckets }) {
  const unvisited = new Map((buckets ?? []).map((b) => [b.name, b]));
  const found = new Map();
  const visit = (name, path) => {
    const bucket = unvisited.get(name);
    if (!unvisited.delete(name)) return;
    const place = { host: plain(name), path: plain(path.join(" › ")), rank: found.size };
    for (const id of bucket.osds ?? []) if (!found.has(id)) found.set(id, place);
    for (const child of (bucket.buckets ?? []).toSorted(byName)) visit(child, [...path, `${bucket.type} ${name}`]);
  };
  for (const root of roots ?? []) visit(root, []);
  return found;
}

export function drawOSDs(cluster) {
  const placed = places(cluster);
  const nowhere = { host: "in no bucket", path: "", rank: placed.size };
  const usage = new Map((cluster.usage.osds ?? []).map((u) => [u.id, u]));
  osds = (cluster.status.osds ?? []).map((o) => ({
    ...o, class: plain(usage.get(o.id)?.class ?? ""), pgs: usage.get(o.id)?.pgs ?? 0,
    state: osdState(o), fill: fraction(o.used, o.used + o.room), place: placed.get(o.id) ?? nowhere,
  }));
  draw();
}

function draw() {
  const asMap = $("[name=osd-view]:checked", section).value === "map";
  const chosen = $("[type=checkbox]", section).checked ? osds.filter((o) => o.state.tone !== "ok") : osds;
  $(".map", section).hidden = !asMap;
  table.node.hidden = asMap;
  if (asMap) drawMap(table.matching(chosen));
  else table.update(chosen);
}

function drawMap(shown) {
  const dense = shown.length >= denseFrom;
  // A large map scrolls, so there the hosts in trouble come first.
  const troubled = new Set(shown.filter((o) => dense && ["warn", "error"].includes(o.state.tone)).map((o) => o.place));
  const ordered = shown.toSorted((a, b) => troubled.has(b.place) - troubled.has(a.place) || a.place.rank - b.place.rank);
  const groups = Map.groupBy(ordered, (o) => o.place.path);
  const host = ([{ host }, its]) => h("div", { class: "host" }, h("h4", {}, host), h("ul", {}, its.map((o) => tile(o, dense))));
  $(".map", section).classList.toggle("dense", dense);
  show($(".map", section),
    [...groups].map(([path, its]) => [h("h3", {}, path), h("div", { class: "hosts" }, [...Map.groupBy(its, (o) => o.place)].map(host))]),
    shown.length === 0 && h("p", { class: "empty" }, table.empty));
}

function tile(o, dense) {
  const fill = o.size ? `${percent(o.fill)} of ${bytes(o.size)}` : "fill not known";
  const title = [`osd.${o.id}`, o.state.name, o.reason && plain(o.reason), o.class, fill, count(o.pgs, "PG")].filter(Boolean).join(", ");
  const state = badge(o.state.tone, o.state.name);
  return h("li", { class: `osd ${o.state.tone}`, title, "data-osd": o.id },
    dense ? h("p", {}, o.id, o.state.tone !== "ok" && state) : [h("p", {}, h("b", {}, `osd.${o.id}`), state), h("p", { class: "muted" }, h("span", {}, fill), h("span", {}, o.class))],
    meter(o.fill, o.up ? fillTone(o.fill) : "idle"));
}

section.addEventListener("input", draw);
