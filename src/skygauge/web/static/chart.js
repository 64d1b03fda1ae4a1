// The chart of cover and sun occlusion over time. It is drawn at its displayed size, so that its text does not scale.

import { createSvgElement } from "./dom.js";
import { getCover, selectTimeUnit } from "./format.js";

const HEIGHT = 190;
const MARGIN = { left: 58, right: 14, top: 10, bottom: 42 };
const MIN_TICK_SPACING = 64;

function computeTicks(maximum, maxCount) {
  const roughStep = maximum / maxCount;
  const magnitude = 10 ** Math.floor(Math.log10(roughStep));
  const step = [1, 2, 5, 10].map(factor => factor * magnitude).find(candidate => candidate >= roughStep);
  return Array.from({ length: Math.floor(maximum / step + 1e-9) + 1 }, (_, index) => Number((index * step).toPrecision(6)));
}

// Split the points into runs without a null value, so that a gap breaks the line.
function splitRuns(points) {
  const runs = [[]];
  for (const point of points) {
    if (point) runs.at(-1).push(point);
    else runs.push([]);
  }
  return runs.filter(run => run.length);
}

// Draw `records` into `svg` and mark `selected`. `onSeek` gets the offset in seconds under a pressed pointer.
export function drawChart(svg, records, selected, onSeek) {
  const width = svg.parentElement.clientWidth;
  const plotWidth = Math.max(1, width - MARGIN.left - MARGIN.right);
  const baseline = HEIGHT - MARGIN.bottom;
  const duration = records.at(-1).offset_s || 1;
  const [unit, unitSeconds] = selectTimeUnit(duration);
  const toX = seconds => MARGIN.left + (plotWidth * seconds) / duration;
  const toY = fraction => baseline - fraction * (baseline - MARGIN.top);
  const createText = (text, x, y, attributes) => createSvgElement("text", { x, y, "text-anchor": "middle", ...attributes }, text);
  const createPath = (className, d) => createSvgElement("path", { class: className, d });
  const getRuns = getValue =>
    splitRuns(records.map(record => (getValue(record) == null ? null : [toX(record.offset_s), toY(getValue(record))])));
  const formatLine = runs => runs.map(run => `M${run.join("L")}h0`).join("");
  const coverRuns = getRuns(getCover);

  svg.setAttribute("viewBox", `0 0 ${width} ${HEIGHT}`);
  svg.replaceChildren(
    ...[0, 0.5, 1].flatMap(fraction => [
      createPath("grid", `M${MARGIN.left},${toY(fraction)}h${plotWidth}`),
      createText(`${100 * fraction}%`, MARGIN.left - 6, toY(fraction) + 4, { "text-anchor": "end" }),
    ]),
    ...computeTicks(duration / unitSeconds, Math.max(2, plotWidth / MIN_TICK_SPACING)).flatMap(tick => [
      createPath("grid", `M${toX(tick * unitSeconds)},${baseline}v5`),
      createText(String(tick), toX(tick * unitSeconds), baseline + 19),
    ]),
    createText(`Time since the first frame (${unit})`, MARGIN.left + plotWidth / 2, HEIGHT - 4),
    createText("Cloud cover", -toY(0.5), 11, { transform: "rotate(-90)" }),
    createPath("area", coverRuns.map(run => `M${run[0][0]},${baseline}L${run.join("L")}V${baseline}Z`).join("")),
    createPath("sun", formatLine(getRuns(record => record.sun_occlusion))),
    createPath("cover", formatLine(coverRuns)),
    createPath("cursor", `M${toX(selected.offset_s)},${MARGIN.top}V${baseline}`),
  );
  svg.onpointerdown = svg.onpointermove = ({ buttons, clientX }) => {
    if (buttons) onSeek((duration * (clientX - svg.getBoundingClientRect().left - MARGIN.left)) / plotWidth);
  };
}
