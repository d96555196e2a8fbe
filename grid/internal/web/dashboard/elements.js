// The panels of PE types, queues and dead letters.
import { h } from "./dom.js";
import { bytes, clock, count, percent, plural, rate, sum } from "./format.js";
import { disclosure, empty, heading, name, number, pill, table } from "./parts.js";

const namedNodes = 4;
// A shard is hot if it has this many times its even share of a type's events, and enough of them to rule out chance.
const hotFactor = 4, leastHotRate = 5;

export function elements({ elements = [] }) {
  const titles = ["Type", "#PEs", "By node", "#Events/s", "Events by shard", "Hot shards", "#Dead letters"];
  return [heading("Processing elements"), elements.length ? table(titles, elements.map(element)) : empty("No node hosts a PE type.")];
}

function element(e) {
  const byNode = Object.entries(e.pes);
  if (byNode.length > namedNodes) byNode.sort((a, b) => b[1] - a[1]);
  const hotRate = Math.max((hotFactor * e.rate) / e.heat.length, leastHotRate);
  const hot = (e.hot ?? []).filter((shard) => shard.rate > hotRate);
  return h("tbody", h("tr",
    h("td", name(e.name), e.volatile && pill("faint", "volatile"), e.moving > 0 && pill("warn", `${e.moving} moving`), e.lost > 0 && pill("bad", `${plural(e.lost, "shard")} lost`)),
    number(count(sum(Object.values(e.pes)))),
    h("td", { title: byNode.map(([node, n]) => `${node}: ${count(n)}`).join("\n") },
      byNode.slice(0, namedNodes).map(([node, n]) => [h("small", name(node)), ` ${rate(n)}\u2002`]),
      byNode.length > namedNodes && h("small", `and ${byNode.length - namedNodes} more`)),
    number(rate(e.rate)),
    h("td", heat(e.heat, hotRate)),
    h("td", hot.map((s) => h("span.pill.warn", { title: `On ${s.node}: ${rate(s.rate)} events a second, ${plural(s.pes, "PE")}` },
      `${s.index}: ${percent(Math.min(s.rate / e.rate, 1))}`))),
    number(count(e.letters), e.letters ? "bad" : "")));
}

// heat has a column a shard. Heights go by the square root, or one hot shard would flatten the rest.
function heat(rates, hotRate) {
  const peak = Math.max(hotRate, ...rates);
  const columns = rates.map((r, i) => r > 0 &&
    h(r > hotRate ? "rect.hot" : "rect", { x: i, y: 1 - Math.sqrt(r / peak), width: 1, height: 1 }, h("title", `Shard ${i}: ${rate(r)} a second`)));
  return h("svg.heat", { viewBox: `0 0 ${rates.length} 1`, preserveAspectRatio: "none", "shape-rendering": "crispEdges" }, columns);
}

export function queues({ queues = [], queueCount, waiting }) {
  const rows = queues.map((q) => h("tbody", h("tr",
    h("td", name(q.name), q.expired > 0 && pill("warn", `${count(q.expired)} expired`), q.missed > 0 && pill("warn", `${count(q.missed)} missed`)),
    number(count(q.waiting)), number(bytes(q.bytes)), number(count(sum(q.copies.map((c) => c.listeners)))))));
  return [
    heading("Queues", `${plural(waiting, "message")} waiting${queues.length < queueCount ? `; the fullest of ${count(queueCount)} are shown` : ""}`),
    rows.length ? table(["Queue", "#Waiting", "#Size", "#Listeners"], rows) : empty("No queue has a message or a listener."),
  ];
}

export function letters({ letters: { at, total, latest = [] } }) {
  const shown = latest.length < total ? `, of which ${latest.length} are shown` : "";
  return [
    heading("Dead letters", at && `${count(total)} at ${clock(at)}${shown}`),
    latest.length ? h("div", latest.map(letter)) : empty(at ? "There are none." : "They have not been read yet."),
  ];
}

function letter(l) {
  const to = l.pe ? [l.pe, l.key] : [l.queue || l.stream, l.procedure];
  const line = [h("span.faint", clock(l.at)), to.filter(Boolean).map(name), h("span.bad", l.error)];
  return disclosure(l.id, line, `${l.id}  ${l.stream || l.procedure}\n${l.event}`, `${l.error}\n\n${l.stack}`.trimEnd());
}
