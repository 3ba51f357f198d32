// The button that overrides the system's choice of light or dark.
import { $ } from "./dom.js";

const themes = ["auto", "light", "dark"];
const root = document.documentElement;

function apply(theme) {
  root.dataset.theme = theme;
  $("#theme").textContent = `Theme: ${theme}`;
}

apply("auto");
$("#theme").addEventListener("click", () => apply(themes[(themes.indexOf(root.dataset.theme) + 1) % themes.length]));
try {
  apply(themes.find((theme) => theme === localStorage.getItem("theme")) ?? "auto");
  $("#theme").addEventListener("click", () => localStorage.setItem("theme", root.dataset.theme));
} catch {
  // Storage is turned off, so the choice lasts until the page is reloaded.
}
