// Polls, and hands what comes to the panels.
import { adoptToken } from "./api.js";
import { drawEvents } from "./events.js";
import { drawFreshness } from "./freshness.js";
import { drawHealth, drawVerdict } from "./health.js";
import { drawImages } from "./images.js";
import { drawMonitors } from "./monitors.js";
import { drawOSDs } from "./osds.js";
import { drawPlots } from "./plots.js";
import { drawPools } from "./pools.js";
import { drawSpeedtest } from "./speedtest.js";
import { refresh, state } from "./state.js";
import "./theme.js";
import { drawTiles } from "./tiles.js";
import { drawSlowOps, drawTop } from "./top.js";

const panels = {
  cluster: [drawHealth, drawTiles, drawOSDs, drawMonitors, drawPools],
  load: [drawTop],
  slow: [drawSlowOps],
  images: [drawImages],
  events: [drawEvents],
};

// tick draws what changes with time alone.
function tick() {
  drawFreshness(state);
  drawVerdict(state.feeds.cluster);
  drawPlots(state);
  drawSpeedtest();
}

async function poll() {
  const ageing = setInterval(tick, 1000); // Goes on while a request hangs.
  const changed = await refresh();
  clearInterval(ageing);
  const { cluster } = state.feeds;
  setTimeout(poll, cluster.data || cluster.error || state.failure ? 1000 : 200);
  for (const name of changed) for (const draw of panels[name]) draw(state.feeds[name].data);
  tick();
}

// A new token means a new process, whose serials and clock start afresh.
addEventListener("hashchange", () => adoptToken() && location.reload());
addEventListener("storage", (event) => event.key === "token" && location.reload());
document.addEventListener("visibilitychange", tick); // A phone freezes a page that is out of sight.

adoptToken();
poll();
