/** Plain gradient descent on a sum of parabolas. Returns the loss at each step, from step 0. */
function descend({ curvatures, slopes }, startLoss, rate, steps) {
  const moved = curvatures.map(() => 0);
  const losses = [startLoss];
  for (let step = 1; step <= steps; step++) {
    let loss = startLoss;
    curvatures.forEach((curvature, i) => {
      moved[i] -= rate * (slopes[i] + curvature * moved[i]);
      loss += moved[i] * (slopes[i] + (curvature * moved[i]) / 2);
    });
    losses.push(Number.isNaN(loss) ? Infinity : loss);
  }
  return losses;
}

/** The curvature, other than the steepest, along which there is most loss to be shed. */
function flatterCurvature({ curvatures, slopes }) {
  const steepest = curvatures.at(-1);
  const gains = curvatures.slice(0, -1).map((c, i) => (c > 1e-14 * steepest ? slopes[i] ** 2 / c : 0));
  const most = Math.max(...gains);
  return most > 0 ? curvatures[gains.indexOf(most)] : null;
}

function drawCurve(svg, excesses) {
  const [left, right, top, bottom] = [42, 400, 10, 195];
  const highest = Math.ceil(Math.log10(excesses[0] > 0 ? excesses[0] : 1)) + 2;
  const height = (power) => top + ((highest - power) / 10) * (bottom - top);
  const across = (step) => left + (step / (excesses.length - 1)) * (right - left);
  svg.replaceChildren();
  for (let power = highest; power >= highest - 10; power -= 2) {
    const y = height(power);
    add(svg, "line", { class: "grid", x1: left, x2: right, y1: y, y2: y });
    add(svg, "text", { x: left - 6, y: y + 4, "text-anchor": "end" }, `1e${power}`);
  }
  for (let fifth = 0; fifth <= 5; fifth++) {
    const step = (fifth * (excesses.length - 1)) / 5;
    add(svg, "text", { x: across(step), y: bottom + 18, "text-anchor": "middle" }, step);
  }
  const ys = excesses.map((excess) => height(Math.log10(Math.max(excess, 0))));
  const kept = ys.map((y) => Math.min(Math.max(y, -1000), bottom));
  add(svg, "path", { class: "line", d: lineThrough(ys.map((_, step) => across(step)), kept) });
}

/** Along one parabola, every step multiplies the distance from the bottom by the same factor. */
function drawBowl(name, shrinkage, steps) {
  const [svg, note] = [byId(name), byId(`${name}-note`)];
  svg.parentElement.hidden = shrinkage === null;
  if (shrinkage === null) return;
  const factor = 1 - shrinkage;
  const places = (distances) => [distances.map((d) => 130 + 72 * d), distances.map((d) => 205 - 66 * d * d)];
  const rim = Array.from({ length: 71 }, (_, i) => (i - 35) / 20);
  const hops = Array.from({ length: Math.min(steps, 1000) + 1 }, (_, step) => -(factor ** step));
  const [xs, ys] = places(hops.filter((distance) => Math.abs(distance) < 4));
  svg.replaceChildren();
  add(svg, "path", { class: "bowl", d: lineThrough(...places(rim)) });
  add(svg, "path", { class: "hops", d: lineThrough(xs, ys) });
  add(svg, "path", { class: "dots", d: dotsOn(xs, ys) });
  add(svg, "circle", { class: "start", cx: xs[0], cy: ys[0], r: 4.5 });

  const perStep = shrinkage < 1 ? Math.log1p(-shrinkage) : Math.log(-factor);
  const count = Math.max(1, Math.ceil(Math.LN10 / Math.abs(perStep)));
  const pace = `tenfold every ${count === 1 ? "step" : `${grouped(count)} steps`}`;
  const isLevel = Math.abs(factor + 1) < 1e-12;
  note.textContent = `The error ${isLevel ? "never shrinks" : `${perStep < 0 ? "shrinks" : "grows"} ${pace}`}.`;
}

