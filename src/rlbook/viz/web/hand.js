// The reader's hand: a mouse, a finger, or the arrow keys with Shift.
import {
  handle,
  isNear,
  picture,
  pixel,
  placeOf,
  stage,
  within,
} from "rlbook/stage.js";
import { config } from "rlbook/ui.js";

/** @import { Point } from "./stage.js" */

const FLICK = 0.5; // The speed of a full shove, in pixels a millisecond.
const PULL = 80; // The length of a full shove, in pixels, where nothing can be held.
const RECENT = 100; // How many milliseconds of a drag make its flick.
const STRIDE = 16; // Pixels for each press of a key.

export class Hand {
  /** Where it is, while it is down. @type {Point | undefined} */
  at;
  /** Where it came down. @type {Point | undefined} */
  from;
  isHolding = false;
  /** @type {{at: Point, time: number}[]} */
  #trail = [];

  /** @param {() => void} onMove @param {(push: Point) => void} onShove */
  constructor(onMove, onShove) {
    this.onMove = onMove;
    this.onShove = onShove;
    stage.classList.add("handled");
    stage.onpointerdown = (event) => {
      if (event.button || !event.isPrimary) return;
      stage.setPointerCapture(event.pointerId);
      this.at = this.from = placeOf(event);
      this.#trail = [];
      this.#follow(event);
    };
    stage.onmousedown = (event) => {
      event.preventDefault(); // Or a press beside the picture would take its focus.
      picture.focus({ preventScroll: true });
    };
    stage.onpointermove = (event) => event.isPrimary && this.#follow(event);
    stage.onpointerup = (event) => event.isPrimary && this.#letGo(this.#push(event));
    stage.onpointercancel = () => this.#letGo();
    // A finger on what moves holds it, and one elsewhere can still scroll the page.
    const onTouch = (/** @type {Event} */ event) =>
      isNear(placeOf(/** @type {TouchEvent} */ (event).touches[0])) &&
      event.preventDefault();
    stage.addEventListener("touchstart", onTouch, { passive: false });
    addEventListener("keyup", (event) => event.key === "Shift" && this.#letGo());
    addEventListener("blur", () => this.#letGo());
  }

  /** Take hold if need be, and move one stride. @param {Point} direction */
  stride([right, up]) {
    const [x, y] = this.at ?? handle();
    this.at = within([x + right * STRIDE * pixel(), y + up * STRIDE * pixel()]);
    this.isHolding = true;
    this.onMove();
  }

  /** Catch what has swung into a waiting hand. */
  wait() {
    if (!config.drags || !this.at || this.isHolding || !isNear(this.at)) return;
    this.isHolding = true;
    this.onMove();
  }

  /** @param {PointerEvent} event */
  #follow(event) {
    if (!this.from || !this.at) return;
    const [[x, y], [u, v]] = [this.at, placeOf(event)];
    // A quick swipe can pass right through a shape between two events.
    for (let t = 0; config.drags && t <= 1; t += 1 / 8) {
      this.isHolding ||= isNear([x + t * (u - x), y + t * (v - y)]);
    }
    this.at = within([u, v]);
    const time = event.timeStamp;
    this.#trail = this.#trail.filter((mark) => mark.time > time - RECENT);
    this.#trail.push({ at: [u, v], time });
    this.onMove();
  }

  /** Return the shove that ends a drag. @param {PointerEvent} event @returns {Point} */
  #push(event) {
    const first = this.#trail.find((mark) => mark.time > event.timeStamp - RECENT);
    const from = config.drags ? this.isHolding && first?.at : this.from;
    if (!this.from || !from) return [0, 0];
    const span = Math.max(event.timeStamp - (first?.time ?? 0), 8);
    const full = pixel() * (config.drags ? FLICK * span : PULL);
    const [x, y] = placeOf(event).map((to, axis) => (to - from[axis]) / full);
    const size = Math.hypot(x, y);
    return size < 0.15 ? [0, 0] : [x / Math.max(size, 1), y / Math.max(size, 1)];
  }

  /** @param {Point} push */
  #letGo(push = [0, 0]) {
    if (!this.at) return;
    Object.assign(this, { at: undefined, from: undefined, isHolding: false });
    if (push.some(Boolean)) this.onShove(push);
    this.onMove();
  }
}
