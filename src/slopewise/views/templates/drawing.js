const byId = (id) => document.getElementById(id);

/** Append an SVG element. Text goes in as text, never as markup. */
function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

/** Path data for a line through some points, and for a dot (a round cap) on each. */
const lineThrough = (xs, ys) => xs.map((x, i) => `${i ? "L" : "M"}${x} ${ys[i]}`).join("");
const dotsOn = (xs, ys) => xs.map((x, i) => `M${x} ${ys[i]}h0.01`).join("");
