"use strict";
// Users' text reaches the document only through `element` and `graphic`, as text nodes.

const COLOURS = JSON.parse(document.getElementById("colours").textContent);
const ACCENT = [38, 98, 190];

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) if (child !== null) node.append(child);
  return node;
}

function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function graphic(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const css = (colour) => `rgb(${colour.map(Math.round).join(",")})`;
const mix = (from, to, share) => from.map((value, c) => value + share * (to[c] - value));
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const inkOn = (colour) => (dot(colour, [0.3, 0.59, 0.11]) > 150 ? "#20252e" : "#fff");

function swatch(colour, number = null) {
  const style = `background:${css(colour)};color:${inkOn(colour)}`;
  return element("span", { class: number === null ? "swatch" : "swatch numbered", style }, number);
}

/** The inverse of `pack` in payload.py: a flat typed array, column after column. */
async function unpack(text) {
  const width = Number(text[0]);
  const binary = atob(text.slice(1));
  const deflated = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) deflated[i] = binary.charCodeAt(i);
  const stream = new Response(deflated).body.pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = planes.length / width;
  const numbers = new { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[width](count);
  for (let i = 0; i < count; i++) {
    let step = 0;
    for (let byte = 0; byte < width; byte++) step |= planes[byte * count + i] << (8 * byte);
    numbers[i] = (i ? numbers[i - 1] : 0) + step;
  }
  return numbers;
}
