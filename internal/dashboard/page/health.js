// The verdict, its causes and remedies, and the progress of recovery.
import { $, h, show } from "./dom.js";
import { bandwidth, capital, count, percent, plain, span } from "./format.js";
import { badge, meter, withCode } from "./widgets.js";

const verdicts = { ok: "Healthy", warn: "Needs attention", error: "In trouble" };
const severities = { ok: "Note", warn: "Warning", error: "Error" };

// drawVerdict claims nothing of a cluster that has not been heard from.
export function drawVerdict({ data, live, age }) {
  if (!data) return;
  const { health, checks, settled, pending } = data.status;
  const [tone, verdict] = live ? [health, verdicts[health]] : ["idle", "Health unknown"];
  for (const t of ["ok", "warn", "error", "idle"]) $("#health").classList.toggle(t, t === tone);
  document.title = `${verdict} · Shoal`;
  show($("#verdict"), badge(tone, verdict));
  let summary = settled ? "Every PG is clean, and nothing has to move." : capital(plain(pending ?? ""));
  if (checks?.length) summary = count(checks.length, "problem");
  show($("#summary"), live ? summary : `${span(age)} ago it was: ${verdicts[health].toLowerCase()}.`);
}

export function drawHealth({ status }) {
  show($("#identity"), `cluster ${status.cluster.slice(0, 8)} · epoch ${status.epoch}`);
  show($("#checks"), (status.checks ?? []).map((check) => h("li", {},
    badge(check.severity, severities[check.severity]),
    h("div", {}, h("p", { class: "cause" }, withCode(plain(check.cause))), h("p", { class: "remedy muted" }, "What to do: ", withCode(plain(check.next)))))));
  show($("#recovery"), status.recovery && recovery(status.recovery));
}

function recovery(r) {
  const done = Math.min(r.fraction, 0.99);
  const facts = [
    `about ${count(r.objects_left, "object")} left in ${count(r.pgs, "PG")}`,
    bandwidth(r.bytes_per_second),
    r.stuck_pgs > 0 && `${count(r.stuck_pgs, "PG")} stuck for lack of room`,
    r.seconds_left > 0 && `about ${span(r.seconds_left)} to go`,
  ];
  const tone = r.stuck_pgs > 0 ? "warn" : "busy";
  return [h("p", {}, h("b", {}, `Recovery: ${percent(done)} done`), h("span", { class: "muted" }, " · ", facts.filter(Boolean).join(" · "))), meter(done, tone)];
}
