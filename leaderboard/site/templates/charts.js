// Draws each [data-chart] element with Plotly. charts.py computes the data, and board.js provides the filter.

const LINE_HEIGHT = 15;
const CHARACTER_WIDTH = 7;
const MARKER_SYMBOLS = { inductive: "circle", adaptive: "diamond", control: "square" };
const CURVE_COLORS = ["#4f6ef7", "#d9730d", "#0f9d8a", "#d6457a", "#9467e0", "#8a9a1b", "#1f9fd6", "#b0704f"];
const CURVE_DASHES = ["solid", "dash", "dot"];
const TIME_TICKS = { "1 ms": 1e-3, "10 ms": 0.01, "0.1 s": 0.1, "1 s": 1, "10 s": 10, "1 min": 60, "10 min": 600, "1 h": 3600, "10 h": 36e3, "100 h": 36e4 };
const darkSchemeQuery = matchMedia("(prefers-color-scheme: dark)");

function getColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function selectCurveColor(point, index) {
  return point.series === "control" ? getColor("control") : CURVE_COLORS[index % CURVE_COLORS.length];
}

// Plotly interprets a subset of HTML in its text.
function escapeText(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// Return the point's name wrapped to a third of the chart's width, with its size in pixels.
function buildLabel(point, chartWidth) {
  const maxLength = Math.max(14, Math.min(34, Math.floor(chartWidth / 3 / CHARACTER_WIDTH)));
  const linePattern = new RegExp(`.{1,${maxLength}}$|.{1,${maxLength - 1}}[ =_/-]|.{${maxLength}}`, "gu");
  const lines = point.name.match(linePattern) ?? [""];
  const width = CHARACTER_WIDTH * Math.max(...lines.map((line) => line.length));
  return { text: lines.map(escapeText).join("<br>"), width, height: LINE_HEIGHT * lines.length };
}

function buildAxis(options) {
  return { fixedrange: true, zeroline: false, gridcolor: getColor("line"), ...options };
}

function buildMarkerTrace(points, options) {
  return {
    type: "scatter",
    mode: "markers",
    hoverinfo: "text",
    hovertext: points.map((point) => escapeText(`${point.name}: ${point.text}`)),
    cliponaxis: false,
    ...options,
  };
}

function buildErrorBars(points, color) {
  const array = points.map((point) => (point.high ?? point.mean) - point.mean);
  const arrayminus = points.map((point) => point.mean - (point.low ?? point.mean));
  return { type: "data", symmetric: false, array, arrayminus, color, thickness: 2, width: 0 };
}

function computePaddedRange(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const padding = 0.06 * (high - low) || 0.5;
  return [low - padding, high + padding];
}

function buildIntervalChart(chart, points, width) {
  const labels = points.map((point) => buildLabel(point, width));
  let plotHeight = 0;
  const positions = labels.map((label) => (plotHeight += label.height + 12) - (label.height + 12) / 2);
  const data = Object.entries(MARKER_SYMBOLS).map(([series, symbol]) => {
    const seriesPoints = points.filter((point) => point.series === series);
    return buildMarkerTrace(seriesPoints, {
      x: seriesPoints.map((point) => point.mean),
      y: seriesPoints.map((point) => positions[points.indexOf(point)]),
      error_x: buildErrorBars(seriesPoints, getColor(series)),
      marker: { symbol, size: 10, color: getColor(series) },
    });
  });
  const values = [chart.reference, ...points.flatMap((point) => [point.low ?? point.mean, point.high ?? point.mean])];
  const referenceLine = { color: getColor("soft"), width: 1.5, dash: "dash" };
  const layout = {
    height: plotHeight + 70,
    margin: { l: Math.max(...labels.map((label) => label.width)) + 12, r: 18, t: 24, b: 46 },
    xaxis: buildAxis({ title: { text: chart.title }, range: computePaddedRange(values) }),
    yaxis: buildAxis({ range: [plotHeight, 0], tickvals: positions, ticktext: labels.map((label) => label.text), showgrid: false }),
    shapes: [{ type: "line", layer: "below", x0: chart.reference, x1: chart.reference, yref: "paper", y0: 0, y1: 1, line: referenceLine }],
    annotations: [{ text: chart.referenceName, x: chart.reference, yref: "paper", y: 1, yanchor: "bottom", showarrow: false }],
  };
  return { data, layout };
}

// Return vertical centres near the ascending `offsets` at which boxes of `heights` do not overlap.
function separateLabels(offsets, heights, plotHeight) {
  const pushDown = (centres, sizes) => {
    let boundary = 0;
    return centres.map((centre, index) => {
      boundary = Math.max(centre - sizes[index] / 2, boundary) + sizes[index];
      return boundary - sizes[index] / 2;
    });
  };
  const flipCentres = (centres) => centres.map((centre) => plotHeight - centre).reverse();
  const pushUp = (centres) => flipCentres(pushDown(flipCentres(centres), heights.toReversed()));
  const lowCentres = pushUp(pushDown(offsets, heights));
  const highCentres = pushDown(pushUp(offsets), heights);
  return lowCentres.map((centre, index) => (centre + highCentres[index]) / 2);
}

// Return a layout that names each point in a column right of the plot, so that no name covers another.
function buildLabelledLayout(chart, points, width, yRange, getX, getLabelColor) {
  const sortedPoints = points.toSorted((a, b) => b.mean - a.mean);
  const labels = sortedPoints.map((point) => buildLabel(point, width));
  const plotHeight = Math.max(400, labels.reduce((sum, label) => sum + label.height + 10, 0));
  const pointOffsets = sortedPoints.map((point) => (plotHeight * (yRange[1] - point.mean)) / (yRange[1] - yRange[0]));
  const labelOffsets = separateLabels(pointOffsets, labels.map((label) => label.height + 2), plotHeight);
  const margin = { l: 46, r: Math.max(...labels.map((label) => label.width)) + 26, t: 10, b: 50 };
  const plotWidth = width - margin.l - margin.r;
  const convertOffset = (offset) => 1 - offset / plotHeight;
  const annotations = labels.map((label, index) => ({
    text: label.text, align: "left", showarrow: false, borderpad: 0,
    xref: "paper", x: 1, xanchor: "left", xshift: 26, yref: "paper", y: convertOffset(labelOffsets[index]), yanchor: "middle",
  }));
  const shapes = sortedPoints.map((point, index) => {
    const y = convertOffset(pointOffsets[index]);
    const labelY = convertOffset(labelOffsets[index]);
    const path = `M${getX(point)},${y}L${Math.max(getX(point), 1 - 12 / plotWidth)},${y}L${1 + 12 / plotWidth},${labelY}L${1 + 24 / plotWidth},${labelY}`;
    return { type: "path", layer: "below", xref: "paper", yref: "paper", path, opacity: 0.75, line: { color: getLabelColor(point), width: 1 } };
  });
  const yaxis = buildAxis({ title: { text: chart.title, standoff: 4 }, range: yRange, showgrid: false, ticks: "outside" });
  return { height: plotHeight + margin.t + margin.b, margin, annotations, shapes, yaxis };
}

function buildCostChart(chart, points, width) {
  // Points with similar scores get different colours, so that each line can be followed to its name.
  const sortedPoints = points.toSorted((a, b) => b.mean - a.mean);
  const getPointColor = (point) => selectCurveColor(point, sortedPoints.indexOf(point));
  const logSeconds = points.map((point) => Math.log10(point.seconds));
  const xRange = [Math.min(...logSeconds) - 0.55, Math.max(...logSeconds) + 0.55];
  const getX = (point) => (Math.log10(point.seconds) - xRange[0]) / (xRange[1] - xRange[0]);
  const yRange = computePaddedRange(points.map((point) => point.mean));
  const layout = buildLabelledLayout(chart, points, width, yRange, getX, getPointColor);
  const ticks = Object.entries(TIME_TICKS).filter((_, index) => width > 600 || index % 2 === 1);
  const tickOptions = { ticktext: ticks.map((tick) => tick[0]), tickvals: ticks.map((tick) => tick[1]), tickangle: 0 };
  layout.xaxis = buildAxis({ title: { text: "Compute time" }, type: "log", range: xRange, ...tickOptions });
  const marker = {
    size: 11,
    symbol: points.map((point) => MARKER_SYMBOLS[point.series]),
    color: points.map((point) => (point.isEfficient ? getPointColor(point) : getColor("card"))),
    line: { width: 2, color: points.map(getPointColor) },
  };
  const trace = buildMarkerTrace(points, { x: points.map((point) => point.seconds), y: points.map((point) => point.mean), marker });
  return { data: [trace], layout };
}

function buildCalibrationChart(chart, points, width) {
  const names = [...new Set(chart.points.map((point) => point.name))];
  const getCurveColor = (point) => selectCurveColor(point, names.indexOf(point.name));
  const curves = [...Map.groupBy(points, (point) => point.name).values()];
  const data = curves.map((curve) => {
    const dash = CURVE_DASHES[Math.floor(names.indexOf(curve[0].name) / CURVE_COLORS.length) % CURVE_DASHES.length];
    return buildMarkerTrace(curve, {
      mode: "lines+markers",
      x: curve.map((point) => point.shots),
      y: curve.map((point) => point.mean),
      line: { color: getCurveColor(curve[0]), dash },
      marker: { symbol: MARKER_SYMBOLS[curve[0].series], size: 8 },
    });
  });
  const shots = [...new Set(chart.points.map((point) => point.shots))];
  const xRange = computePaddedRange(shots);
  const getX = (point) => (point.shots - xRange[0]) / (xRange[1] - xRange[0]);
  const yRange = computePaddedRange(points.map((point) => point.mean));
  const layout = buildLabelledLayout(chart, curves.map((curve) => curve.at(-1)), width, yRange, getX, getCurveColor);
  layout.xaxis = buildAxis({ title: { text: "Trials per class" }, range: xRange, tickvals: shots });
  return { data, layout };
}

function drawCharts() {
  const chartBuilders = { intervals: buildIntervalChart, cost: buildCostChart, calibration: buildCalibrationChart };
  const isVisible = buildRowFilter();
  for (const element of document.querySelectorAll("[data-chart]")) {
    const chart = JSON.parse(element.dataset.chart);
    const points = chart.points.filter(isVisible);
    element.classList.toggle("empty", points.length === 0);
    if (points.length === 0) {
      Plotly.purge(element);
      continue;
    }
    const width = element.clientWidth;
    const { data, layout } = chartBuilders[chart.type](chart, points, width);
    const font = { family: getComputedStyle(element).fontFamily, size: 12, color: getColor("ink") };
    const style = { width, font, showlegend: false, dragmode: false, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)" };
    Plotly.react(element, data, { ...layout, ...style }, { displayModeBar: false });
  }
}

let pendingFrame;
function scheduleDrawing() {
  cancelAnimationFrame(pendingFrame);
  pendingFrame = requestAnimationFrame(drawCharts);
}

addEventListener("statechange", scheduleDrawing);
addEventListener("resize", scheduleDrawing);
darkSchemeQuery.addEventListener("change", scheduleDrawing);
drawCharts();
