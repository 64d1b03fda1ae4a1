// Record values as text.

const GENERA = {
  Ci: "Cirrus", Cc: "Cirrocumulus", Cs: "Cirrostratus", Ac: "Altocumulus", As: "Altostratus", Ns: "Nimbostratus",
  Sc: "Stratocumulus", St: "Stratus", Cu: "Cumulus", Cb: "Cumulonimbus", Ct: "Contrail",
};
const COMPASS_POINTS = "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW".split(" ");
const IMAGE_DIRECTIONS = ["top", "top right", "right", "bottom right", "bottom", "bottom left", "left", "top left"];

const selectSector = (names, degrees) => names[Math.round((degrees / 360) * names.length) % names.length];

export const getCover = record => record.cloud_cover ?? record.cloud_fraction ?? null;
export const formatPercent = fraction => (fraction == null ? "–" : `${Math.round(100 * fraction)}%`);
export const formatNumber = value => value.toLocaleString("en", { maximumSignificantDigits: value < 100 ? 2 : 3 });
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const formatGenus = code => GENERA[code] ?? code;
export const formatBearing = degrees => `${selectSector(COMPASS_POINTS, degrees)} (${Math.round(degrees) % 360}°)`;
export const formatImageDirection = degrees => `toward the ${selectSector(IMAGE_DIRECTIONS, degrees)} of the image`;
export const formatStatus = status => status.replaceAll("_", " ");

// The time as the file states it, with its zone. It is not converted to the browser's zone.
export function formatTime(text) {
  const [, date, clock, offset] = text.match(/^(.{10})T(.{8})[.\d]*(.*)$/);
  const zone = offset ? `UTC${offset.replace(/^(Z|\+00:00)$/, "")}` : "(zone unknown)";
  return [`${date} ${clock}`, zone];
}

// Return [name, seconds] of the unit in which a duration reads best.
export const selectTimeUnit = seconds => (seconds >= 3 * 3600 ? ["h", 3600] : seconds >= 180 ? ["min", 60] : ["s", 1]);

export function formatDuration(seconds) {
  const [unit, unitSeconds] = selectTimeUnit(seconds);
  return `${Number((seconds / unitSeconds).toFixed(1))} ${unit}`;
}