/** The logarithm of the excess loss after some steps. Its parts are too small for plain numbers. */
function logExcess({ curvatures, slopes }, rate, steps) {
  const steepest = curvatures.at(-1);
  const logs = curvatures.flatMap((c, i) =>
    c > 1e-14 * steepest ? Math.log(slopes[i] ** 2 / (2 * c)) + 2 * steps * Math.log(Math.abs(1 - rate * c)) : [],
  );
  const most = Math.max(...logs);
  return most === -Infinity ? most : most + Math.log(logs.reduce((sum, log) => sum + Math.exp(log - most), 0));
}

/** The setting of the slider, in percent of the limit, that ends with the least loss. */
function bestPercent(system, steps) {
  const percents = Array.from({ length: 100 }, (_, i) => 50 + i / 2);
  const logs = percents.map((percent) => logExcess(system, percent / 50 / system.curvatures.at(-1), steps));
  return percents[logs.indexOf(Math.min(...logs))];
}

/** Up to half the limit no step overshoots. Past the limit each overshoots by more than the last. */
function regime(percent, best) {
  if (percent > 100) return "diverging";
  if (percent < 100 && Math.abs(percent - best) <= 2) return "best";
  return percent > 50 ? "oscillating" : "slow";
}

/** Say what happens, given the share of the excess loss that is left at each step. */
function verdict(kind, percent, shares) {
  if (kind === "diverging") return "Diverges: each step overshoots the steepest direction by more than the last.";
  if (percent === 100) return "Oscillating for ever: it bounces across the steepest direction.";
  const [steps, left] = [grouped(shares.length - 1), shares.at(-1)];
  const way = { slow: "Slow", best: "Best", oscillating: "Oscillating" }[kind];
  const mildly = kind === "slow" ? "Slower than the best" : way;
  if (!(left > 1e-9)) {
    const needed = shares.findIndex((share) => !(share > 1e-9));
    return `${mildly}: it reaches the optimum in ${grouped(needed)} step${needed === 1 ? "" : "s"}.`;
  }
  if (left <= 0.01) return `${mildly}: ${steps} steps make the excess loss ${grouped(Number((1 / left).toPrecision(2)))} times smaller.`;
  return `${way}${kind === "slow" ? "" : ", yet slow"}: after ${steps} steps, ${format(100 * left, 3)}% of the excess loss is left.`;
}

/** Wire the controls up. Returns the function that switches to a target. */
function startSlider(sliders) {
  let [current, best] = [null, 50];

  function update() {
    const { systems, startLoss, bestLoss } = current;
    const system = systems[byId("columns").value];
    const [percent, steps] = [byId("rate").valueAsNumber, Number(byId("steps").value)];
    const steepest = system.curvatures.at(-1);
    const rate = percent / 50 / steepest;
    const losses = descend(system, startLoss, rate, steps);
    const excesses = losses.map((loss) => loss - bestLoss);
    const readings = { "rate-value": rate, limit: 2 / steepest, "final-loss": losses.at(-1), "best-loss": bestLoss };
    for (const [id, number] of Object.entries(readings)) {
      byId(id).value = format(number);
      byId(id).dataset.value = number;
    }
    best = bestPercent(system, steps);
    byId("best").style.setProperty("--percent", best);
    const kind = (byId("slider").className = regime(percent, best));
    const shares = excesses.map((excess) => (excesses[0] > 1e-12 * startLoss ? excess / excesses[0] : 0));
    byId("verdict").textContent = verdict(kind, percent, shares);
    drawCurve(byId("curve"), excesses);
    const flatter = flatterCurvature(system);
    drawBowl("steep", rate * steepest, steps);
    drawBowl("flat", flatter && rate * flatter, steps);
  }

  for (const id of ["rate", "columns", "steps"]) byId(id).addEventListener("input", update);
  byId("best").addEventListener("click", () => {
    byId("rate").value = best;
    update();
  });
  return (target) => {
    current = sliders[target];
    byId("slider").hidden = !current;
    if (current) update();
  };
}
