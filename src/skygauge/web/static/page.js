// The upload page: the queue of files, their table, and the downloads.

import { ServiceError, requestResult, saveBlob } from "./api.js";
import { createElement, getElement } from "./dom.js";
import { createCsvBlob, createJsonBlob } from "./export.js";
import { listChosenFiles, listDroppedFiles } from "./files.js";
import { formatCount, formatGenus, formatPercent, formatStatus, formatTime } from "./format.js";
import { showResult } from "./result.js";
import { summarizeRecords } from "./summary.js";

const CONCURRENT_UPLOADS = 3;
const MAX_LISTED_FAILURES = 3;
const EAGER_PREVIEW_COUNT = 12; // later photos get their preview when they are selected

// A job is an upload {file, name, isVideo} with its table `row`, its `progress` in [0, 1], and its `records` once done.
// `parameters` are the query parameters of the whole batch, and `controller` aborts its requests.
let batch = { jobs: [], skippedCount: 0, parameters: {}, controller: new AbortController(), selected: null };

const getPendingJobs = () => batch.jobs.filter(job => !job.records);
const hasFailed = job => job.records[0].status === "error";
const getStem = job => job.name.replace(/^.*\/|\.\w+$/g, "");

function setStatus(text, isError = false) {
  Object.assign(getElement("status"), { textContent: text, className: isError ? "error" : "" });
}

function readParameters() {
  const values = Object.fromEntries(new FormData(getElement("options")));
  return { ...values, interval: values.interval || 0, forecast: values.forecast.split(/[,;\s]+/).filter(Boolean).join(",") };
}

function startBatch({ uploads, skippedCount }) {
  if (!uploads.length) {
    if (skippedCount) setStatus(`None of the ${formatCount(skippedCount, "file")} is a photo, a video or a satellite scene.`, true);
    return;
  }
  if (!getElement("options").reportValidity()) return;
  batch.controller.abort();
  const jobs = uploads.map(({ file, name, isVideo }) => ({ file, name, isVideo, row: createElement("tr"), progress: 0 }));
  batch = { jobs, skippedCount, parameters: readParameters(), selected: null };
  getElement("rows").replaceChildren();
  for (const job of jobs) getElement("rows").append(job.row);
  getElement("batch").hidden = jobs.length < 2;
  getElement("result").hidden = true;
  getElement("apply").disabled = false;
  runPendingJobs();
}

async function runPendingJobs() {
  const controller = new AbortController();
  batch.controller = controller;
  // Videos go last, so that they do not delay the photos.
  const queue = getPendingJobs().sort((first, second) => first.isVideo - second.isVideo);
  for (const job of queue) renderRow(job, "waiting");
  showProgress();
  const runQueue = async () => {
    while (queue.length && !controller.signal.aborted) await runJob(queue.shift(), controller.signal);
  };
  await Promise.all(Array.from({ length: CONCURRENT_UPLOADS }, runQueue));
}

// Send `job` to `route`. A 401 response stops the batch and asks for the token.
async function sendJob(job, route, parameters, onProgress) {
  const token = getElement("token").value.trim();
  const { signal } = batch.controller;
  try {
    const body = await requestResult(route, { ...batch.parameters, ...parameters }, job, { token, signal, onProgress });
    getElement("unlock").hidden = true;
    return body;
  } catch (error) {
    if (error.status !== 401) throw error;
    stopBatch(token ? "The token is wrong. Enter the one that the service was started with." : "This service requires a token.");
    getElement("unlock").hidden = false;
    getElement("token").select();
    throw signal.reason;
  }
}

const requestRecords = async (job, preview, onProgress) => [JSON.parse(await (await sendJob(job, "analyze", { preview }, onProgress)).text())].flat();

async function runJob(job, signal) {
  const onProgress = fraction => {
    job.progress = fraction / 2; // the analysis counts as the other half
    renderRow(job, fraction < 1 ? `uploading, ${formatPercent(fraction)}` : "analysing");
    showProgress();
  };
  let records;
  try {
    records = await requestRecords(job, job.isVideo || batch.jobs.indexOf(job) < EAGER_PREVIEW_COUNT, onProgress);
  } catch (error) {
    records = [{ source: job.name, status: "error", message: error.message }];
  }
  if (signal.aborted) return;
  Object.assign(job, { records, progress: 1 });
  renderRow(job);
  showProgress();
  if (!batch.selected && !hasFailed(job)) await selectJob(job);
}

function stopBatch(message) {
  batch.controller.abort();
  batch.controller = new AbortController(); // for the previews and downloads of finished jobs
  for (const job of getPendingJobs()) renderRow(job, "not analysed");
  getElement("activity").hidden = true;
  setStatus(message, true);
}

