// The kinds of chart that the page draws with Chart.js. Names reach the page only as text.

const INK = "#1c2330";

Chart.defaults.animation = false;
Chart.defaults.color = INK;
Chart.defaults.font.family = "system-ui, sans-serif";
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.plugins.legend.labels.usePointStyle = true;
Chart.defaults.plugins.legend.labels.boxHeight = 7;
Chart.defaults.plugins.legend.labels.boxWidth = 7; // Chart.js 3.7 sizes a marker by its width.

// A legend's marker would otherwise be hollow if its first point is.
const { generateLabels } = Chart.defaults.plugins.legend.labels;
Chart.defaults.plugins.legend.labels.generateLabels = (chart) =>
  generateLabels(chart).map((label) => ({
    ...label,
    fillStyle: chart.data.datasets[label.datasetIndex].backgroundColor,
  }));

const add = (parent, tag) => parent.appendChild(document.createElement(tag));

const shorten = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

/** Breaks `text` between words into at most three lines of `length` characters. */
function wrap(text, length) {
  const lines = [];
  for (const word of text.split(/\s+/)) {
    const joined = `${lines.at(-1)} ${word}`;
    if (lines.length === 3 || (lines.length > 0 && joined.length <= length)) {
      lines[lines.length - 1] = joined;
    } else {
      lines.push(word);
    }
  }
  return lines.map((line) => shorten(line, length));
}

function axis(title, format, more) {
  const ticks = { callback: format, maxRotation: 0, autoSkipPadding: 8 };
  return { title: { display: true, text: title }, ticks, ...more };
}

function linearAxis(title, format) {
  return axis(title, format, { type: "linear", beginAtZero: true, grace: "4%" });
}

function setTicks([...values]) {
  return (scale) => {
    scale.ticks = values.map((value) => ({ value }));
  };
}

/** An axis from `min` to `max`, with a tick at each of `values` in that range. */
function logAxis(title, format, values, min, max) {
  const afterBuildTicks = setTicks(values.filter((value) => value >= min && value <= max));
  return axis(title, format, { type: "logarithmic", min, max, afterBuildTicks });
}

/** The powers of `base` from the last at or below `low` to the first at or above `high`. */
function powers(base, low, high) {
  const first = Math.floor(Math.log2(low) / Math.log2(base));
  const last = Math.ceil(Math.log2(high) / Math.log2(base));
  return Array.from({ length: last - first + 1 }, (_, index) => base ** (first + index));
}

/** Draws the interval that a point has in `xs` or in `ys`. */
const errorBars = {
  id: "errorBars",
  beforeDatasetDraw({ ctx, chartArea, data, scales }, { index }) {
    const { data: points, borderColor } = data.datasets[index];
    Chart.helpers.clipArea(ctx, chartArea);
    ctx.fillStyle = borderColor;
    for (const point of points.filter(({ xs, ys }) => xs ?? ys)) {
      const ends = (axis) =>
        (point[`${axis}s`] ?? [point[axis], point[axis]]).map((v) => scales[axis].getPixelForValue(v));
      const [[x0, x1], [y0, y1]] = [ends("x"), ends("y")];
      const box = (x, y, width, height) => ctx.fillRect(x - 0.6, y - 0.6, width + 1.2, height + 1.2);
      box(Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0));
      if (point.xs) for (const x of [x0, x1]) box(x, y0 - 3, 0, 6);
      else for (const y of [y0, y1]) box(x0 - 3, y, 6, 0);
    }
    Chart.helpers.unclipArea(ctx);
  },
};

/** `series` are datasets, whose points carry their tooltip in `tip`. Returns the figure. */
function addChart(section, title, series, scales, plugins = []) {
  section.hidden = false;
  const figure = add(section.querySelector(".plots"), "figure");
  add(figure, "figcaption").textContent = title;
  const frame = add(figure, "div");
  frame.style.height = "340px";
  const canvas = add(frame, "canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", `${title}. The table below has the figures.`);
  const tooltip = { callbacks: { label: (item) => item.raw.tip } };
  new Chart(canvas, {
    type: "scatter",
    data: { datasets: series },
    options: { scales, plugins: { tooltip } },
    plugins: [errorBars, ...plugins],
  });
  return figure;
}

/** Has a line of dots for each of `names`, whose index is a point's `y`. */
function addDotChart(section, title, names, series, x, plugins = []) {
  // Each series has its own place within a line, so that no bar hides another.
  const shared = series.flatMap(({ data }) => data).length > names.length;
  const places = shared ? series.length : 1;
  series.forEach(({ data }, index) => {
    for (const point of data) point.y += 0.7 * (((index % places) + 0.5) / places - 0.5);
  });
  // Chart.js gives an axis at most half of the width.
  const label = (chart, name) => wrap(name, Math.floor(Math.min(chart.width * 0.4, 420) / 7));
  const y = {
    type: "linear",
    reverse: true,
    min: -0.5,
    max: names.length - 0.5,
    afterBuildTicks: setTicks(names.keys()),
    grid: { offset: true },
    ticks: {
      autoSkip: false,
      callback(index) {
        return label(this.chart, names[index]);
      },
    },
  };
  const fitHeight = {
    id: "fitHeight",
    afterLayout(chart) {
      const lines = Math.max(...names.map((name) => label(chart, name).length));
      const height = chart.legend.height + 60 + names.length * Math.max(8 + 15 * lines, 11 * places);
      chart.canvas.parentNode.style.height = `${Math.ceil(height)}px`;
    },
  };
  addChart(section, title, series, { x, y }, [fitHeight, ...plugins]).className = "wide";
}

/** A dot chart of ratios, with a line at 1 and a band from 1 / `band` to `band`. */
function addRatioChart(section, title, names, series, label, format, band = 1) {
  const values = series.flatMap(({ data }) => data.map(({ x }) => x));
  const low = Math.min(0.85 / band, ...values.map((x) => x / 1.1));
  const high = Math.max(1.2 * band, ...values.map((x) => x * 1.1));
  const near = [0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.3, 1.5, 1.75, 2, 2.5, 3];
  const ticks = high / low < 4 ? near : powers(high / low > 200 ? 10 : 2, low, high);
  const marks = {
    id: "marks",
    beforeDatasetsDraw({ ctx, chartArea: { top, height }, scales }) {
      const [left, one, right] = [1 / band, 1, band].map((x) => scales.x.getPixelForValue(x));
      ctx.fillStyle = `${INK}14`;
      ctx.fillRect(left, top, right - left, height);
      ctx.fillStyle = INK;
      ctx.fillRect(one - 0.5, top, 1, height);
    },
  };
  addDotChart(section, title, names, series, logAxis(label, format, ticks, low, high), [marks]);
}
