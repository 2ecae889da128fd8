// The picture of an env: its own shapes, or else the photographs of a recording.
import { config, element } from "rlbook/ui.js";

/** @typedef {[number, number]} Point In the env's units, with y upwards. */
/** @typedef {{kind: string, colour: string, numbers: number[], moves: boolean}} Shape */
/** What is drawn over the env's shapes.
 * @typedef {object} Marks
 * @property {Point} action Its first two numbers, each from -1 to 1.
 * @property {string} ink The colour of whoever drives.
 * @property {Point} [ring] Where a hand is, or could take hold.
 * @property {Point} [from] Where a shove began. */

export const [AGENT, READER] = ["#007a59", "#a8327d"];
const TALLEST = 300; // On the screen, in pixels.
const SHARP = 3; // Pixels of the canvas, for each of the env's.
const REACH = 30; // How near a hand must come, in pixels on the screen.
const [width, height, scale] = config.picture?.size ?? [];

export const picture = config.picture
  ? element("canvas", { width: SHARP * width, height: SHARP * height, role: "img" })
  : element("img", { alt: config.alt });
picture.className = "picture";
if (config.picture) {
  picture.ariaLabel = config.alt;
  picture.style.width = `${(TALLEST * width) / height}px`;
}
export const stage = element("div", { className: "stage" }, picture);
/** @type {Shape[]} */
let shapes = [];

/** Return the size of one pixel of the screen, in the env's units. */
export const pixel = () => width / scale / picture.clientWidth;

/** Return the nearest point in the picture. @param {Point} point @returns {Point} */
export const within = ([x, y]) => [
  Math.max(-width / 2, Math.min(width / 2, x * scale)) / scale,
  Math.max(-height / 2, Math.min(height / 2, y * scale)) / scale,
];

/** @param {{clientX: number, clientY: number}} pointer @returns {Point} */
export function placeOf({ clientX, clientY }) {
  const box = picture.getBoundingClientRect();
  const [x, y] = [box.left + box.width / 2, box.top + box.height / 2];
  return [(clientX - x) * pixel(), (y - clientY) * pixel()];
}

const movers = () => shapes.filter((x) => x.moves && x.numbers.length > 2);

/** Return where to take hold: the end of the last shape that moves. @returns {Point} */
export function handle() {
  const { kind, numbers } = movers().at(-1) ?? { kind: "disc", numbers: [0, 0] };
  return kind === "line" ? [numbers[2], numbers[3]] : [numbers[0], numbers[1]];
}

/** Say whether a point is within reach of a shape that moves. @param {Point} point */
export const isNear = ([x, y]) =>
  movers().some(({ kind, numbers: [a, b, c, d] }) => {
    const [dx, dy] = kind === "line" ? [c - a, d - b] : [0, 0];
    const along = ((x - a) * dx + (y - b) * dy) / (dx * dx + dy * dy || 1);
    const t = Math.max(0, Math.min(1, along));
    return Math.hypot(x - a - t * dx, y - b - t * dy) < REACH * pixel();
  });

/** @param {any} frame A photograph, or the numbers that the shapes leave open.
 * @param {Marks} [marks] */
export function draw(frame, marks) {
  if (picture instanceof HTMLImageElement) return picture.setAttribute("src", frame);
  const open = frame.values();
  shapes = config.picture.shapes.map((/** @type {any} */ [kind, colour, given]) => {
    const numbers = given.map((/** @type {number?} */ x) => x ?? open.next().value);
    return { kind, colour, numbers, moves: given.includes(null) };
  });
  const pen = /** @type {CanvasRenderingContext2D} */ (picture.getContext("2d"));
  pen.reset();
  pen.translate(picture.width / 2, picture.height / 2);
  pen.scale(SHARP * scale, -SHARP * scale);
  for (const { kind, colour, numbers } of shapes) {
    const [x, y, ...rest] = numbers;
    pen.fillStyle = pen.strokeStyle = colour;
    pen.beginPath();
    if (kind === "disc") {
      pen.arc(x, y, Math.max(rest[0], 0), 0, 2 * Math.PI);
      pen.fill();
    } else if (kind === "line" && rest[2] > 0) {
      pen.lineWidth = rest[2];
      pen.moveTo(x, y);
      pen.lineTo(rest[0], rest[1]);
      pen.stroke();
    }
  }
  if (marks && picture.clientWidth) mark(pen, marks);
}

/** @param {CanvasRenderingContext2D} pen @param {Marks} marks */
function mark(pen, { action: [a, b], ink, ring, from }) {
  const length = 44 * pixel();
  pen.fillStyle = pen.strokeStyle = ink;
  pen.lineWidth = 4 * pixel();
  for (const { kind, numbers } of shapes) {
    const [x, y] = numbers;
    if (kind === "force") arrow(pen, (t) => [x + t * a * length, y + t * b * length]);
    if (kind === "torque") {
      const turn = (/** @type {number} */ t) => Math.PI / 2 + 2.4 * a * t;
      arrow(pen, (t) => [
        x + length * Math.cos(turn(t)),
        y + length * Math.sin(turn(t)),
      ]);
    }
  }
  if (!ring) return;
  const [x, y] = ring;
  pen.fillStyle = pen.strokeStyle = READER;
  if (from)
    arrow(pen, (t) => [from[0] + t * (x - from[0]), from[1] + t * (y - from[1])]);
  pen.lineWidth = 2 * pixel();
  pen.setLineDash([5 * pixel(), 4 * pixel()]);
  pen.beginPath();
  pen.arc(x, y, 20 * pixel(), 0, 2 * Math.PI);
  pen.stroke();
}

/** Draw a path from t = 0 to 1, with a head that shrinks if the path is short.
 * @param {CanvasRenderingContext2D} pen @param {(t: number) => Point} path */
function arrow(pen, path) {
  pen.beginPath();
  for (let i = 0; i <= 20; i++) pen.lineTo(...path(i / 20));
  pen.stroke();
  const [[x, y], [u, v]] = [path(1), path(0.99)];
  const step = Math.hypot(x - u, y - v);
  const size = Math.min(7 * pixel(), 100 * step) / (step || 1);
  const [dx, dy] = [size * (x - u), size * (y - v)];
  pen.beginPath();
  pen.lineTo(x + 1.6 * dx, y + 1.6 * dy);
  pen.lineTo(x - dy, y + dx);
  pen.lineTo(x + dy, y - dx);
  pen.fill();
}
