// The timeline: a row a slot and a column a tick, in which each session's height is its share of the time.
import { h, show } from "./dom.js";
import { colour, percent, sum } from "./format.js";
import { name, swatch } from "./parts.js";

const canvas = document.getElementById("timeline");
const tooltip = document.getElementById("tooltip");
const gutter = 110, axis = 20, nodeGap = 6, legendLength = 12;

let drawn = { rows: [] }; // for the tooltip

export function drawTimeline(snapshot) {
  const nodes = (snapshot.nodes ?? []).filter((node) => node.rows);
  const rowHeight = Math.max(6, Math.min(22, Math.floor(190 / sum(nodes.map((node) => node.rows.length)))));
  const rows = layOut(nodes, rowHeight, snapshot.ticks);
  const width = canvas.clientWidth, height = (rows.at(-1)?.y ?? 0) + rowHeight + axis;
  const tickWidth = (width - gutter) / snapshot.ticks;
  drawn = { snapshot, rows, rowHeight, tickWidth };

  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d"), style = getComputedStyle(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `12px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  const x = (tick) => Math.round(gutter + tick * tickWidth);
  for (const row of rows) {
    pen.fillStyle = style.getPropertyValue("--track");
    pen.fillRect(gutter, row.y, width - gutter, rowHeight - 1);
    row.cells.forEach((stints, tick) => {
      let bottom = row.y + rowHeight - 1;
      for (const { holder, share } of stints) {
        const size = Math.min(Math.max(share * (rowHeight - 1), 1), bottom - row.y);
        pen.fillStyle = colour(holder.session);
        pen.fillRect(x(tick), (bottom -= size), x(tick + 1) - x(tick), size);
      }
    });
    if (row.first === 0) {
      pen.fillStyle = style.color;
      pen.fillText(row.node.name.replace(/^.+(.{15})$/u, "…$1"), 0, row.y + (row.node.rows.length * rowHeight) / 2, gutter - 8);
    }
  }
  pen.fillStyle = style.getPropertyValue("--faint");
  const seconds = snapshot.ticks * snapshot.tickSeconds;
  for (let ago = seconds; ago >= 0; ago -= width < 600 ? 30 : 10) {
    pen.textAlign = ago === seconds ? "left" : ago ? "center" : "right";
    pen.fillText(ago ? `−${ago} s` : "now", x((seconds - ago) / snapshot.tickSeconds), height - axis / 2 + 1);
  }
  show(document.getElementById("legend"), legend(rows));
}

function layOut(nodes, rowHeight, ticks) {
  const rows = [];
  let y = 0;
  for (const node of nodes) {
    let first = 0;
    for (const row of node.rows) {
      const cells = Array.from({ length: ticks }, () => []);
      row.ticks?.forEach((tick, i) => cells[tick].push({ holder: node.holders[row.holders[i]], share: row.shares[i] / 1000 }));
      // The same order in every tick, so that a session's band runs on.
      for (const stints of cells) stints.sort((a, b) => (a.holder.session ?? "").localeCompare(b.holder.session ?? ""));
      rows.push({ node, first, slots: row.slots, y, cells });
      [first, y] = [first + row.slots, y + rowHeight];
    }
    y += nodeGap;
  }
  return rows;
}

// legend names the sessions that have had most of the time shown.
function legend(rows) {
  const totals = new Map();
  for (const row of rows) {
    for (const { holder, share } of row.cells.flat()) {
      totals.set(holder.session, { holder, time: (totals.get(holder.session)?.time ?? 0) + share * row.slots });
    }
  }
  const all = sum(rows.map((row) => row.slots * row.cells.length));
  return [...totals.values()].sort((a, b) => b.time - a.time).slice(0, legendLength).map(({ holder, time }) => label(holder, time / all));
}

function label({ session, service }, share) {
  const known = drawn.snapshot.sessions?.find((s) => s.id === session);
  return h("div", swatch(session), name(known?.service ?? service ?? "others"), h("small", name(known?.name || (session ?? "").slice(0, 6))), ` ${percent(share)}`);
}

canvas.addEventListener("pointermove", (event) => {
  const row = drawn.rows.find(({ y }) => event.offsetY >= y && event.offsetY < y + drawn.rowHeight);
  const tick = Math.floor((event.offsetX - gutter) / drawn.tickWidth);
  const stints = row?.cells[tick];
  tooltip.hidden = !stints;
  if (!stints) return;
  const slots = row.slots > 1 ? `slots ${row.first}–${row.first + row.slots - 1}` : `slot ${row.first}`;
  const ago = (drawn.snapshot.ticks - tick) * drawn.snapshot.tickSeconds;
  show(tooltip, h("div.faint", name(row.node.name), `, ${slots}, ${ago} s ago`), stints.length ? stints.map((s) => label(s.holder, s.share)) : h("div", "idle"));
  tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 24)}px`;
  tooltip.style.top = `${event.clientY + 14}px`;
});
canvas.addEventListener("pointerleave", () => (tooltip.hidden = true));
