// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

const svgTags = new Set(["svg", "rect", "polygon", "polyline", "title"]);

// h makes an element. Its tag may name classes, as in "td.number". Children that are false or missing are left out.
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) setAttribute(element, name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null);

function setAttribute(element, name, value) {
  if (name === "style") element.style.cssText = value; // the content policy forbids the attribute
  else element.setAttribute(name, value);
}

// show changes only what differs, so that open stacks, selections and scrolling survive each second's news.
// An element with a data-key keeps its identity when it moves.
export function show(parent, ...children) {
  const wanted = present(children);
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.children].filter(keyOf)) {
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  wanted.forEach((fresh, i) => {
    const here = parent.childNodes[i] ?? null;
    const old = keyOf(fresh) ? keyed.get(keyOf(fresh)) : !keyOf(here) && here?.nodeName === fresh.nodeName && here;
    keyed.delete(keyOf(fresh));
    if (old !== here) parent.insertBefore(old || fresh, here);
    if (old) update(old, fresh);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

const keyOf = (node) => node?.dataset?.key;

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  // What is open is being read, so it stays even when newer entries have pushed it out.
  const reading = [...old.children].filter((child) => child.open && ![...fresh.children].some((other) => keyOf(other) === keyOf(child)));
  show(old, [...fresh.childNodes], reading.map((child) => child.cloneNode(true)));
}
