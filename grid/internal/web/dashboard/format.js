// Figures as text, and the colours of sessions.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => whole.format(n);
export const rate = (n) => short.format(n < 10 ? Math.round(n * 10) / 10 : n);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (part) => (part > 0 && part < 0.005 ? "<1%" : `${Math.round(100 * part)}%`);
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(n || 1) / 10), 4);
  return `${(n / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "s"];
  const n = Math.max(seconds / size, 0);
  return `${n < 10 ? +n.toFixed(1) : Math.round(n)} ${unit}`;
}

// No red, which is for failures.
const palette = ["#3b7dd8", "#f09a37", "#35a77c", "#9a6bd6", "#3dbbd1", "#e07bb5", "#a9b53a", "#a6764f", "#5559b8", "#e3c436"];
const colours = new Map();

// colour gives a new session the colour that fewest others on the page have.
export function colour(session) {
  if (!session) return "#98a2b0";
  if (!colours.has(session)) {
    const uses = palette.map((c) => [...colours.values()].filter((used) => used === c).length);
    colours.set(session, palette[uses.indexOf(Math.min(...uses))]);
  }
  return colours.get(session);
}

// keepColours frees those of all other sessions.
export function keepColours(sessions) {
  for (const session of colours.keys()) {
    if (!sessions.has(session)) colours.delete(session);
  }
}
