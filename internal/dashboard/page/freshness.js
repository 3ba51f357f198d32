// Says whether the page is live, and marks every panel that is not.
import { $, show } from "./dom.js";
import { plain, span } from "./format.js";
import { badge, withCode } from "./widgets.js";

function trouble({ link, feeds: { cluster } }) {
  if (link === "unauthorized") {
    return [cluster.data ? "The dashboard was restarted." : "This page needs its token.", "Open the whole URL that `shoal dashboard` printed."];
  }
  if (link === "down") return ["The dashboard's process is not answering.", "Check that `shoal dashboard` is running, and can be reached."];
  if (cluster.error || (cluster.data && !cluster.live)) return ["The cluster's monitors are not answering.", cluster.error && `(${plain(cluster.error)})`];
  return null;
}

export function drawFreshness(state) {
  const { cluster } = state.feeds;
  const [what, more] = trouble(state) ?? [];
  const known = cluster.data !== null;
  $("main").hidden = $("nav").hidden = !known;
  $("#notice").hidden = known;
  show($("#notice"), !known && (what ? [what, " ", withCode(more)] : "Asking the cluster…"));

  $("#alarm").hidden = !known || !what;
  show($("#alarm strong"), known && what);
  show($("#alarm span"), known && what && [`The grey panels are ${span(cluster.age)} old. `, withCode(more)]);
  show($("#pulse"), known && (cluster.live ? badge("ok", "Live") : badge("error", `${span(cluster.age)} old`)));

  for (const section of document.querySelectorAll("[data-feed]")) {
    const feed = state.feeds[section.dataset.feed];
    section.classList.toggle("stale", feed.data !== null && !feed.live);
    const lag = $(".lag", section);
    if (lag) show(lag, describeLag(feed, state.link));
  }
}

function describeLag(feed, link) {
  const why = link === "up" ? plain(feed.error) : "";
  if (feed.data === null) return why && `Not available: ${why}`;
  return !feed.live && `Not live: ${span(feed.age)} old. ${why}`;
}
