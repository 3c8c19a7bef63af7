// One WebGL context draws every shape, since browsers allow a page only about sixteen.
// A first pass draws colour and depth; a second darkens creases, which gives clouds their relief.

const DISTANCE = 6;

const SHAPE_VERTEX = `
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 colour;
layout(location = 2) in float sides;
uniform mat3 rotation;
uniform vec2 scale, pan;
uniform float pointSize;
uniform int cut;
out vec3 seen, paint;
void main() {
  seen = rotation * position;
  paint = colour;
  float w = 1.0 - seen.z / ${DISTANCE}.0;
  bool hidden = (int(sides) & cut) != 0;
  gl_Position = hidden ? vec4(2, 2, 2, 1) : vec4((seen.xy + pan * w) * scale, 0, w);
  gl_PointSize = max(pointSize / w, 1.5);
}`;

const SHAPE_FRAGMENT = `
in vec3 seen, paint;
uniform float radius;
out vec4 pixel;
void main() {
  vec3 normal = normalize(cross(dFdx(seen), dFdy(seen)));
  float rise = 0.0;
  if (radius > 0.0) {
    vec2 offset = (gl_PointCoord * 2.0 - 1.0) * vec2(1, -1);
    if (dot(offset, offset) > 1.0) discard;
    rise = sqrt(1.0 - dot(offset, offset));
    normal = normalize(vec3(offset, rise + 0.025 / radius));
  }
  float light = 0.5 + 0.46 * max(dot(normal, vec3(-0.42, 0.66, 0.62)), 0.0) + 0.16 * abs(normal.z);
  float depth = 0.5 - (seen.z + rise * radius) / 2.5;
  gl_FragDepth = depth;
  // A script cannot read the depth buffer, so alpha holds a copy.
  pixel = vec4(paint * light * (radius > 0.0 ? 1.1 : 1.0), depth);
}`;

const SHADE_VERTEX = `
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }`;

const SHADE_FRAGMENT = `
uniform sampler2D colours;
uniform highp sampler2D depths;
uniform float pixelSize, slopes;
uniform int fine;
out vec4 pixel;
float depth(ivec2 at) {
  return 2.5 * texelFetch(depths, clamp(at, ivec2(0), textureSize(depths, 0) - 1), 0).r;
}
void main() {
  ivec2 at = ivec2(gl_FragCoord.xy);
  pixel = vec4(texelFetch(colours, at, 0).rgb, 1);
  float here = depth(at), dark = 0.0;
  if (here > 2.49) return;
  for (int n = 0; n < 6; n++) {
    int reach = n < 2 ? 1 : n < 4 ? 3 : 6;
    ivec2 move = reach * fine * ivec2(n % 2, 1 - n % 2);
    float one = here - depth(at + move), other = here - depth(at - move);
    dark += clamp((one + other) / (float(reach) * pixelSize * 5.0), 0.0, 1.0);
    if (n < 2) dark += slopes * clamp(max(one, other) / (pixelSize * 3.0), 0.0, 1.2);
  }
  pixel.rgb *= exp(-0.07 * dark);
}`;

class Renderer {
  static #shared = null;

