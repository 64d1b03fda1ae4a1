// Records as JSON and CSV files, with the columns of the command line's CSV.

const removePreviews = records => records.map(({ picture, overlay, ...record }) => record);

export const createJsonBlob = records => new Blob([JSON.stringify(removePreviews(records), null, 2)], { type: "application/json" });

function flattenForecast({ forecast, ...row }) {
  for (const { lead_min: lead, ...values } of forecast ?? []) {
    for (const [name, value] of Object.entries(values)) row[`${name}_${lead}min`] = value;
  }
  return row;
}

function formatCell(value) {
  if (value == null) return "";
  // A spreadsheet would evaluate text that starts with one of these characters.
  const text = typeof value === "string" ? value.replace(/^[=+\-@\t\r]/, "'$&") : JSON.stringify(value);
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function createCsvBlob(records) {
  const rows = removePreviews(records).map(flattenForecast);
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const lines = [columns, ...rows.map(row => columns.map(column => formatCell(row[column])))];
  return new Blob(lines.map(cells => `${cells.join(",")}\r\n`), { type: "text/csv" });
}
