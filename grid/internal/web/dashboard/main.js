// Fetches a snapshot each second while the page is visible, and shows it.
import { h, show } from "./dom.js";
import { elements, letters, queues } from "./elements.js";
import { clock, keepColours } from "./format.js";
import { journal, nodes, summary, tiles } from "./overview.js";
import { sessions } from "./sessions.js";
import { drawTimeline } from "./timeline.js";

const interval = 1000, patience = 10000;
const warnings = ({ warnings = [] }) => warnings.map((text) => h("div", text));
const panels = { summary, warnings, tiles, sessions, elements, nodes, journal, queues, letters };
const pause = document.getElementById("pause");

let snapshot, paused = false;

function render() {
  if (!snapshot) return;
  const holders = (snapshot.nodes ?? []).flatMap((node) => node.holders ?? []);
  keepColours(new Set([...(snapshot.sessions ?? []).map((s) => s.id), ...holders.map((holder) => holder.session)]));
  for (const [id, panel] of Object.entries(panels)) show(document.getElementById(id), panel(snapshot));
  drawTimeline(snapshot);
}

function report(tone, text) {
  Object.assign(document.getElementById("liveness"), { className: tone, textContent: text });
  document.body.classList.toggle("stale", tone === "bad");
}

async function refresh() {
  let latest;
  try {
    const response = await fetch("dashboard/snapshot", { signal: AbortSignal.timeout(patience) });
    if (response.status === 401) return report("bad", "the token has changed: open the link that the node prints");
    latest = await response.json();
  } catch {
    return report("bad", `no answer from the node${snapshot ? ` since ${clock(snapshot.at)}` : ""}`);
  }
  if (paused) return;
  snapshot = latest;
  render();
  report("good", "live");
}

async function poll() {
  const next = performance.now() + interval;
  try {
    if (!paused && !(document.hidden && snapshot)) await refresh();
  } finally {
    setTimeout(poll, next - performance.now());
  }
}

pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
  report("faint", paused ? "paused" : "connecting");
});
addEventListener("resize", render);
history.replaceState(null, "", location.pathname); // takes the token out of the address bar
poll();