  /** The page's renderer, made anew if its context was lost. Its `gl` is null without WebGL 2. */
  static get shared() {
    if (!Renderer.#shared || Renderer.#shared.gl?.isContextLost()) Renderer.#shared = new Renderer();
    return Renderer.#shared;
  }

  constructor() {
    this.canvas = document.createElement("canvas");
    const gl = (this.gl = this.canvas.getContext("webgl2", { antialias: false, depth: false }));
    if (!gl) return;
    this.shape = this.#program(SHAPE_VERTEX, SHAPE_FRAGMENT);
    this.shade = this.#program(SHADE_VERTEX, SHADE_FRAGMENT);
    this.buffers = [0, 1, 2].map(() => ({ buffer: gl.createBuffer(), holds: null }));
    this.arrays = gl.createVertexArray();
    this.frame = gl.createFramebuffer();
    this.textures = [gl.createTexture(), gl.createTexture()];
    this.size = "";
  }

  #program(...sources) {
    const gl = this.gl;
    const program = gl.createProgram();
    [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].forEach((type, n) => {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, `#version 300 es\nprecision highp float;${sources[n]}`);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    });
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) {
      throw new Error(gl.getProgramInfoLog(program));
    }
    const places = {};
    return { program, at: (name) => (places[name] ??= gl.getUniformLocation(program, name)) };
  }

  #resize(width, height) {
    const gl = this.gl;
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.frame);
    if (this.size === `${width}x${height}`) return;
    this.size = `${width}x${height}`;
    Object.assign(this.canvas, { width, height });
    [
      [gl.COLOR_ATTACHMENT0, gl.RGBA8, gl.RGBA, gl.UNSIGNED_BYTE],
      [gl.DEPTH_ATTACHMENT, gl.DEPTH_COMPONENT24, gl.DEPTH_COMPONENT, gl.UNSIGNED_INT],
    ].forEach(([attachment, stored, format, type], unit) => {
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(gl.TEXTURE_2D, this.textures[unit]);
      gl.texImage2D(gl.TEXTURE_2D, 0, stored, width, height, 0, format, type, null);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, attachment, gl.TEXTURE_2D, this.textures[unit], 0);
    });
    gl.viewport(0, 0, width, height);
  }

  #attribute(place, data, size, type, normalised) {
    const gl = this.gl;
    const slot = this.buffers[place];
    if (slot.holds === data) return;
    slot.holds = data;
    gl.bindBuffer(gl.ARRAY_BUFFER, slot.buffer);
    gl.bufferData(gl.ARRAY_BUFFER, data, gl.DYNAMIC_DRAW);
    gl.enableVertexAttribArray(place);
    gl.vertexAttribPointer(place, size, type, normalised, 0, 0);
  }

  /**
   * Draws into the shared canvas, `fine` times as large as `width` by `height`, and returns it.
   * `model` has positions, colours and sides for each corner or point, and a cloud's radius.
   * `view` has the camera's rows, its pan, its zoom in pixels per unit, and the sides to cut.
   */
  draw(model, view, width, height, fine) {
    const { gl, shape, shade } = this;
    this.#resize(width * fine, height * fine);
    gl.useProgram(shape.program);
    gl.bindVertexArray(this.arrays);
    this.#attribute(0, model.positions, 3, gl.FLOAT, false);
    this.#attribute(1, model.colours, 3, gl.UNSIGNED_BYTE, true);
    this.#attribute(2, model.sides, 1, gl.UNSIGNED_BYTE, false);
    gl.uniformMatrix3fv(shape.at("rotation"), true, view.rows.flat());
    gl.uniform2f(shape.at("scale"), (2 * view.zoom) / width, (2 * view.zoom) / height);
    gl.uniform2fv(shape.at("pan"), view.pan);
    gl.uniform1f(shape.at("pointSize"), 2 * model.radius * view.zoom * fine);
    gl.uniform1f(shape.at("radius"), model.radius);
    gl.uniform1i(shape.at("cut"), view.cut);
    gl.enable(gl.DEPTH_TEST);
    gl.clearColor(1, 1, 1, 1);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.drawArrays(model.radius ? gl.POINTS : gl.TRIANGLES, 0, model.sides.length);

    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    gl.bindVertexArray(null);
    gl.useProgram(shade.program);
    gl.uniform1i(shade.at("colours"), 0);
    gl.uniform1i(shade.at("depths"), 1);
    gl.uniform1i(shade.at("fine"), fine);
    gl.uniform1f(shade.at("pixelSize"), 1 / view.zoom);
    gl.uniform1f(shade.at("slopes"), model.radius ? 1 : 0);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
    return this.canvas;
  }

  /** How near the last drawing's surface is around one of its pixels, at the farthest. */
  surfaceAt(x, y) {
    const gl = this.gl;
    const patch = new Uint8Array(4 * 7 * 7).fill(255);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.frame);
    gl.readPixels(x - 3, this.canvas.height - y - 3, 7, 7, gl.RGBA, gl.UNSIGNED_BYTE, patch);
    return 2.5 * (0.5 - Math.max(...patch.filter((_, at) => at % 4 === 3)) / 255);
  }
}
