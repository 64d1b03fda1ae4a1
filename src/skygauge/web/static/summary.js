// Statistics over the records of a video.

import { getCover } from "./format.js";

const sum = values => values.reduce((total, value) => total + value, 0);
const computeMean = values => (values.length ? sum(values) / values.length : null);
const computeMedian = values => values.toSorted((first, second) => first - second)[values.length >> 1];
const getValues = (records, getValue) => records.map(getValue).filter(value => value != null);

// Below this mean resultant length, the directions are too scattered to have a meaningful mean.
const MIN_DIRECTION_AGREEMENT = 0.5;

// Return the confidence-weighted circular mean of a field in degrees, or null.
function computeMeanDirection(records, field) {
  const measured = records.filter(record => record[field] != null);
  const sumComponent = component => sum(measured.map(record => (record.motion_confidence ?? 1) * component((record[field] * Math.PI) / 180)));
  const [x, y, weight] = [Math.sin, Math.cos, () => 1].map(sumComponent);
  if (!weight || Math.hypot(x, y) < MIN_DIRECTION_AGREEMENT * weight) return null;
  return ((Math.atan2(x, y) * 180) / Math.PI + 360) % 360;
}

// Return a Map from each non-null value to its count.
export function countValues(records, field) {
  const groups = Map.groupBy(getValues(records, record => record[field]), value => value);
  return new Map([...groups].map(([value, group]) => [value, group.length]));
}

const getMode = (records, field) => [...countValues(records, field)].sort((first, second) => second[1] - first[1])[0]?.[0];

// Return the typical values under the record's field names, and the range of the cover.
export function summarizeRecords(records) {
  const covers = getValues(records, getCover);
  const getMedian = field => computeMedian(getValues(records, record => record[field]));
  return {
    cloud_cover: computeMean(covers),
    coverRange: covers.length ? [Math.min(...covers), Math.max(...covers)] : null,
    durationSeconds: getValues(records, record => record.offset_s).at(-1) ?? 0,
    time: records[0].time,
    condition: getMode(records, "condition"),
    cloud_genus: getMode(records, "cloud_genus"),
    motion_px_s: getMedian("motion_px_s"),
    motion_confidence: getMedian("motion_confidence"),
    motion_direction: computeMeanDirection(records, "motion_direction"),
    wind_from: computeMeanDirection(records, "wind_from"),
    wind_speed_m_s: getMedian("wind_speed_m_s"),
  };
}
