/** Put a moving part on its panel. Returns the function that draws it at a frame. */
function addPart(view, part) {
  const path = add(view, "path", {
    fill: "none",
    stroke: part.color,
    opacity: part.opacity,
    "stroke-width": part.width,
    "stroke-dasharray": part.dashes,
    "stroke-linecap": part.isCloud ? "round" : "butt",
    "stroke-linejoin": "round",
  });
  if (part.heights) {
    const trace = part.isCloud ? dotsOn : lineThrough;
    return (frame) => path.setAttribute("d", trace(part.x, part.heights[frame]));
  }
  const head = add(view, "circle", { r: 13, fill: part.color, stroke: "white", "stroke-width": 3 });
  return (frame) => {
    const length = part.lengths[frame];
    path.setAttribute("d", lineThrough(part.x.slice(0, length), part.y));
    head.setAttribute("cx", part.x[length - 1]);
    head.setAttribute("cy", part.y[length - 1]);
  };
}

function startPlayer(panels, captions) {
  const views = document.querySelectorAll("#player .window");
  const painters = panels.flatMap(({ parts }, i) => parts.map((part) => addPart(views[i], part)));
  const [position, play] = [byId("frame"), byId("play")];
  const last = captions.length - 1;
  let timer = null;

  function show(frame) {
    position.value = frame; // The input keeps it in range.
    for (const paint of painters) paint(position.valueAsNumber);
    byId("caption").value = captions[position.valueAsNumber];
  }
  function pause() {
    clearInterval(timer);
    timer = null;
    play.textContent = "Play";
  }
  function advance() {
    show(position.valueAsNumber + 1);
    if (position.valueAsNumber === last) pause();
  }
  function moveBy(frames) {
    pause();
    show(position.valueAsNumber + frames);
  }

  play.addEventListener("click", () => {
    if (timer !== null) return pause();
    if (position.valueAsNumber === last) show(0);
    play.textContent = "Pause";
    timer = setInterval(advance, Math.min(700, 7000 / captions.length));
  });
  byId("back").addEventListener("click", () => moveBy(-1));
  byId("forward").addEventListener("click", () => moveBy(1));
  position.addEventListener("input", () => moveBy(0));
  show(last);
}
