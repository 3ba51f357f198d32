// The four figures under the verdict.
import { $, h, show } from "./dom.js";
import { bytes, fraction, percent, whole } from "./format.js";
import { osdState } from "./osds.js";
import { breakdown, figure, meter } from "./widgets.js";

const pgTones = { clean: "ok", recovering: "busy", peering: "idle", unknown: "idle", degraded: "warn", down: "error" };

function tally(states) {
  const parts = new Map();
  for (const { name, tone } of states) parts.set(name, { name, tone, n: (parts.get(name)?.n ?? 0) + 1 });
  return [...parts.values()].sort((a, b) => b.n - a.n);
}

export function drawTiles({ status, usage }) {
  const osds = status.osds ?? [];
  show($("#tile-osds div"), figure(whole(osds.filter((o) => o.up).length), `of ${whole(osds.length)} up`), breakdown(tally(osds.map(osdState))));

  const voting = status.monitors.filter((m) => m.in_quorum && !m.learner).length;
  show($("#tile-monitors div"), figure(voting, `of ${status.monitors.length} in quorum`),
    breakdown([{ tone: "ok", name: "voting", n: voting }, { tone: "error", name: "out of quorum", n: status.monitors.length - voting }]));

  const pgs = Object.entries({ ...pgTones, ...status.pgs }).map(([name]) => ({ name, tone: pgTones[name] ?? "idle", n: status.pgs?.[name] ?? 0 }));
  const all = pgs.reduce((sum, p) => sum + p.n, 0);
  show($("#tile-pgs div"), figure(whole(status.pgs?.clean ?? 0), `of ${whole(all)} clean`), breakdown(pgs));

  const fill = fraction(usage.used, usage.used + usage.room);
  show($("#tile-space div"), figure(percent(fill), "full"), meter(fill),
    h("ul", { class: "legend" }, h("li", {}, `${bytes(usage.used)} used`), h("li", {}, `${bytes(usage.room)} free`)));
}
