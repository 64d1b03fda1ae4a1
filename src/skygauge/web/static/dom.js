// Element construction. String children become text nodes, so text from files or the service is never parsed as HTML.

export const getElement = id => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(child => child != null));
  return element;
}

export function createSvgElement(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const createRow = (cells, tag = "td") => createElement("tr", {}, ...cells.map(cell => createElement(tag, {}, cell)));

// Return the children of a <dl> for a list of [term, ...description] arrays.
export const createDefinitions = entries =>
  entries.map(([term, ...description]) =>
    createElement("div", {}, createElement("dt", {}, term), createElement("dd", {}, ...description)));