function showProgress() {
  const { jobs, skippedCount } = batch;
  const finished = jobs.filter(job => job.records);
  const failed = finished.filter(hasFailed);
  const isRunning = finished.length < jobs.length;
  getElement("activity").hidden = !isRunning;
  getElement("progress").value = jobs.reduce((total, job) => total + job.progress, 0) / jobs.length;
  if (jobs.length === 1 && failed.length) return setStatus(`${jobs[0].name}: ${jobs[0].records[0].message}`, true);
  const failedNames = failed.slice(0, MAX_LISTED_FAILURES + 1).map((job, index) => (index < MAX_LISTED_FAILURES ? job.name : "…"));
  const parts = [
    jobs.length > 1 && `${finished.length} of ${formatCount(jobs.length, "file")} done`,
    jobs.length === 1 && isRunning && `Analysing ${jobs[0].name}…`,
    failed.length && `${failed.length} failed (${failedNames.join(", ")})`,
    skippedCount && `${formatCount(skippedCount, "file")} of another type skipped`,
  ];
  return setStatus(parts.filter(Boolean).join(", "));
}

function renderRow(job, state) {
  const createCell = (content, properties) => createElement("td", properties, content);
  if (state || hasFailed(job)) {
    const detail = createCell(state ?? job.records[0].message, { colSpan: 5, className: state ? "pending" : "error" });
    job.row.replaceChildren(createCell(job.name, { title: job.name }), detail);
    return;
  }
  const summary = summarizeRecords(job.records);
  const messages = new Set(job.records.map(record => record.message).filter(Boolean));
  const meter = createElement("span", { className: "meter", hidden: summary.cloud_cover == null });
  meter.style.setProperty("--cover", `${100 * summary.cloud_cover}%`);
  job.row.onclick = () => selectJob(job);
  job.row.replaceChildren(
    createCell(createElement("button", { className: "link", title: job.name }, job.name)),
    createElement("td", { className: "number" }, meter, formatPercent(summary.cloud_cover)),
    createCell(summary.condition ?? (job.records[0].status === "ok" ? "satellite" : formatStatus(job.records[0].status))),
    createCell(summary.cloud_genus && formatGenus(summary.cloud_genus), { className: "wide" }),
    createCell(summary.time && formatTime(summary.time).join(" "), { className: "wide time" }),
    createCell(messages.size > 1 ? formatCount(messages.size, "message") : [...messages][0], { className: "wide note", title: [...messages].join("\n") }),
  );
}

async function reportErrors(action) {
  try {
    await action();
  } catch (error) {
    if (error instanceof ServiceError) setStatus(error.message, true);
    else if (error.name !== "AbortError") throw error;
  }
}

async function selectJob(job) {
  batch.selected?.row.removeAttribute("aria-current");
  batch.selected = job;
  job.row.setAttribute("aria-current", "true");
  getElement("result").inert = true;
  if (!job.records[0].picture) await reportErrors(async () => (job.records = await requestRecords(job, true)));
  if (batch.selected !== job) return;
  Object.assign(getElement("result"), { inert: false, hidden: true });
  if (job.records[0].picture) showResult(job.name, job.records);
}

async function downloadOutput(button, route) {
  const job = batch.selected;
  const parameters = route === "mask" ? { zip: !("scene" in job.records[0]) && (job.isVideo || job.records.length > 1) } : {};
  button.disabled = true;
  await reportErrors(async () => saveBlob(`${getStem(job)}-${route}`, await sendJob(job, route, parameters)));
  button.disabled = false;
}

const getAllRecords = () => batch.jobs.flatMap(job => job.records ?? [{ source: job.name, status: "error", message: "Not analysed." }]);

getElement("save-mask").onclick = ({ target }) => downloadOutput(target, "mask");
getElement("save-overlay").onclick = ({ target }) => downloadOutput(target, "overlay");
getElement("save").onclick = () => saveBlob(getStem(batch.selected), createJsonBlob(batch.selected.records));
getElement("save-csv").onclick = () => saveBlob(getStem(batch.selected), createCsvBlob(batch.selected.records));
getElement("save-all-json").onclick = () => saveBlob("results", createJsonBlob(getAllRecords()));
getElement("save-all-csv").onclick = () => saveBlob("results", createCsvBlob(getAllRecords()));
getElement("cancel").onclick = () => stopBatch("Cancelled.");
getElement("choose-directory").onclick = () => getElement("directory").click();

for (const input of [getElement("file"), getElement("directory")]) {
  input.onchange = () => {
    startBatch(listChosenFiles(input.files));
    input.value = ""; // so that choosing the same file again fires a change event
  };
}
getElement("options").onsubmit = event => {
  event.preventDefault();
  startBatch({ uploads: batch.jobs, skippedCount: batch.skippedCount });
};
getElement("unlock").onsubmit = event => {
  event.preventDefault();
  runPendingJobs();
};
document.ondragover = event => {
  event.preventDefault();
  getElement("drop").classList.add("over");
};
document.ondragleave = () => getElement("drop").classList.remove("over");
document.ondrop = async event => {
  event.preventDefault();
  getElement("drop").classList.remove("over");
  try {
    startBatch(await listDroppedFiles(event.dataTransfer));
  } catch (error) {
    setStatus(`The dropped files could not be listed: ${error.message}`, true);
  }
};
document.onpaste = ({ clipboardData }) => startBatch(listChosenFiles(clipboardData.files));
