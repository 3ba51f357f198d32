// Who loads the cluster, and which ops are slow.
import { $, h, show } from "./dom.js";
import { bandwidth, count, decimal, millis, plain, span, whole } from "./format.js";
import { Table } from "./table.js";
import { badge, meter } from "./widgets.js";

const section = $("#top");
let top = null;

const process = (c) => plain(`${c.program} (${c.pid}) on ${c.addr}`);
const named = (name, detail) => [h("bdi", {}, name), detail && h("small", {}, detail)];

// Each gives a row's name, and a line of detail.
const describe = {
  clients: (r) => [plain(r.key), process(r)],
  images: (r) => [plain([r.pool, r.namespace, r.image].filter(Boolean).join("/"))],
  pools: (r) => [plain(r.pool)],
  osds: (r) => [`osd.${r.osd}`, `queue ${millis(r.queue_ms)}, disk ${millis(r.disk_ms)}, replicas ${millis(r.replica_ms)}`],
};

const load = new Table(section, [
  { head: "Name", kind: "name", value: (r) => r.name, cell: (r) => [named(r.name, r.detail), r.capped && badge("warn", "capped")] },
  { head: "Ops/s", kind: "number", value: (r) => r.iops, cell: (r) => [decimal(r.iops), meter(r.share, "busy")] },
  { head: "Read", kind: "number", value: (r) => r.read_bytes_per_second, cell: (r) => bandwidth(r.read_bytes_per_second) },
  { head: "Write", kind: "number", value: (r) => r.write_bytes_per_second, cell: (r) => bandwidth(r.write_bytes_per_second) },
  { head: "Latency", kind: "number minor", value: (r) => r.latency_ms, cell: (r) => millis(r.latency_ms) },
], { empty: "No ops in the last few seconds.", first: 5 });

function draw() {
  const by = $("[name=top-by]:checked", section).value;
  load.update((top?.[by] ?? []).map((r) => {
    const [name, detail] = r.other ? ["all others"] : describe[by](r);
    return { ...r, name, detail, share: r.iops / (top.total.iops || 1) };
  }));
}

section.addEventListener("input", draw);

export function drawTop(sample) {
  top = sample;
  draw();
  const silent = top.silent_osds ?? [];
  const who = silent.length > 5 ? count(silent.length, "OSD") : silent.map((id) => `osd.${id}`).join(", ");
  show($("#unheard"), who && `No answer from ${who}: these figures and the plots leave that load out.`);
}

const slow = new Table($("#slow"), [
  { head: "Waiting", kind: "number", value: (op) => op.age_seconds, cell: (op) => span(op.age_seconds) },
  { head: "For", kind: "name", value: (op) => plain(op.detail) },
  { head: "At", kind: "short", value: (op) => `osd.${op.osd}` },
  { head: "Op", kind: "text", value: (op) => plain(`${op.kind} ${[op.pool, op.namespace, op.object].filter(Boolean).join("/")}`) },
  { head: "Client", kind: "text minor", value: (op) => `${plain(op.client.key)}, ${process(op.client)}` },
], { empty: "None.", first: 5 });

export function drawSlowOps({ ops, total }) {
  $("#slow").hidden = total === 0;
  show($("#slow h2"), `Slow ops: ${whole(total)}`);
  slow.update(ops);
}
