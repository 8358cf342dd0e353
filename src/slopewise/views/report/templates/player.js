/** A curve's or a cloud's heights at one row of its history. */
function heightsAt({ x, basis, unit, weights }, row) {
  return x.map((_, i) => Math.round(unit * basis.reduce((sum, axis, k) => sum + weights[row][k] * axis[i], 0)));
}

/** Put a moving part on its panel. Returns the function that draws it at a row of its history. */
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
  if (part.basis) {
    const trace = part.isCloud ? dotsOn : lineThrough;
    return (row, isGone) => path.setAttribute("d", isGone ? "" : trace(part.x, heightsAt(part, row)));
  }
  const head = add(view, "circle", { r: 8 + part.width, fill: part.color, stroke: "white", "stroke-width": 3 });
  return (row, isGone) => {
    const last = Math.min(row, part.x.length - 1);
    path.setAttribute("d", lineThrough(part.x.slice(0, last + 1), part.y));
    head.setAttribute("visibility", isGone || last < 0 ? "hidden" : "visible");
    head.setAttribute("cx", part.x[last] ?? 0);
    head.setAttribute("cy", part.y[last] ?? 0);
  };
}

/** One run's name and loss, if it has company, and its parameters. */
function describeRun(run, row, isGone, measure, isAlone) {
  const reading = (name, values) =>
    element("span", `${name} `, element("b", Array.isArray(values) ? format(values[row]) : values));
  const heading = isAlone ? [] : [element("strong", run.name)];
  if (isGone) return element("p", ...heading, element("span", "has diverged"));
  const figures = [...(isAlone ? [] : [[measure, run.readings]]), ...run.parameters];
  return element("p", ...heading, ...figures.flatMap((figure) => [" ", reading(...figure)]));
}

/** Lay out one target's descent. Returns its last and its opening frame, and the function that shows one. */
function stage({ clock, measure, runs, panels }, target) {
  const views = document.querySelectorAll(`#player [data-target="${target}"] .window`);
  const parts = panels.flatMap((parts, i) => parts.map((part) => [part.run, addPart(views[i], part)]));
  const times = [...new Set(runs.flatMap((run) => run.times))].sort((a, b) => a - b);
  const isAlone = runs.length === 1;

  function show(frame) {
    const time = times[frame];
    const rows = runs.map((run) => Math.max(run.times.findLastIndex((own) => own <= time), 0));
    const isGone = runs.map((run) => run.diverged && time > run.times.at(-1));
    for (const [run, paint] of parts) paint(rows[run], isGone[run]);
    const reading = isAlone ? `, ${measure} ${format(runs[0].readings[rows[0]])}` : "";
    byId("caption").value = `${clock} ${grouped(time)} of ${grouped(times.at(-1))}${reading}`;
    byId("parameters").replaceChildren(...runs.map((run, k) => describeRun(run, rows[k], isGone[k], measure, isAlone)));
  }
  // A descent that blew up ends out of sight, so it opens at its start.
  const last = times.length - 1;
  return { last, opening: runs.every((run) => run.diverged) ? 0 : last, show };
}

/** Wire the controls up. Returns the function that switches to a target. */
function startPlayer(players) {
  const stages = players.map(stage);
  const [position, play] = [byId("frame"), byId("play")];
  let [current, timer] = [null, null];

  function show(frame) {
    position.value = frame; // The input keeps it in range.
    current.show(position.valueAsNumber);
  }
  function pause() {
    clearInterval(timer);
    timer = null;
    play.textContent = "Play";
  }
  function advance() {
    // Step by step at first, where a descent is quick, and then ever faster.
    const frame = position.valueAsNumber;
    show(frame + (current.last > 500 ? Math.ceil((frame + 1) / 100) : 1));
    if (position.valueAsNumber === current.last) pause();
  }
  function moveBy(frames) {
    pause();
    show(position.valueAsNumber + frames);
  }

  play.addEventListener("click", () => {
    if (timer !== null) return pause();
    if (position.valueAsNumber === current.last) show(0);
    play.textContent = "Pause";
    timer = setInterval(advance, Math.max(25, Math.min(700, 7000 / (current.last + 1))));
  });
  byId("back").addEventListener("click", () => moveBy(-1));
  byId("forward").addEventListener("click", () => moveBy(1));
  position.addEventListener("input", () => moveBy(0));
  return (target) => {
    const frame = current ? position.valueAsNumber : stages[target].opening;
    current = stages[target];
    position.max = current.last;
    show(frame);
  };
}
