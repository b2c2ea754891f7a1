// The kinds of chart that the page draws with Chart.js. Names reach the page only as text.

const INK = "#1c2330";
const BAD = "#b3261e";

Chart.defaults.animation = false;
Chart.defaults.color = INK;
Chart.defaults.font.family = "system-ui, sans-serif";
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.plugins.legend.labels.usePointStyle = true;
Chart.defaults.plugins.legend.labels.boxHeight = 7;
Chart.defaults.plugins.legend.labels.boxWidth = 7; // Chart.js 3.7 sizes a marker by its width.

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
    plugins,
  });
  return figure;
}

/** Has a line of dots for each of `names`, whose index is a point's `y`. */
function addDotChart(section, title, names, series, x, plugins = []) {
  // Chart.js gives an axis at most half of the width.
  const label = (chart, name) => wrap(name, Math.floor(Math.min(chart.width * 0.4, 420) / 7));
  const y = {
    type: "linear",
    reverse: true,
    min: -0.5,
    max: names.length - 0.5,
    afterBuildTicks: setTicks(names.keys()),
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
      const height = chart.legend.height + 60 + names.length * (8 + 15 * lines);
      chart.canvas.parentNode.style.height = `${Math.ceil(height)}px`;
    },
  };
  addChart(section, title, series, { x, y }, [fitHeight, ...plugins]).className = "wide";
}

/** For a dot chart of ratios: shades those below 1, and writes one figure beside each line. */
function markLosses(ratios, format) {
  return {
    id: "markLosses",
    beforeInit(chart) {
      chart.options.layout.padding = { right: 48 };
    },
    beforeDatasetsDraw({ ctx, chartArea: area, scales, width }) {
      const one = scales.x.getPixelForValue(1);
      ctx.save();
      ctx.fillStyle = `${BAD}1c`;
      ctx.fillRect(area.left, area.top, one - area.left, area.height);
      ctx.fillStyle = INK;
      ctx.fillRect(one - 0.5, area.top, 1, area.height);
      ctx.textAlign = "right";
      ctx.textBaseline = "middle";
      ratios.forEach((ratio, index) => {
        ctx.fillStyle = ratio < 1 ? BAD : INK;
        ctx.font = `${ratio < 1 ? "bold" : ""} 12px ${Chart.defaults.font.family}`;
        ctx.fillText(format(ratio), width - 2, scales.y.getPixelForValue(index));
      });
      ctx.restore();
    },
  };
}
