// The API page: each operation of the OpenAPI description as a form, and the schemas of the records.

import specification from "../openapi.json" with { type: "json" };
import { getFileName, postFiles } from "./api.js";
import { createElement, createRow, getElement } from "./dom.js";

const RECORD_SCHEMAS = ["Record", "Forecast", "SceneRecord"];
const MAX_STRING_LENGTH = 300; // of a displayed JSON value; previews are long data URLs

const quoteShellWord = word => (/^[\w@=.:/,+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// curl's -F ends a file name at a comma or a semicolon unless it is in double quotes.
const formatFilePart = name => `file=@${/[,;"\\]/.test(name) ? `"${name.replace(/["\\]/g, "\\$&")}"` : name}`;

function createParameterInput({ name, schema }) {
  const choices = schema.type === "boolean" ? ["false", "true"] : schema.enum;
  const input = choices
    ? createElement("select", {}, ...choices.map(choice => createElement("option", {}, choice)))
    : createElement("input", schema.type === "number" ? { type: "number", step: "any", min: schema.minimum } : {});
  return Object.assign(input, { name, value: String(schema.default) });
}

const createField = (name, input, description) =>
  createElement("label", { className: "parameter" }, createElement("code", {}, name), input, createElement("small", {}, description));

const readDataUrl = blob =>
  new Promise(resolve => Object.assign(new FileReader(), { onload: ({ target }) => resolve(target.result) }).readAsDataURL(blob));

async function renderResponse(name, { status, body }) {
  const heading = createElement("p", { className: status === 200 ? "" : "error" }, `HTTP ${status}, ${body.type}, ${body.size.toLocaleString("en")} bytes`);
  if (body.type === "application/json") {
    const truncate = (_, value) => (typeof value === "string" && value.length > MAX_STRING_LENGTH ? `${value.slice(0, MAX_STRING_LENGTH)}…` : value);
    return [heading, createElement("pre", {}, JSON.stringify(JSON.parse(await body.text()), truncate, 2))];
  }
  if (status !== 200) return [heading, createElement("pre", {}, await body.text())];
  const download = getFileName(name, body);
  const link = createElement("a", { href: URL.createObjectURL(body), download }, `Download ${download}`);
  if (!body.type.startsWith("image/")) return [heading, link];
  return [heading, createElement("img", { src: await readDataUrl(body), alt: `The ${name}` }), link];
}

function createOperation(path, method, operation) {
  const name = path.slice(1);
  const isUpload = method === "post";
  const parameters = operation.parameters ?? [];
  const fileInput = createElement("input", { type: "file", multiple: true, required: true });
  const curlLine = createElement("pre", { className: "curl" });
  const button = createElement("button", { className: "primary" }, "Send");
  const response = createElement("div", { className: "response", ariaLive: "polite" });
  const form = createElement(
    "form",
    {},
    isUpload ? createField("file", fileInput, "Photos, videos or satellite scenes.") : null,
    ...parameters.map(parameter => createField(parameter.name, createParameterInput(parameter), parameter.description)),
    curlLine,
    button,
  );

  function getUrl() {
    const url = new URL(name, location.href);
    for (const { name, schema } of parameters) {
      const { value } = form.elements[name];
      if (value !== "" && value !== String(schema.default)) url.searchParams.set(name, value);
    }
    return url.href.replaceAll("%2C", ",");
  }

  function updateCurlLine() {
    const names = fileInput.files.length ? [...fileInput.files].map(file => file.name) : ["sky.jpg"];
    const returnsFile = !("application/json" in operation.responses[200].content);
    curlLine.textContent = [
      "curl",
      ...(operation.security ? ['-H "Authorization: Bearer $SKYGAUGE_TOKEN"'] : []),
      ...(isUpload ? names.map(fileName => `-F ${quoteShellWord(formatFilePart(fileName))}`) : []),
      quoteShellWord(getUrl()),
      ...(returnsFile ? [`-o ${name}.${names.length > 1 || form.elements.zip?.value === "true" ? "zip" : { mask: "png", overlay: "jpg" }[name]}`] : []),
    ].join(" ");
  }

  async function sendRequest() {
    if (isUpload) return postFiles(getUrl(), [...fileInput.files].map(file => ({ file, name: file.name })), { token: getElement("token").value.trim() });
    const result = await fetch(getUrl());
    return { status: result.status, body: await result.blob() };
  }

  form.oninput = updateCurlLine;
  form.onsubmit = async event => {
    event.preventDefault();
    button.disabled = true;
    response.replaceChildren(createElement("p", {}, "Waiting for the response…"));
    try {
      response.replaceChildren(...(await renderResponse(name, await sendRequest())));
    } catch (error) {
      response.replaceChildren(createElement("p", { className: "error" }, error.message));
    }
    button.disabled = false;
  };
  updateCurlLine();

  const statusRows = Object.entries(operation.responses).sort().map(([status, { description }]) => createRow([status, description]));
  return createElement(
    "section",
    { id: name, className: "card" },
    createElement("h2", {}, createElement("b", {}, method.toUpperCase()), ` ${path}`),
    createElement("p", {}, operation.description),
    form,
    response,
    createElement("details", {}, createElement("summary", {}, "Status codes"), createElement("table", {}, ...statusRows)),
  );
}

function formatType(schema) {
  if (schema.$ref) return schema.$ref.split("/").at(-1);
  if (schema.anyOf) return schema.anyOf.map(formatType).join(" | ");
  if (schema.enum) return schema.enum.map(value => JSON.stringify(value)).join(" | ");
  return schema.type === "array" ? `${formatType(schema.items)}[]` : schema.type;
}

function createSchema(name) {
  const { description, properties } = specification.components.schemas[name];
  const rows = Object.entries(properties).map(([field, schema]) => createRow([field, formatType(schema), schema.description ?? ""]));
  return createElement(
    "section",
    { className: "card" },
    createElement("h2", {}, name),
    createElement("p", {}, description?.split("\n\n")[0].replaceAll("None", "null").replaceAll("`", "")),
    createElement("table", {}, createRow(["Field", "Type", "Meaning"], "th"), ...rows),
  );
}

getElement("authentication").hidden = !specification.components.securitySchemes;
for (const [path, methods] of Object.entries(specification.paths)) {
  for (const [method, operation] of Object.entries(methods)) getElement("operations").append(createOperation(path, method, operation));
}
getElement("schemas").append(...RECORD_SCHEMAS.map(createSchema));
