// Chooses what to plot, links the sections and filters the table. It comes after charts.js.

const { cases, baseline } = JSON.parse(document.getElementById("results").textContent);

// Numbers.

const rounded = (value) => Number(value.toPrecision(3));

function inUnits(value, step, units) {
  let index = 0;
  for (; index + 1 < units.length && value >= step; ++index) value /= step;
  return `${rounded(value)} ${units[index]}`;
}

const formatSize = (count) => inUnits(count, 1024, ["", "Ki", "Mi", "Gi", "Ti"]).replace(" ", "");
const formatTime = (time) =>
  time ? inUnits(rounded(time * 1e9), 1000, ["ns", "µs", "ms", "s"]) : "0";
const formatError = (error) => (error ? rounded(error).toExponential() : "0");

/** Rounded down as in the table, so that a loss never reads as a draw. */
function formatRatio(ratio) {
  const digits = ratio < 0.1 ? 3 : ratio < 10 ? 2 : ratio < 100 ? 1 : 0;
  return `${(Math.floor(ratio * 10 ** digits + 1e-9) / 10 ** digits).toFixed(digits)}x`;
}

function axisThrough(title, format, values) {
  const low = Math.min(...values);
  const high = Math.max(...values);
  return logAxis(title, format, powers(2, low, high), low / 1.5, high * 1.5);
}

// Series. A name has the same colour and shape in every plot.

const COLOURS = ["#d55e00", "#009e73", "#b5519c", "#c79400", "#3aa6dd", "#6b4bc4", "#7a4b28"];
const SHAPES = ["triangle", "rectRot", "rect", "crossRot", "star", "cross"];
const styles = new Map();
const stylesTaken = { limits: 0, variants: 0, rivals: 0, users: 0 };

