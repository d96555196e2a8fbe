// The panels about the grid as a whole: the headline figures, the nodes and the journal.
import { h } from "./dom.js";
import { count, percent, plural, rate } from "./format.js";
import { bar, heading, name, number, pill, table } from "./parts.js";

const stateTones = { alive: "good", draining: "warn", dead: "bad", left: "faint" };
const plottedSeconds = 60;

export function summary({ nodes = [], journal, self, letters }) {
  const states = Object.entries(stateTones).map(([state, tone]) => [nodes.filter((n) => n.state === state).length, state, tone]);
  return [
    states.map(([n, state, tone]) => n > 0 && pill(tone, `${plural(n, "node")} ${state}`)),
    health(journal),
    letters.total > 0 && pill("bad", plural(letters.total, "dead letter")),
    h("span.faint", "seen from ", name(self)),
  ];
}

function health({ leader, tolerates }) {
  return leader ? pill(tolerates ? "good" : "warn", `tolerates ${plural(tolerates, "death")}`) : pill("bad", "no quorum");
}

export function tiles(s) {
  return [
    tile(s, "Tasks", (x) => x.taskRate, rate, "a second"),
    tile(s, "Slots in use", (x) => x.busy / (x.slots || 1), percent, `of ${count(s.slots)}`, 1),
    tile(s, "Backlog", (x) => x.backlog, count, "tasks"),
    tile(s, "Events", (x) => x.eventRate, rate, "a second"),
  ];
}

function tile(snapshot, title, figureOf, format, unit, ceiling) {
  const { history, at } = snapshot;
  const age = (sample) => (Date.parse(at) - Date.parse(sample.at)) / 1000;
  const samples = history.filter((sample) => age(sample) <= plottedSeconds + 2);
  const peak = Math.max(0, ...samples.map(figureOf));
  const points = samples.map((sample) => [plottedSeconds - age(sample), 100 - (94 * figureOf(sample)) / (ceiling || peak || 1)]);
  const plot = points.length > 1 && [
    h("polygon", { points: [[points[0][0], 100], ...points, [plottedSeconds, 100]].join(" ") }),
    h("polyline", { points: points.join(" ") }),
  ];
  return h("div.tile",
    h("div.faint", title),
    h("div.figure", format(figureOf(snapshot)), h("small", unit)),
    h("svg", { viewBox: `0 0 ${plottedSeconds} 102`, preserveAspectRatio: "none" }, h("title", `The last minute; at most ${format(peak)}`), plot));
}

export function nodes({ nodes = [], journal }) {
  const titles = ["Node", "State", "Slots in use", "", "#Instances", "#PEs", "#Events/s", "Journal"];
  return [heading("Nodes"), table(titles, nodes.map((n) => h("tbody", h("tr",
    h("td", name(n.name), n.name !== n.address && h("small", n.address), n.labels.length > 0 && h("div.faint", name(n.labels.join(", ")))),
    h("td", n.silent ? pill("warn", "silent") : pill(stateTones[n.state] ?? "faint", n.state), n.crashes > 0 && pill("warn", plural(n.crashes, "worker exit"))),
    n.silent || n.state === "dead" || n.state === "left" ? h("td", { colspan: 6 }) : nodeFigures(n, journal)))))];
}

function nodeFigures(n, journal) {
  return [
    h("td", bar(n.slots, `Hosts ${(n.services ?? []).join(", ")}`, [n.busy, "background: var(--accent)"])),
    h("td", `${rate(n.busy)} of ${n.slots}`),
    number(count(n.instances)), number(count(n.pes)), number(rate(n.eventRate)),
    // Nodes answer at slightly different times, so one that is under a second behind is level.
    h("td", n.name === journal.leader ? "leader" : n.voter ? "voter" : "replica", n.behind > Math.max(journal.rate, 10) && h("span.warn", `, ${count(n.behind)} behind`)),
  ];
}

export function journal({ journal: j }) {
  const facts = [
    ["Health", health(j)],
    ["Leader", [j.leader ? name(j.leader) : "none", `, of ${plural(j.voters, "voter")}`]],
    ["Term", count(j.term)],
    ["Entries", `${count(j.committed)}, ${rate(j.rate)} a second`],
  ];
  return [heading("Journal"), h("dl", facts.map(([term, value]) => [h("dt", term), h("dd", value)]))];
}
