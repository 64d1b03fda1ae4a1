const POLL_INTERVAL_MS = 3000;
const REQUEST_TIMEOUT_MS = 5000;
const DAY_S = 86400;
const TOKEN_KEY = "skygauge-token";

const cameraList = document.querySelector("#cameras");
const connection = document.querySelector("#connection");
const login = document.querySelector("#login");
let pollTimer;

function fetchWithToken(path) {
  const token = localStorage.getItem(TOKEN_KEY);
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  return fetch(path, { headers, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
}

function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children); // strings become text nodes
  return element;
}

function formatPercent(fraction) {
  return fraction == null ? null : `${Math.round(100 * fraction)}%`;
}

function formatAge(seconds) {
  if (seconds == null) return "no frame";
  const [divisor, unit] = [[DAY_S, "d"], [3600, "h"], [60, "min"]].find(([size]) => Math.abs(seconds) >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / divisor)} ${unit}`;
}

function renderFacts(list, camera) {
  const record = (camera.online && camera.record) || {};
  const facts = [
    ["Frame age", formatAge(camera.frame_age_s)],
    ["Cloud cover", formatPercent(record.cloud_cover)],
    ["Light", record.light],
    ["Stars", record.star_count],
    ["Wind from", record.wind_from == null ? null : `${Math.round(record.wind_from)}°`],
    ...(record.forecast ?? []).map((lead) => [`Cover in ${lead.lead_min} min`, formatPercent(lead.cloud_cover)]),
  ];
  const known = facts.filter(([, value]) => value != null);
  list.replaceChildren(...known.map(([name, value]) => createElement("div", createElement("dt", name), createElement("dd", value))));
}

// A step longer than the maximum age is an outage, which is drawn as a gap.
function splitAtGaps(history, maxStepS) {
  const runs = [];
  for (const sample of history) {
    if (!runs.length || sample[0] - runs.at(-1).at(-1)[0] > maxStepS) runs.push([]);
    runs.at(-1).push(sample);
  }
  return runs;
}

function renderHistory(card, camera, nowS) {
  const getX = (time) => (1440 * (1 - (nowS - time) / DAY_S)).toFixed(1);
  const getY = (cover) => (100 * (1 - cover)).toFixed(1);
  const formatPoints = (run) => run.map(([time, cover]) => `${getX(time)} ${getY(cover)}`).join("L");
  const runs = splitAtGaps(camera.history, Math.max(camera.max_age_s, 120));
  const paths = {
    line: runs.map((run) => `M${formatPoints(run)}h0`),
    area: runs.map((run) => `M${getX(run[0][0])} 100L${formatPoints(run)}V100Z`),
    threshold: [`M0 ${getY(camera.threshold)}H1440`],
  };
  for (const [name, parts] of Object.entries(paths)) card.querySelector(`.${name}`).setAttribute("d", parts.join(""));
  card.querySelector(".threshold-label").textContent = `(threshold ${formatPercent(camera.threshold)})`;
  const formatTime = (hours) => new Date(1000 * (nowS - 3600 * hours)).toLocaleTimeString([], { timeStyle: "short" });
  card.querySelector(".x-axis").replaceChildren(...[24, 16, 8, 0].map((hours) => createElement("span", formatTime(hours))));
}

async function renderOverlay(image, camera, index) {
  image.hidden = camera.overlay_checksum == null;
  if (image.hidden || image.dataset.checksum === String(camera.overlay_checksum)) return;
  const response = await fetchWithToken(`overlay/${index}.jpg`);
  if (!response.ok) return;
  // An img element cannot send the token, and the content security policy allows data URLs.
  const reader = new FileReader();
  reader.onload = () => {
    image.src = reader.result;
    image.dataset.checksum = camera.overlay_checksum;
  };
  reader.readAsDataURL(await response.blob());
}

function renderState(card, { state, reason, message, online }) {
  Object.assign(card.dataset, { state, online });
  card.querySelector(".state").textContent = state;
  card.querySelector(".reason").textContent = reason === state ? "" : reason.replace("_", " ");
  card.querySelector(".message").textContent = message;
}

function renderStatus(status) {
  const template = document.querySelector("#camera-template").content;
  if (cameraList.children.length !== status.cameras.length) {
    cameraList.replaceChildren(...status.cameras.map(() => template.cloneNode(true)));
  }
  status.cameras.forEach((camera, index) => {
    const card = cameraList.children[index];
    card.querySelector(".name").textContent = camera.name;
    renderState(card, camera);
    renderFacts(card.querySelector("dl"), camera);
    renderHistory(card, camera, status.time);
    renderOverlay(card.querySelector("img"), camera, index).catch(() => {}); // retried at the next poll
  });
  document.title = `${status.cameras.map((camera) => camera.state).join(", ")} – skygauge`;
}

// The page must not go on showing "clear" when it cannot know.
function renderUnknownState(message) {
  for (const card of cameraList.children) {
    renderState(card, { state: "unknown", reason: "", message, online: false });
    card.querySelector("dl").replaceChildren();
  }
  document.title = "unknown – skygauge";
}

async function pollStatus() {
  try {
    const response = await fetchWithToken("status");
    login.hidden = response.status !== 401;
    if (response.status === 401) {
      document.querySelector("#login-error").textContent = localStorage.getItem(TOKEN_KEY) ? "The token is wrong." : "";
      cameraList.replaceChildren();
      document.title = "skygauge";
    } else {
      renderStatus(await response.json());
    }
    connection.hidden = true;
  } catch {
    connection.textContent = "No connection to skygauge. Retrying.";
    connection.hidden = false;
    renderUnknownState("The state cannot be read.");
  }
  clearTimeout(pollTimer);
  pollTimer = setTimeout(pollStatus, POLL_INTERVAL_MS);
}

login.addEventListener("submit", (event) => {
  event.preventDefault();
  localStorage.setItem(TOKEN_KEY, document.querySelector("#token").value.trim());
  pollStatus();
});

// A phone suspends timers while its screen is off.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  renderUnknownState("Updating.");
  pollStatus();
});

pollStatus();
