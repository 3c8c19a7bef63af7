// The card of one shape. Its geometry is unpacked when it nears the screen, and dropped after.

// For each up axis: the shape's right, its back, and its up.
const FRAMES = {
  x: [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
  y: [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
  z: [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
};
const LEGEND_KEYS = 300;
const ENLARGE = "M13 5h4v4M17 5l-5 5M9 17H5v-4M5 17l5-5";

class Viewer {
  constructor(scene, card) {
    this.scene = scene;
    this.card = card;
    this.layer = scene.layers[0];
    this.only = null;
    this.model = null;
    this.turn = 0;
    this.reset();

    this.canvas = element("canvas", { width: 0, height: 0, tabindex: 0, "aria-label": scene.title });
    this.legend = element("div", { class: "legend" });
    const options = scene.layers.map((layer) => element("option", {}, layer.name));
    this.select = element("select", { "aria-label": "Colour by" }, options);
    this.select.hidden = options.length < 2;
    this.select.onchange = () => this.choose(this.select.value);
    const icon = graphic("svg", { viewBox: "0 0 22 22" }, graphic("path", { d: ENLARGE }));
    const enlarge = element("button", { title: "Enlarge or shrink" }, icon);
    enlarge.onclick = () => card.classList.toggle("large") && this.canvas.focus();
    card.querySelector(".head").append(enlarge);
    card.append(element("div", { class: "stage" }, this.canvas, this.select), this.legend);
    this.listen();
    this.resizing = new ResizeObserver(() => this.redraw());
  }

  reset() {
    const [azimuth, elevation] = this.scene.sides ? [30, 48] : [35, 22];
    this.home = [(azimuth * Math.PI) / 180, (elevation * Math.PI) / 180];
    this.angles = [...this.home];
    this.zoom = 1;
    this.pan = [0, 0];
  }

  /** Colours the shape by the named layer, or by its first if it has no such layer. */
  choose(name) {
    this.layer = this.scene.layers.find((layer) => layer.name === name) ?? this.scene.layers[0];
    this.select.value = this.layer.name;
    this.only = null;
    if (this.awake) this.wake();
  }

  async wake() {
    const { scene, layer } = this;
    const turn = ++this.turn;
    this.awake = true;
    const packed = layer.rgb ?? layer.data;
    const [model, data] = await Promise.all([this.model ?? loadModel(scene), packed && unpack(packed)]);
    if (turn !== this.turn) return;
    this.model = model;
    model.colours = paint(model, layer, data, this.only);
    this.writeLegend();
    this.resizing.observe(this.canvas);
    this.redraw();
  }

  sleep() {
    this.turn++;
    this.awake = false;
    this.model = null;
    this.resizing.disconnect();
    this.canvas.width = this.canvas.height = 0;
    this.card.classList.remove("drawn");
  }

  writeLegend() {
    const { keys = [], ends, ramp } = this.layer;
    const items = keys.slice(0, LEGEND_KEYS).map((key, row) => {
      const item = element("button", { title: "Show only this" }, swatch(key.colour), key.text);
      item.classList.toggle("off", this.only !== null && this.only !== row);
      item.onclick = () => {
        this.only = this.only === row ? null : row;
        this.wake();
      };
      return item;
    });
    if (keys.length > LEGEND_KEYS) items.push(`and ${keys.length - LEGEND_KEYS} more`);
    if (ends) {
      const stops = COLOURS[ramp].filter((_, step) => step % 23 === 0).map(css);
      const style = `background:linear-gradient(to right,${stops})`;
      items.push(element("span", {}, ends[0], element("span", { class: "ramp", style }), ends[1]));
    }
    for (const key of this.scene.keypoints) {
      const state = { class: key.position ? "" : "off" };
      items.push(element("span", state, swatch(key.colour, key.number), key.text));
    }
    const scrolled = this.legend.scrollTop;
    this.legend.replaceChildren(...items);
    this.legend.scrollTop = scrolled;
  }

  listen() {
    const canvas = this.canvas;
    const pointers = new Map();
    const act = (event, change) => {
      event.preventDefault();
      change();
      this.redraw();
    };
    const magnify = (factor) => (this.zoom = Math.min(Math.max(this.zoom * factor, 0.3), 40));
    const orbit = (dx, dy) => {
      const elevation = Math.min(Math.max(this.angles[1] + dy / 120, -Math.PI / 2), Math.PI / 2);
      this.angles = [this.angles[0] - dx / 120, elevation];
    };
    canvas.onpointerdown = (event) => {
      pointers.set(event.pointerId, [event.clientX, event.clientY]);
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
    canvas.onpointermove = (event) => {
      const before = pointers.get(event.pointerId);
      if (!before || !this.model) return;
      const now = [event.clientX, event.clientY];
      const [dx, dy] = [now[0] - before[0], now[1] - before[1]];
      const other = [...pointers.values()].find((at) => at !== before);
      const gap = (at) => Math.hypot(at[0] - other[0], at[1] - other[1]) + 1;
      pointers.set(event.pointerId, now);
      act(event, () => {
        if (other) magnify(gap(now) / gap(before));
        else if (!event.shiftKey && event.buttons < 2) orbit(dx, dy);
        else this.pan = [this.pan[0] + dx / this.scale, this.pan[1] - dy / this.scale];
      });
    };
    // The wheel scrolls the page until a shape is clicked: a page of shapes has no room between.
    canvas.onwheel = (event) => {
      if (document.activeElement !== canvas && !event.ctrlKey) return;
      act(event, () => magnify(Math.exp(-event.deltaY / (event.deltaMode ? 15 : 500))));
    };
    canvas.onpointerleave = (event) => {
      if (event.pointerType === "mouse" && !this.card.classList.contains("large")) canvas.blur();
    };
    canvas.ondblclick = (event) => act(event, () => this.reset());
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onkeydown = (event) => {
      const change = {
        ArrowLeft: () => orbit(-20, 0),
        ArrowRight: () => orbit(20, 0),
        ArrowUp: () => orbit(0, -20),
        ArrowDown: () => orbit(0, 20),
        "+": () => magnify(1.25),
        "-": () => magnify(0.8),
      }[event.key];
      if (change) act(event, change);
    };
  }

  redraw() {
    if (this.pending) return;
    this.pending = true;
    requestAnimationFrame(() => {
      this.pending = false;
      if (this.model) this.draw();
    });
  }

  draw() {
    const { canvas, scene, model } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    if (!width || !height) return;
    const fine = width * height > 1e6 && devicePixelRatio < 1.5 ? 1 : 2;
    Object.assign(canvas, { width: width * fine, height: height * fine });
    const context = canvas.getContext("2d");
    context.scale(fine, fine);
    Object.assign(context, { font: "11px sans-serif", textAlign: "center", textBaseline: "middle" });
    if (!Renderer.shared.gl) {
      context.fillText("This browser has WebGL 2 turned off.", width / 2, height / 2);
      return;
    }
    model.reach ??= reachOf(model, cameraRows(scene.up, ...this.home));
    this.scale = this.zoom * 0.46 * Math.min(width / model.reach[0], height / model.reach[1]);
    const rows = cameraRows(scene.up, ...this.angles);
    const facing = (scene.outward ?? []).map((out, side) => (dot(out, rows[2]) > 0.05) << side);
    const view = { rows, zoom: this.scale, pan: this.pan, cut: facing.reduce((a, b) => a | b, 0) };
    context.drawImage(Renderer.shared.draw(model, view, width, height, fine), 0, 0, width, height);

    const marks = scene.keypoints.filter((key) => key.position);
    const seen = marks.map((key) => ({ key, at: project(rows, key.position) }));
    for (const { key, at } of seen.sort((a, b) => a.at[2] - b.at[2])) {
      const x = width / 2 + (at[0] + this.pan[0]) * this.scale;
      const y = height / 2 - (at[1] + this.pan[1]) * this.scale;
      const surface = Renderer.shared.surfaceAt(x * fine, y * fine);
      const solid = at[2] > surface - 0.08 - 2 * model.radius;
      const [fillStyle, strokeStyle] = solid ? [css(key.colour), "#fff"] : ["#fff", css(key.colour)];
      context.beginPath();
      context.arc(x, y, 9, 0, 2 * Math.PI);
      Object.assign(context, { fillStyle, strokeStyle, lineWidth: 1.5 });
      context.fill();
      context.stroke();
      context.fillStyle = solid ? inkOn(key.colour) : "#68707d";
      context.fillText(key.number, x, y + 0.5);
    }
    this.card.classList.add("drawn");
  }
}

/** The image's right, its up, and the way to the camera, in the shape's coordinates. */
function cameraRows(up, azimuth, elevation) {
  const [s, c] = [Math.sin(azimuth), Math.cos(azimuth)];
  const [rise, level] = [Math.sin(elevation), Math.cos(elevation)];
  const rows = [[c, s, 0], [-s * rise, c * rise, level], [s * level, -c * level, rise]];
  return rows.map((row) => [0, 1, 2].map((axis) => dot(row, FRAMES[up].map((f) => f[axis]))));
}

function project(rows, point) {
  const near = dot(rows[2], point);
  const w = 1 - near / DISTANCE;
  return [dot(rows[0], point) / w, dot(rows[1], point) / w, near];
}

/** How far the shape extends across and up the image. */
function reachOf({ positions, radius }, rows) {
  const reach = [0.3, 0.3];
  const stride = 3 * Math.ceil(positions.length / 30000);
  for (let at = 0; at < positions.length; at += stride) {
    const seen = project(rows, positions.subarray(at, at + 3));
    for (const axis of [0, 1]) reach[axis] = Math.max(reach[axis], Math.abs(seen[axis]) + radius);
  }
  return reach;
}

/** A row for each corner of each triangle, so that faces have colours of their own. */
async function loadModel(scene) {
  const [points, triangles, cut] = await Promise.all(
    [scene.points, scene.triangles, scene.sides].map((text) => text && unpack(text)),
  );
  const [count, faces] = [points.length / 3, triangles.length / 3];
  const per = scene.radius ? 1 : 3;
  const vertices = new Uint32Array(scene.radius ? count : 3 * faces);
  const positions = new Float32Array(3 * vertices.length);
  const sides = new Uint8Array(vertices.length);
  for (let i = 0; i < vertices.length; i++) {
    const drawn = Math.floor(i / per);
    vertices[i] = per === 1 ? i : triangles[(i % 3) * faces + drawn];
    if (cut) sides[i] = cut[drawn];
    for (let axis = 0; axis < 3; axis++) {
      positions[3 * i + axis] = (2 * points[axis * count + vertices[i]]) / scene.grid - 1;
    }
  }
  return { positions, sides, vertices, per, count, radius: scene.radius };
}

function paint({ vertices, per, count }, layer, data, only) {
  const table = layer.keys?.map((key, row) => ((only ?? row) === row ? key.colour : [232, 234, 238]));
  const colours = new Uint8Array(3 * vertices.length);
  for (let i = 0; i < vertices.length; i++) {
    const row = layer.byVertex ? vertices[i] : Math.floor(i / per);
    const colour = layer.data ? (table ?? COLOURS[layer.ramp])[data[row]] : COLOURS.clay;
    for (let c = 0; c < 3; c++) colours[3 * i + c] = layer.rgb ? data[c * count + row] : colour[c];
  }
  return colours;
}
