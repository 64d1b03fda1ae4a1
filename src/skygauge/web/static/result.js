// The view of one file's records: the summary of a video, the overlay, the measurements and the timeline.

import { drawChart } from "./chart.js";
import { createDefinitions, createElement, createRow, createSvgElement, getElement } from "./dom.js";
import * as format from "./format.js";
import { countValues, summarizeRecords } from "./summary.js";

const { formatPercent, getCover } = format;
const createNote = text => createElement("small", {}, text);

function createArrow(degrees) {
  const path = createSvgElement("path", { d: "M0 8V-8M-5-3 0-8 5-3", transform: `rotate(${degrees})` });
  return createSvgElement("svg", { class: "arrow", viewBox: "-11 -11 22 22", "aria-hidden": "true" }, path);
}

function createSwatch(color) {
  const swatch = createElement("span", { className: "swatch" });
  swatch.style.background = color;
  return swatch;
}

function describeMotion({ motion_px_s: speed, motion_direction: direction }) {
  const text = `${format.formatNumber(speed)} px/s`;
  return direction == null ? [text] : [createArrow(direction), text, createNote(format.formatImageDirection(direction))];
}

function describeTime({ time }) {
  const [text, zone] = format.formatTime(time);
  return [`${text} `, createNote(zone)];
}

function describeGenus({ cloud_genus: code, cloud_genus_probability: probability }) {
  return [format.formatGenus(code), probability == null ? null : createNote(`${formatPercent(probability)} probability`)];
}

// Each entry: the field that must be non-null, its label, and a function from the record to the description's nodes.
const FACTS = [
  ["condition", "Condition", record => [record.condition, record.oktas == null ? null : createNote(`${record.oktas} of 8 oktas`)]],
  ["cloud_genus", "Cloud genus", describeGenus],
  ["light", "Light", record => [record.light]],
  ["star_count", "Stars", record => [record.star_count.toLocaleString("en")]],
  ["motion_px_s", "Cloud motion", describeMotion],
  ["motion_confidence", "Motion confidence", record => [formatPercent(record.motion_confidence)]],
  ["wind_from", "Wind from", record => [format.formatBearing(record.wind_from)]],
  ["wind_speed_m_s", "Wind speed", record => [`${record.wind_speed_m_s.toFixed(1)} m/s`]],
  ["sun_elevation", "Sun", record => [`${Math.round(record.sun_elevation)}° elevation`, createNote(format.formatBearing(record.sun_azimuth))]],
  ["sun_x", "Sun in image", record => [`x ${Math.round(record.sun_x)}, y ${Math.round(record.sun_y)}`]],
  ["sun_occlusion", "Sun occlusion", record => [formatPercent(record.sun_occlusion)]],
  ["cie_type", "CIE sky type", record => [String(record.cie_type), record.cie_approximate ? createNote("approximate") : null]],
  ["sky_view_factor", "Sky view factor", record => [record.sky_view_factor.toFixed(2)]],
  ["sky_fraction", "Sky in view", record => [formatPercent(record.sky_fraction)]],
  ["sky_color", "Sky colour", record => [createSwatch(record.sky_color), record.sky_color]],
  ["cloud_brightness", "Cloud brightness", record => [formatPercent(record.cloud_brightness)]],
  ["scene", "Scene", record => [record.scene]],
  ["channels", "Channels", record => [record.channels.replaceAll(" ", ", ").replaceAll("_", " ")]],
  ["valid_fraction", "Valid pixels", record => [formatPercent(record.valid_fraction)]],
  ["time", "Taken", describeTime],
];

const listFacts = record => FACTS.filter(([field]) => record[field] != null).map(([, label, describe]) => [label, ...describe(record)]);

let samples = []; // the records that are not errors
let frames = []; // those that have a preview; only they can be selected, so the image and the values always match

export function showResult(name, records) {
  // The time steps of a satellite stack have no offset and no frame index.
  const getOffset = (record, index) => (record.time ? (Date.parse(record.time) - Date.parse(records[0].time)) / 1000 : index);
  samples = records
    .filter(record => record.status !== "error")
    .map((record, index) => ({ offset_s: getOffset(record, index), frame: index, ...record }));
  frames = samples.filter(record => record.picture);
  const isVideo = samples.length > 1;
  getElement("name").textContent = name;
  getElement("summary").hidden = !isVideo;
  getElement("timeline").hidden = !isVideo;
  getElement("sun-key").hidden = !samples.some(record => record.sun_occlusion != null);
  getElement("model").textContent = `Model: ${samples[0].model}`;
  getElement("result").hidden = false;
  showMessages(records);
  if (isVideo) showSummary();
  getElement("moment").max = frames.length - 1;
  selectFrame(findInitialFrame());
}

