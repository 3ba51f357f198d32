// The table of pools.
import { $, h } from "./dom.js";
import { bytes, count, fraction, plain, whole } from "./format.js";
import { Table } from "./table.js";
import { badge, fillTone, gauge } from "./widgets.js";

const fill = (p) => fraction(p.bytes, p.bytes + p.usable);
const troubled = (p) => p.clean_pgs < p.pgs || p.damaged > 0 || fillTone(fill(p)) !== "busy";

function traits(p) {
  return [
    p.ec ? `erasure code ${p.ec}` : `size ${p.size}`, !p.ec && p.ack !== "quorum" && `ack ${p.ack}`,
    p.max_bytes > 0 && `quota ${bytes(p.max_bytes)}`, p.max_objects > 0 && `quota ${count(p.max_objects, "object")}`,
    p.target_pgs !== p.pgs && `going to ${count(p.target_pgs, "PG")}`, p.scrubbing_pgs > 0 && "scrubbing", !p.counted && "partly counted",
  ].filter(Boolean).join(", ");
}

const table = new Table($("#pools"), [
  { head: "Pool", kind: "name", value: (p) => p.name, cell: (p) => [h("bdi", {}, plain(p.name)), h("small", {}, traits(p)), p.damaged > 0 && badge("error", `${whole(p.damaged)} damaged`)] },
  { head: "Clean PGs", kind: "short", value: (p) => fraction(p.clean_pgs, p.pgs), cell: (p) => badge(p.clean_pgs === p.pgs ? "ok" : "warn", `${p.clean_pgs}/${p.pgs}`) },
  { head: "Objects", kind: "number minor", value: (p) => p.objects, cell: (p) => whole(p.objects) },
  { head: "Stored", kind: "number", value: (p) => p.bytes, cell: (p) => bytes(p.bytes) },
  { head: "Usable", kind: "number", value: (p) => p.usable, cell: (p) => bytes(p.usable) },
  { head: "Fill", kind: "number minor", value: fill, cell: (p) => gauge(fill(p)) },
], { empty: "No pools yet. `shoal pool create NAME` makes one." });

export function drawPools({ status, usage }) {
  const used = new Map((usage.pools ?? []).map((p) => [p.id, p]));
  const pools = (status.pools ?? []).filter((p) => used.has(p.id)).map((p) => ({ ...p, ...used.get(p.id) }));
  // In a list that is cut short, the pools in trouble come first.
  table.update(pools.length > table.first ? pools.toSorted((a, b) => troubled(b) - troubled(a)) : pools);
}
