// The kinds of chart that the page draws with Chart.js. Names reach the page only as text.

const INK = "#1c2330";
const BAD = "#b3261e";

Chart.defaults.animation = false;
Chart.defaults.color = INK;
Chart.defaults.font.family = "system-ui, sans-serif";
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.plugins.legend.labels.usePointStyle = true;
Chart.defaults.plugins.legend.labels.boxHeight = 7;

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
  return { title: { display: true, text: title }, ticks: { callback: format, maxRotation: 0 }, ...more };
}

function linearAxis(title, format) {
  return axis(title, format, { type: "linear", beginAtZero: true, grace: "4%" });
}

/** An axis from `min` to `max`, with a tick at each of `values`. */
function logAxis(title, format, values, min, max) {
  const afterBuildTicks = (scale) => {
    scale.ticks = values.map((value) => ({ value }));
  };
  return axis(title, format, { type: "logarithmic", min, max, afterBuildTicks });
}

/** `series` are datasets, whose points carry their tooltip in `tip`. */
function addChart(section, title, series, scales, plugins = []) {
  const add = (parent, tag) => parent.appendChild(document.createElement(tag));
  section.hidden = false;
  const figure = add(section.querySelector(".plots"), "figure");
  add(figure, "figcaption").textContent = title;
  const frame = add(figure, "div");
  frame.style.height = "320px";
  const canvas = add(frame, "canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", `${title}. The table below has the figures.`);
  const tooltip = { callbacks: { label: (item) => item.raw.tip } };
  return new Chart(canvas, {
    type: "scatter",
    data: { datasets: series },
    options: { scales, plugins: { tooltip } },
    plugins,
  });
}

/** A chart with one line of dots for each of `names`, whose index is a point's `y`. */
function addDotChart(section, title, names, series, x, { notes, isBad, plugins } = {}) {
  const length = (chart) => Math.floor(Math.min(chart.width * 0.42, 420) / 6.8);
  const lane = (callback, more) => ({
    type: "linear",
    reverse: true,
    min: -0.5,
    max: names.length - 0.5,
    afterBuildTicks: (scale) => {
      scale.ticks = names.map((_, value) => ({ value }));
    },
    ticks: { autoSkip: false, callback, color: ({ index }) => (isBad?.[index] ? BAD : INK) },
    ...more,
  });
  const scales = {
    x,
    y: lane(function (index) {
      return wrap(names[index], length(this.chart));
    }),
  };
  if (notes) {
    scales.notes = lane((index) => notes[index], { axis: "y", position: "right", grid: { display: false } });
  }
  const fitHeight = {
    id: "fitHeight",
    afterLayout(chart) {
      const lines = Math.max(...names.map((name) => wrap(name, length(chart)).length));
      const height = chart.legend.height + 60 + names.length * (8 + 15 * lines);
      chart.canvas.parentNode.style.height = `${Math.ceil(height)}px`;
    },
  };
  const chart = addChart(section, title, series, scales, [fitHeight, ...(plugins ?? [])]);
  chart.canvas.closest("figure").className = "wide";
}

/** Shades the part of a chart where x is below 1. */
const shadeLosses = {
  id: "shadeLosses",
  beforeDatasetsDraw({ ctx, chartArea: area, scales }) {
    const one = scales.x.getPixelForValue(1);
    ctx.save();
    ctx.fillStyle = `${BAD}1c`;
    ctx.fillRect(area.left, area.top, one - area.left, area.height);
    ctx.fillStyle = INK;
    ctx.fillRect(one - 0.5, area.top, 1, area.height);
    ctx.restore();
  },
};
