const byId = (id) => document.getElementById(id);

/** Append an SVG element. Text goes in as text, never as markup. */
function add(parent, tag, attributes, text = "") {
  const made = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

/** Path data for a line through some points, and for a dot (a round cap) on each. */
const lineThrough = (xs, ys) => xs.map((x, i) => `${i ? "L" : "M"}${x} ${ys[i]}`).join("");
const dotsOn = (xs, ys) => xs.map((x, i) => `M${x} ${ys[i]}h0.01`).join("");

/** Make an HTML element that holds some text and other elements. */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function format(number, digits = 6) {
  if (!Number.isFinite(number)) return "overflow";
  const rounded = Number(number.toPrecision(digits));
  const isPlain = rounded === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e7);
  return isPlain ? String(rounded) : rounded.toExponential();
}

const grouped = (number) => number.toLocaleString("en", { maximumFractionDigits: 5 });
