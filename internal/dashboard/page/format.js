// Puts figures and names into words.

export const whole = (n) => Math.round(n).toLocaleString("en-US");
export const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
export const decimal = (n) => (n >= 100 ? whole(n) : String(Number(n.toPrecision(n >= 1 ? 3 : 2))));
export const millis = (ms) => (ms >= 1000 ? `${decimal(ms / 1000)} s` : `${decimal(ms)} ms`);
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const fraction = (part, all) => (all > 0 ? Math.min(1, part / all) : 0);

// Rounded down, so that 100% is never shown early.
export const percent = (share) => `${Math.floor(share * 100)}%`;

export function bytes(n) {
  let unit = 0;
  for (; n >= 1023.95; unit++) n /= 1024;
  return `${Number(n.toFixed(unit ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][unit]}`;
}

export const bandwidth = (n) => `${bytes(n)}/s`;

export function span(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
  if (seconds < 72 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  const day = today ? "" : date.toLocaleDateString(undefined, { month: "short", day: "numeric" }) + " ";
  return day + date.toLocaleTimeString("en-GB");
}

// plain spells out what is invisible or turns text around, so that one name cannot
// pass for another. The two joiners are part of ordinary words and of emoji.
export const plain = (text) =>
  text.replace(/(?![\n\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

export const byName = new Intl.Collator("en", { numeric: true }).compare;
