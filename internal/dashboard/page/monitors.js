// The table of monitors.
import { $ } from "./dom.js";
import { bytes, plain } from "./format.js";
import { Table } from "./table.js";
import { badge } from "./widgets.js";

function role(m) {
  if (!m.in_quorum) return ["error", "out of quorum"];
  if (m.learner) return ["busy", "joining"];
  return ["ok", m.leader ? "leader" : "follower"];
}

const table = new Table($("#monitors"), [
  { head: "Monitor", kind: "name", value: (m) => `mon.${m.id}` },
  { head: "State", kind: "short", value: (m) => role(m)[1], cell: (m) => badge(...role(m)) },
  { head: "Address", kind: "text", value: (m) => plain(m.host ? `${m.addr} (${m.host})` : m.addr) },
  { head: "Disk free", kind: "number minor", value: (m) => m.free, cell: (m) => (m.free < 0 ? "?" : bytes(m.free)) },
], { empty: "No monitors." });

export const drawMonitors = ({ status }) => table.update(status.monitors);
