// The contents of every card that is not a shape.

const tint = (share) => mix([255, 255, 255], ACCENT, Math.sqrt(share));

function buildTable(block, card) {
  const cells = (tag, texts) =>
    texts.map((text, c) => element(tag, { class: block.words.includes(c) ? "words" : "" }, text));
  const head = element("thead", {}, element("tr", {}, cells("th", block.columns)));
  const body = element("tbody", {}, block.rows.map((row) => element("tr", {}, cells("td", row))));
  card.append(element("div", { class: "scroll" }, element("table", {}, head, body)));
}

function buildMatrix(block, card) {
  const name = (text) => element("th", { title: text }, element("div", {}, text));
  const rows = block.texts.map((texts, row) => {
    const cells = texts.map((text, column) => {
      const share = block.shares[row][column];
      const style = `background:${css(tint(share))};color:${inkOn(tint(share))}`;
      const percent = `${(100 * share).toFixed(1)}% of the row`;
      const title = `${block.names[row]} \u2192 ${block.names[column]}: ${percent}`;
      return element("td", { style, title }, text);
    });
    return element("tr", {}, name(block.names[row]), cells);
  });
  const head = element("thead", {}, element("tr", {}, element("th"), block.names.map(name)));
  const size = { class: rows.length > 16 ? "dense" : "" };
  const table = element("table", size, head, element("tbody", {}, rows));
  card.append(element("div", { class: "scroll" }, table));
}

function buildCurves(block, card) {
  const left = 34 + 7 * Math.max(...block.yTicks.map((tick) => String(tick).length));
  const [right, top, bottom] = [580, 12, 296];
  const scale = (ticks, from, to) => (value) =>
    from + ((value - ticks[0]) / (ticks.at(-1) - ticks[0])) * (to - from);
  const [across, down] = [scale(block.xTicks, left, right), scale(block.yTicks, bottom, top)];
  const rule = (x1, y1, x2, y2) => graphic("line", { x1, y1, x2, y2, stroke: "#e0e3e8" });
  const text = (words, x, y, more = {}) =>
    graphic("text", { x, y, "text-anchor": "middle", ...more }, words);

  const plot = graphic("svg", { class: "plot", viewBox: "0 0 600 342" });
  for (const tick of block.xTicks) {
    plot.append(rule(across(tick), top, across(tick), bottom), text(tick, across(tick), bottom + 17));
  }
  for (const tick of block.yTicks) {
    const y = down(tick);
    plot.append(rule(left, y, right, y), text(tick, left - 7, y + 4, { "text-anchor": "end" }));
  }
  plot.append(
    text(block.xLabel, (left + right) / 2, bottom + 38, { class: "label" }),
    text(block.yLabel, -(top + bottom) / 2, 14, { class: "label", transform: "rotate(-90)" }),
  );
  const stroke = { fill: "none", "stroke-width": 2, "stroke-linecap": "round" };
  for (const line of block.lines) {
    const known = (n) => n >= 0 && line.y[n] !== null && block.x[n] !== null;
    // "h0" leaves a dot where a point has no neighbours.
    const steps = line.y.map((y, n) =>
      known(n) ? `${known(n - 1) ? "L" : "M"}${across(block.x[n])},${down(y)}h0` : "",
    );
    plot.append(graphic("path", { d: steps.join(""), stroke: css(line.colour), ...stroke }));
  }

  const cursor = graphic("line", { y1: top, y2: bottom, stroke: "none" });
  const legend = element("div", { class: "legend" });
  const readOut = (n) => {
    const shown = (value) => (value === null ? "-" : Number(value.toPrecision(4)));
    const items = block.lines.map(({ colour, text, y }) =>
      element("span", {}, swatch(colour), n === null ? text : `${text}: ${shown(y[n])}`),
    );
    if (n !== null) items.push(element("span", {}, `at ${block.x[n]}`));
    legend.replaceChildren(...items);
    const x = n === null ? 0 : across(block.x[n]);
    filled(cursor, { x1: x, x2: x, stroke: n === null ? "none" : "#68707d" }, []);
  };
  plot.onpointermove = (event) => {
    const at = new DOMPoint(event.clientX, 0).matrixTransform(plot.getScreenCTM().inverse()).x;
    const gaps = block.x.map((x) => (x === null ? Infinity : Math.abs(across(x) - at)));
    if (gaps.length) readOut(gaps.indexOf(Math.min(...gaps)));
  };
  plot.onpointerleave = () => readOut(null);
  readOut(null);
  plot.append(cursor);
  card.append(plot, legend);
}

async function buildViews(block, card) {
  const [width, height] = block.size;
  const outlines = [];
  const tiles = block.boxes.map((boxes, view) => {
    const rects = boxes.map(([x0, y0, x1, y1], n) => {
      const weight = block.weights[view][n];
      return graphic("rect", {
        x: Math.min(x0, x1) * width,
        y: Math.min(y0, y1) * height,
        width: Math.abs(x1 - x0) * width,
        height: Math.abs(y1 - y0) * height,
        stroke: weight > 0 ? css(mix([250, 205, 90], [232, 57, 45], weight)) : "none",
        "stroke-width": 0.7 + 1.8 * weight,
      });
    });
    outlines.push(...rects);
    const strip = { href: block.strip, y: -view * height, width, height: height * block.boxes.length };
    return graphic("svg", { viewBox: `0 0 ${width} ${height}` }, graphic("image", strip), rects.reverse());
  });
  const caption = (words) => element("p", { class: "caption" }, words);
  card.append(element("div", { class: "tiles" }, tiles));
  card.append(caption("The redder a box, the more it weighed in the answer"));

  const heat = element("canvas", { class: "heat" });
  if (block.alpha && outlines.length) card.append(caption(block.alphaCaption), heat);
  if (block.beta) {
    const bars = block.beta.map((share, n) =>
      graphic("rect", { x: n + 0.08, y: 1 - share, width: 0.84, height: share }),
    );
    const box = { class: "bars", viewBox: `0 0 ${bars.length} 1`, preserveAspectRatio: "none" };
    card.append(caption(block.betaCaption), graphic("svg", box, bars));
  }
  if (!heat.isConnected) return;
  const alpha = await unpack(block.alpha);
  Object.assign(heat, { width: alpha.length / outlines.length, height: outlines.length });
  const image = new ImageData(heat.width, heat.height);
  alpha.forEach((level, at) => image.data.set([...tint(level / 255), 255], 4 * at));
  heat.getContext("2d").putImageData(image, 0, 0);
  const pick = (row) => outlines.forEach((rect, n) => rect.classList.toggle("picked", n === row));
  heat.onpointermove = (event) => pick(Math.floor((event.offsetY / heat.clientHeight) * heat.height));
  heat.onpointerleave = () => pick(-1);
}
