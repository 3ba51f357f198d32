// The cluster's log, newest first.
import { $, h } from "./dom.js";
import { clock, count, plain } from "./format.js";
import { Table } from "./table.js";
import { badge, withCode } from "./widgets.js";

const levels = { ok: "info", warn: "warning", error: "error" };

const table = new Table($("#events"), [
  { head: "Time", kind: "short muted", value: (e) => e.seq, cell: (e) => clock(e.time) },
  { head: "Level", kind: "short muted", value: (e) => levels[e.severity], cell: (e) => (e.severity === "ok" ? "info" : badge(e.severity, levels[e.severity])) },
  { head: "Event", kind: "text wide", value: (e) => e.message, cell: (e) => [withCode(plain(e.message)), e.skipped && h("small", {}, `after ${count(e.skipped, "similar event")}`)] },
], { empty: "Nothing has happened yet." });

export const drawEvents = (events) => table.update(events.toReversed());
