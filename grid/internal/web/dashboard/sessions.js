// The panel of sessions.
import { h } from "./dom.js";
import { clock, colour, count, duration, plural, rate } from "./format.js";
import { bar, disclosure, empty, heading, name, number, pill, swatch, table } from "./parts.js";

const titles = ["Session", "Progress", "#Done", "#Running", "#Waiting", "#Failed", "#Tasks/s", "#Per task", "#Time left", "#Version", "Warm on", "#Age"];

export function sessions({ sessions = [], openSessions, at }) {
  const listed = sessions.filter((s) => !s.ended).length;
  return [
    heading("Sessions", `${count(openSessions)} open${listed < openSessions ? `, of which ${listed} are shown` : ""}`),
    sessions.length ? table(titles, sessions.map((s) => session(s, at))) : empty("No session is open."),
  ];
}

function session(s, now) {
  const waiting = s.ended ? 0 : Math.max(s.submitted - s.done - s.failed - s.running, 0);
  const fill = `background: ${colour(s.id)}`;
  const notes = [s.trouble && h("div.trouble.warn", { title: s.trouble }, s.trouble), failures(s)].filter(Boolean);
  return h(s.ended ? "tbody.ended" : "tbody", { "data-key": s.id },
    h("tr",
      h("td", swatch(s.id), name(s.service), h("small", { title: `${s.id} on ${s.node}` }, s.name ? name(s.name) : s.id.slice(0, 6)), " ", marks(s)),
      h("td", bar(s.submitted, `${count(s.done + s.failed)} of ${count(s.submitted)}`, [s.done, fill], [s.failed, "background: var(--bad)"], [s.running, `${fill}; opacity: .4`])),
      number(count(s.done)), number(count(s.running)), number(count(waiting)), number(count(s.failed), s.failed ? "bad" : ""),
      number(s.ended ? "" : rate(s.rate)),
      number(s.taskSeconds ? duration(s.taskSeconds) : ""),
      number(waiting && s.rate ? duration((waiting + s.running) / s.rate) : ""),
      number(count(s.version)),
      h("td", name((s.warm ?? []).join(", "))),
      number(duration((Date.parse(s.ended ?? now) - Date.parse(s.opened)) / 1000))),
    notes.length > 0 && h("tr", h("td.note", { colspan: titles.length }, notes)));
}

function marks(s) {
  if (s.ended) return pill("faint", `ended ${clock(s.ended)}`);
  return [
    s.name !== "" && pill("faint", s.attached ? "durable" : "detached"),
    s.name !== "" && !s.attached && s.uncollected > 0 && pill("faint", `${count(s.uncollected)} uncollected`),
    s.priority !== 0 && pill("faint", `priority ${s.priority}`),
    s.nested > 0 && pill("faint", `${count(s.nested)} nested`),
  ];
}

function failures({ failures }) {
  if (!failures) return null;
  const text = (f) => `${clock(f.at)}  task ${f.task} on ${f.node}, ${plural(f.attempts, "attempt")}\n${f.error}\n\n${f.stack}`.trimEnd();
  const line = [h("span.faint", `${clock(failures[0].at)} task ${failures[0].task}`), h("span.bad", failures[0].error)];
  return disclosure("failures", line, ...failures.map(text));
}
