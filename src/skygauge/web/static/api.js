// Requests to the service, and saving their responses.

const BUSY_RETRY_MS = 1000;

export class ServiceError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

// Header values are Latin-1, and the service compares the token's UTF-8 bytes.
const encodeHeaderValue = text => String.fromCharCode(...new TextEncoder().encode(text));

// POST `files`, a list of {file, name}, and resolve to {status, body}. Unlike fetch, XHR reports upload progress.
export function postFiles(url, files, { token, signal, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    const form = new FormData();
    for (const { file, name } of files) form.append("file", file, name);
    request.open("POST", url);
    request.responseType = "blob";
    if (token) request.setRequestHeader("Authorization", `Bearer ${encodeHeaderValue(token)}`);
    request.upload.onprogress = ({ loaded, total }) => onProgress?.(loaded / total);
    request.onload = () => resolve({ status: request.status, body: request.response });
    request.onerror = () => reject(new ServiceError("The upload failed. The service may be down, or the file unreadable."));
    request.onabort = () => reject(signal.reason);
    signal?.addEventListener("abort", () => request.abort(), { once: true });
    request.send(form);
  });
}

// Upload one file and resolve to the response body. Retries while the service is busy, and throws ServiceError.
export async function requestResult(route, parameters, upload, options) {
  const { status, body } = await postFiles(`${route}?${new URLSearchParams(parameters)}`, [upload], options);
  if (status === 200) return body;
  if (status === 503) {
    await new Promise(resolve => setTimeout(resolve, BUSY_RETRY_MS));
    return requestResult(route, parameters, upload, options);
  }
  const error = body.type === "application/json" ? JSON.parse(await body.text()) : {};
  throw new ServiceError(error.message ?? error.detail ?? `The service returned HTTP status ${status}.`, status);
}

const EXTENSIONS = {
  "image/png": "png",
  "image/jpeg": "jpg",
  "video/mp4": "mp4",
  "application/zip": "zip",
  "application/x-netcdf": "nc",
  "application/json": "json",
  "text/csv": "csv",
};

export const getFileName = (stem, blob) => `${stem}.${EXTENSIONS[blob.type]}`;

export function saveBlob(stem, blob) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: getFileName(stem, blob) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