// Return the index of the latest frame among those with the most confident motion, preferring motion with a direction.
function findInitialFrame() {
  const confidences = frames.map(record => (record.motion_confidence ?? -1) + (record.motion_direction == null ? 0 : 1));
  return confidences.lastIndexOf(Math.max(...confidences));
}

function showMessages(records) {
  const errorMessages = new Set(records.filter(record => record.status === "error").map(record => record.message));
  const items = [...countValues(records, "message")].map(([message, count]) => {
    const isError = errorMessages.has(message);
    const frequency = records.length > 1 && !isError ? createNote(`${count} of ${samples.length} samples`) : null;
    return createElement("li", { className: isError ? "error" : "" }, `${message} `, frequency);
  });
  // An error ends a video, and goes first.
  getElement("messages").replaceChildren(...items.sort((first, second) => second.classList.length - first.classList.length));
}

function showSummary() {
  const summary = summarizeRecords(samples);
  const range = summary.coverRange && createNote(summary.coverRange.map(formatPercent).join(" to "));
  getElement("summary").replaceChildren(...createDefinitions([
    ["Mean cloud cover", formatPercent(summary.cloud_cover), range],
    ...listFacts(summary),
    ["Duration", format.formatDuration(summary.durationSeconds), createNote(format.formatCount(samples.length, "sample"))],
  ]));
}

function selectFrame(index) {
  const record = frames[index];
  const cover = getCover(record);
  getElement("picture").src = record.picture;
  getElement("overlay").src = record.overlay;
  getElement("cover").textContent = formatPercent(cover);
  getElement("cover-note").textContent = cover == null ? format.formatStatus(record.status) : "cloud cover";
  getElement("uncertainty").textContent = record.uncertainty == null ? "" : `± ${formatPercent(Math.max(0.01, record.uncertainty))}`;
  getElement("arc").style.strokeDasharray = `${100 * (cover ?? 0)} 100`;
  getElement("dial").classList.toggle("empty", cover == null);
  getElement("facts").replaceChildren(...createDefinitions(listFacts(record)));
  showForecast(record.forecast ?? []);
  if (samples.length < 2) return;
  const position = `${format.formatDuration(record.offset_s)}, frame ${record.frame}`;
  const thinning = frames.length < samples.length ? ` (previews of ${frames.length} of ${samples.length} samples)` : "";
  Object.assign(getElement("moment"), { value: index, ariaValueText: position });
  getElement("clock").textContent = position + thinning;
  getElement("frame-message").textContent = record.message ?? "";
  getElement("previous").disabled = index === 0;
  getElement("next").disabled = index === frames.length - 1;
  drawChart(getElement("chart"), samples, record, seekOffset);
}

function showForecast(forecast) {
  const rows = [["Cloud cover", "cloud_cover"], ["Sun occlusion", "sun_occlusion"]]
    .filter(([, field]) => forecast.some(lead => lead[field] != null))
    .map(([label, field]) => createRow([label, ...forecast.map(lead => formatPercent(lead[field]))]));
  getElement("forecast").hidden = !rows.length;
  getElement("forecast").firstElementChild.replaceChildren(createRow(["Forecast", ...forecast.map(lead => `+${lead.lead_min} min`)], "th"), ...rows);
}

function seekOffset(seconds) {
  const distances = frames.map(record => Math.abs(record.offset_s - seconds));
  selectFrame(distances.indexOf(Math.min(...distances)));
}

const stepFrame = step => selectFrame(getElement("moment").valueAsNumber + step);

getElement("moment").oninput = () => stepFrame(0);
getElement("previous").onclick = () => stepFrame(-1);
getElement("next").onclick = () => stepFrame(1);
getElement("wipe").oninput = ({ target }) => getElement("pictures").style.setProperty("--wipe", `${target.value}%`);
window.addEventListener("resize", () => samples.length > 1 && stepFrame(0));
