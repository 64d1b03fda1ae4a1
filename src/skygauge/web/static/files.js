// The files of a drop or a file dialog, as {file, name, isVideo}. Directories are listed recursively.

import extensions from "../extensions" with { type: "json" };

const hasExtension = (name, candidates) => candidates.some(extension => name.toLowerCase().replace(/\.(gz|bz2)$/, "").endsWith(extension));
const isHidden = path => path.split("/").slice(1).some(part => /^(\.|@eaDir$|__MACOSX$)/.test(part));

// Return {uploads, skippedCount}. A file inside a directory is skipped unless it has a supported extension.
function selectUploads(candidates) {
  const visible = candidates.filter(({ name }) => !isHidden(name));
  const uploads = visible
    .filter(({ name }) => !name.includes("/") || hasExtension(name, Object.values(extensions).flat()))
    .map(upload => ({ ...upload, isVideo: hasExtension(upload.name, extensions.video) }))
    .sort((first, second) => first.name.localeCompare(second.name, "en", { numeric: true }));
  return { uploads, skippedCount: visible.length - uploads.length };
}

export const listChosenFiles = files => selectUploads([...files].map(file => ({ file, name: file.webkitRelativePath || file.name })));

export async function listDroppedFiles(dataTransfer) {
  // The items are valid only until the event handler first awaits.
  const items = [...dataTransfer.items].filter(item => item.kind === "file").map(item => [item.webkitGetAsEntry(), item.getAsFile()]);
  const lists = await Promise.all(items.map(([entry, file]) => (entry?.isDirectory ? listEntry(entry) : [{ file, name: file.name }])));
  return selectUploads(lists.flat());
}

async function listEntry(entry) {
  if (entry.isFile) return [{ file: await new Promise((...callbacks) => entry.file(...callbacks)), name: entry.fullPath.slice(1) }];
  const reader = entry.createReader();
  const children = [];
  // readEntries returns at most 100 entries per call, and an empty list at the end.
  for (let chunk; (chunk = await new Promise((...callbacks) => reader.readEntries(...callbacks))).length; ) children.push(...chunk);
  return (await Promise.all(children.map(listEntry))).flat();
}
