// What the page knows, and how old that is.
import { call, Unauthorized } from "./api.js";

const historySeconds = 300;
const silence = 4; // Seconds without an answer after which the process counts as gone.

// One of these clocks stands still while the machine sleeps, and the other may be set back.
const stamp = () => [performance.now(), Date.now()];
const since = ([steady, wall]) => Math.max(performance.now() - steady, Date.now() - wall) / 1000;

class Feed {
  serial = 0;
  data = null;
  error = "";
  #age = 0;
  #maxAge = 0;
  #asked = stamp();

  // absorb reports whether the data is new. A reading with none leaves what was there to grow old.
  absorb(reading, asked) {
    this.error = reading.error ?? "";
    if (!reading.serial) return false;
    [this.serial, this.#age, this.#maxAge, this.#asked] = [reading.serial, reading.age, reading.max_age, asked];
    this.data = reading.data ?? this.data;
    return Boolean(reading.data);
  }

  get age() { return this.#age + since(this.#asked); }

  // The extra second is that between two polls.
  get live() { return this.data !== null && !this.error && state.link === "up" && this.age <= this.#maxAge + 1; }
}

export const state = {
  feeds: { cluster: new Feed(), load: new Feed(), slow: new Feed(), images: new Feed(), events: new Feed() },
  history: [], // Points of load, oldest first.
  speedtest: {},
  failure: null,
  answered: stamp(),
  serverTime: 0,

  // link is "up", "down" or "unauthorized".
  get link() {
    if (this.failure instanceof Unauthorized) return "unauthorized";
    return this.failure || since(this.answered) > silence ? "down" : "up";
  },

  // now is the time on the clock of the history's points.
  get now() { return this.serverTime + since(this.answered); },
};

// refresh asks for what has changed, and returns the names of the feeds that have.
export async function refresh() {
  const feeds = Object.entries(state.feeds);
  const query = new URLSearchParams(feeds.map(([name, feed]) => [name, feed.serial]));
  query.set("history", state.history.at(-1)?.serial ?? 0);
  const asked = stamp();
  let reply;
  try {
    reply = await call("GET", `state?${query}`);
  } catch (error) {
    state.failure = error;
    return [];
  }
  Object.assign(state, { failure: null, answered: stamp(), serverTime: reply.now, speedtest: reply.speedtest });
  state.history = [...state.history, ...reply.history].filter((p) => p.time >= reply.now - historySeconds);
  return feeds.filter(([name, feed]) => feed.absorb(reply[name], asked)).map(([name]) => name);
}
