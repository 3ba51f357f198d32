// The speed test's button and results. All tabs show the same test.
import { call } from "./api.js";
import { $, h, show } from "./dom.js";
import { bandwidth, bytes, clock, decimal, millis, plain } from "./format.js";
import { state } from "./state.js";
import { badge, figure, meter, withCode } from "./widgets.js";

const button = $("#speedtest button");
let refusal = "";

function peak(p) {
  const rates = [`${decimal(p.ops_per_second)} ops/s`, bandwidth(p.bytes_per_second)];
  const [main, other] = p.size >= 1 << 20 ? rates.reverse() : rates;
  return h("li", {}, h("h3", {}, `${p.op} ${bytes(p.size)}`), figure(main, p.limited && "or more"),
    h("p", { class: "muted" }, `${other}, ${p.concurrency} in flight, p99 ${millis(p.latency_ms.p99)}`));
}

function headline(test) {
  const started = test.started && clock(test.started);
  const line = (tone, word, rest) => h("p", {}, badge(tone, word), h("span", { class: "muted" }, " ", rest));
  switch (test.state) {
    case "running":
      if (state.link !== "up") return line("idle", "Unknown", "It was running when the dashboard last answered.");
      return [line("busy", "Running", test.doing), meter((test.results?.length ?? 0) / test.parts, "busy")];
    case "done":
      return line("ok", "Done", `The best rates from the dashboard's host at ${started}, with size ${test.copies}.`);
    case "stopped":
      return line("idle", "Stopped", `It began at ${started}.`);
    case "failed":
      return line("error", "Failed", `It began at ${started}.`);
  }
  return h("p", { class: "muted" }, "Puts and gets small and large objects as fast as the cluster takes them, in a pool that it removes afterwards. It takes about a minute, and slows other clients meanwhile.");
}

export function drawSpeedtest() {
  const test = state.speedtest;
  const running = test.state === "running";
  show(button, running ? "Stop" : "Run speed test");
  button.disabled = running ? state.link !== "up" : !state.feeds.cluster.live;
  show($("#speedtest .report"), headline(test),
    h("p", { class: "failure", role: "alert" }, withCode(plain(refusal || test.error || ""))),
    h("ul", { class: "peaks" }, (test.results ?? []).map(peak)));
}

button.addEventListener("click", async (event) => {
  if (event.detail > 1) return; // A double click would stop what it has started.
  try {
    state.speedtest = await call(state.speedtest.state === "running" ? "DELETE" : "POST", "speedtest");
    refusal = "";
  } catch (error) {
    refusal = error.message;
    setTimeout(() => (refusal = ""), 10_000);
  }
  drawSpeedtest();
});
