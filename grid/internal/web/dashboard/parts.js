// What the panels are made of.
import { h } from "./dom.js";
import { colour } from "./format.js";

// name is for users' text, which may be of any length and direction.
export const name = (text) => h("span.name", { title: text }, text);
export const pill = (tone, text) => h(`span.pill.${tone}`, text);
export const swatch = (session) => h("span.swatch", { style: `background: ${colour(session)}` });
export const heading = (title, note) => h("h2", title, h("small", note));
export const empty = (text) => h("p.empty", text);
export const number = (text, tone = "") => h(`td.number.${tone}`, text);

// table takes a tbody for each entry. A title that starts with # is of a column of numbers.
export function table(titles, bodies) {
  const head = titles.map((title) => (title.startsWith("#") ? h("th.number", title.slice(1)) : h("th", title)));
  return h("table", h("thead", h("tr", head)), bodies);
}

// bar takes pairs of an amount and its style. An amount above zero is always wide enough to see.
export function bar(total, title, ...parts) {
  const shown = parts.filter(([amount]) => amount > 0);
  return h("div.bar", { title }, shown.map(([amount, style]) => h("span", { style: `width: ${(100 * amount) / total}%; min-width: 2px; ${style}` })));
}

// disclosure is a line that opens to show some texts.
export function disclosure(key, line, ...texts) {
  return h("details", { "data-key": key }, h("summary", line), texts.filter(Boolean).map((text) => h("pre", text)));
}