function newStyle(role) {
  if (role === "accrue")
    return { colour: "#0b57d0", pointStyle: "circle", borderWidth: 2.5, order: -1 };
  if (role === "limit") {
    const index = stylesTaken.limits++;
    const colour = ["#555c66", "#9aa1ab"][index % 2];
    return { colour, pointStyle: SHAPES.at(-1 - (index % SHAPES.length)), borderDash: [5, 4] };
  }
  if (role === "user") {
    const index = stylesTaken.users++;
    const colour = ["#c2007a", "#111111", "#00747a"][index % 3];
    return { colour, pointStyle: SHAPES[index % SHAPES.length], borderWidth: 2.5, order: -2 };
  }
  const index = stylesTaken[role === "variant" ? "variants" : "rivals"]++;
  const colour = COLOURS.at((role === "variant" ? -1 - index : index) % COLOURS.length);
  return { colour, pointStyle: SHAPES[index % SHAPES.length] };
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

/** One dataset for each name among the points' rows. */
function seriesOf(points, showLine) {
  return [...groupBy(points, ({ row }) => row.by)].map(([by, data]) => {
    if (!styles.has(by)) styles.set(by, newStyle(data[0].row.role));
    const { colour, ...style } = styles.get(by);
    return {
      label: shorten(by, 36),
      data,
      showLine,
      borderColor: colour,
      backgroundColor: colour,
      pointBackgroundColor: data.map(({ stable }) => (stable ? colour : "white")),
      borderWidth: 1.5,
      pointRadius: data.map(({ radius }) => radius ?? (showLine ? 3.5 : 4.5)),
      pointBorderWidth: 1.2,
      pointHoverRadius: 7,
      ...style,
    };
  });
}

// Cases.

const having = (works, wanted) =>
  works
    .map((work) => ({ ...work, rows: work.rows.filter(wanted) }))
    .filter(({ rows }) => rows.length);

/** Sets of the cases that differ only in `axis`, in its order, each with a title. */
function sweeps(works, axis) {
  const others = (work) => Object.entries(work.axes).filter(([name]) => name !== axis);
  const groups = groupBy(works, (work) => JSON.stringify([work.suite, others(work)]));
  return [...groups.values()].map((group) => {
    group.sort((a, b) => a.axes[axis] - b.axes[axis]);
    // The words that the names share leave out the axes at their defaults.
    const names = group.map((work) => work.name.split(" "));
    const title = names[0].filter((word) => names.every((name) => name.includes(word))).join(" ");
    return { title: title || group[0].suite, works: group };
  });
}

/** Sets of one suite's cases, few enough that the axis and the legend stay near. */
function* pages(works) {
  const most = 30;
  for (const [suite, all] of groupBy(works, (work) => work.suite)) {
    const count = Math.ceil(all.length / most);
    const size = Math.ceil(all.length / count);
    for (let page = 0; page < count; ++page) {
      const title = count > 1 ? `${suite} (${page + 1} of ${count})` : suite;
      yield { title, works: all.slice(page * size, (page + 1) * size) };
    }
  }
}

/** A point for each row. `place(row, work, index)` gives its `x`, its `y` and its `text`. */
function pointsOf(works, place) {
  return works.flatMap((work, index) =>
    work.rows.map((row) => {
      const point = place(row, work, index);
      return {
        stable: row.figures.stable,
        ...point,
        row,
        tip: [shorten(work.name, 60), `${shorten(row.by, 36)}: ${point.text}`],
      };
    }),
  );
}

const namesOf = (works) => works.map((work) => work.name);

// The plots.

function plotChanges(section) {
  const colours = { regressed: "#b3261e", improved: "#00875a", inconclusive: "#c98a00" };
  const rows = [...section.querySelectorAll("tr[data-change]")].flatMap((row) => {
    const [x, ...xs] = row.dataset.change.split(" ").map(Number);
    const [work, by, verdict, text] = [...row.cells].map((cell) => cell.textContent);
    return x > 0 ? [{ x, xs, work, by, verdict, tip: `${verdict}: ${text}` }] : [];
  });
  const order = new Map(cases.map((work, index) => [work.name, index]));
  const isUser = (by) => cases.some((c) => c.rows.some((r) => r.by === by && r.role === "user"));
  const groups = [...groupBy(rows, ({ by }) => by)].sort(([a], [b]) => isUser(b) - isUser(a));
  const percent = (x) => `${x > 1 ? "+" : ""}${rounded(100 * (x - 1))}%`;
  for (const [by, points] of groups) {
    points.sort((a, b) => order.get(a.work) - order.get(b.work));
    points.forEach((point, y) => (point.y = y));
    const series = [...groupBy(points, ({ verdict }) => verdict)].map(([label, data]) => {
      const colour = colours[label] ?? "#555c66";
      const backgroundColor = label === "inconclusive" ? "white" : colour;
      return { label, data, borderColor: colour, backgroundColor, borderWidth: 1.5, pointRadius: 4 };
    });
    const names = points.map(({ work }) => work);
    const band = 1 + Number(section.dataset.threshold);
    addRatioChart(section, by, names, series, "change: left is better", percent, band);
  }
}

function plotBandwidth(section) {
  const speed = (row) => row.figures.bytes_per_second / 1e9;
  const speeds = (row) => row.figures.interval.map((time) => row.bytes / time / 1e9);
  const text = (row) => `${rounded(speed(row))} GB/s`;
  const sized = cases.filter((work) => work.elements > 0 && work.suite !== "precision");
  const alone = [];
  for (const { title, works } of sweeps(
    having(sized, (row) => row.figures?.bytes_per_second),
    "size",
  )) {
    const sizes = works.map((work) => work.elements);
    if (new Set(sizes).size === 1) {
      alone.push(...works);
      continue;
    }
    const points = pointsOf(works, (row, work) => ({
      x: work.elements,
      y: speed(row),
      ys: speeds(row),
      text: text(row),
    }));
    addChart(section, title, seriesOf(points, true), {
      x: axisThrough("size, in elements", formatSize, sizes),
      y: linearAxis("GB/s", rounded),
    });
  }
  for (const { title, works } of pages(alone)) {
    const place = (row, _, y) => ({ x: speed(row), xs: speeds(row), y, text: text(row) });
    const series = seriesOf(pointsOf(works, place), false);
    const x = linearAxis("GB/s", rounded);
    addDotChart(section, `${title}: cases at one size`, namesOf(works), series, x);
  }
}

function plotRatios(section) {
  const isBase = (row) => (baseline ? row.by === baseline : row.role === "accrue");
  const steady = new Set(namesOf(having(cases, (row) => isBase(row) && row.figures?.stable)));
  const isRival = (row) => row.role !== "variant" && row.figures?.ratio > 0;
  const label = `median over that of ${shorten(baseline || "accrue", 36)}`;
  for (const { title, works } of pages(having(cases, isRival))) {
    const points = pointsOf(works, ({ figures }, work, y) => ({
      x: figures.ratio,
      xs: figures.ratio_interval,
      y,
      stable: figures.stable && steady.has(work.name),
      text: formatRatio(figures.ratio),
    }));
    const format = (ratio) => `${rounded(ratio)}x`;
    addRatioChart(section, title, namesOf(works), seriesOf(points, false), label, format);
  }
}

/** A logarithm has no place for an exact sum, so those go on a line of their own, marked 0. */
function errorAxis(errors) {
  const inexact = errors.filter((error) => error > 0);
  const ticks = inexact.length ? powers(10, Math.min(...inexact), Math.max(...inexact)) : [1e-7];
  const zero = ticks[0] / 30;
  if (inexact.length < errors.length) ticks.unshift(zero);
  const format = (error) => formatError(error === zero ? 0 : error);
  return { zero, y: logAxis("relative error", format, ticks, ticks[0] / 2, ticks.at(-1) * 2) };
}

function plotPrecision(section) {
  const batches = (work) => Number(work.axes["micro-batches"]);
  const timed = having(
    cases.filter((work) => batches(work) > 0),
    (row) => row.figures && row.error !== null,
  );
  for (const { title, works } of sweeps(timed, "micro-batches")) {
    const { zero, y } = errorAxis(works.flatMap(({ rows }) => rows.map((row) => row.error)));
    const plot = (name, x, place) => {
      const points = pointsOf(works, (row, work, index) => ({
        ...place(row, work),
        y: row.error || zero,
        radius: 3 + (4 * (index + 1)) / works.length,
        text: `error ${formatError(row.error)} in ${formatTime(row.figures.median)}`,
      }));
      addChart(section, `${title}: ${name}`, seriesOf(points, true), { x, y });
    };
    plot(
      "error by time",
      linearAxis("time for each micro-batch", formatTime),
      ({ figures }) => ({ x: figures.median, xs: figures.interval }),
    );
    if (works.length === 1) continue;
    plot("error by count", axisThrough("micro-batches", String, works.map(batches)), (_, work) => ({
      x: batches(work),
    }));
  }
}

document.querySelectorAll("#changes").forEach(plotChanges);
plotBandwidth(document.getElementById("bandwidth"));
plotRatios(document.getElementById("ratios"));
plotPrecision(document.getElementById("precision"));

for (const section of document.querySelectorAll("main > section:not([hidden])")) {
  const link = add(document.querySelector("nav"), "a");
  link.textContent = section.querySelector("h2").textContent;
  section.id ||= link.textContent.toLowerCase().replaceAll(" ", "-");
  link.href = `#${section.id}`;
}

document.getElementById("filter").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const body of document.getElementById("rows").tBodies) {
    const name = body.rows[0].textContent.toLowerCase();
    body.hidden = !words.every((word) => name.includes(word));
  }
});
