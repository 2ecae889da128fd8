// A running chart of the return that the agent expects.
import { config, element, fixed } from "rlbook/ui.js";

const SHOWN = 150; // Steps.
const [WIDTH, HEIGHT, MARGIN] = [900, 132, 12]; // The canvas's own pixels.
const chart = element("canvas", { width: WIDTH, height: HEIGHT, ariaHidden: "true" });
const latest = element("output", { ariaLive: "off", role: "none" });

/** @type {number[]} */
export const recorded = (config.thoughts ?? []).flatMap(
  (/** @type {any} */ x) => x.value ?? [],
);
export const outlook = element(
  "div",
  { className: "outlook", hidden: !recorded.length },
  element("span", {}, "the return it expects"),
  chart,
  latest,
);
// The scale only ever widens, so that a steady value looks steady.
let [low, high] = [Math.min(0, ...recorded), Math.max(0, ...recorded)];

/** @param {number[]} history */
export function plot(history) {
  const values = history.slice(-SHOWN);
  if (!values.length) return;
  [low, high] = [Math.min(low, ...values), Math.max(high, ...values)];
  latest.value = fixed(values[values.length - 1], high - low > 10 ? 1 : 2);
  const pen = /** @type {CanvasRenderingContext2D} */ (chart.getContext("2d"));
  pen.reset();
  values.forEach((value, i) => {
    const down = (high - value) / (high - low || 1);
    const x = WIDTH * (1 - (values.length - 1 - i) / (SHOWN - 1));
    pen.lineTo(x, MARGIN + down * (HEIGHT - 2 * MARGIN));
  });
  Object.assign(pen, { strokeStyle: "#009e73", lineWidth: 6, lineJoin: "round" });
  pen.stroke();
}
