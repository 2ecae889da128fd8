// The rules of Connect Four and tic-tac-toe.
import { config } from "rlbook/ui.js";

/** Cells in reading order: 1 for the player to move, -1 for the other, and 0.
 * @typedef {number[]} Board */

const { width, height, length, falls } = config;

/** @returns {Board} */
export const emptyBoard = () => Array(width * height).fill(0);

/** Return the cell that a move fills, or -1. @param {Board} board @param {number} move */
export function cellOf(board, move) {
  if (!falls) return board[move] ? -1 : move;
  return board.findLastIndex((mark, cell) => !mark && cell % width === move);
}

/** @param {Board} board */
export const legalMoves = (board) =>
  /** @type {number[]} */ (config.order).filter((move) => cellOf(board, move) >= 0);

/** Return the cells of the line that a move completes, if any.
 * @param {Board} board @param {number} move */
export function lineOf(board, move) {
  const cell = cellOf(board, move);
  /** @param {number} down @param {number} right */
  function run(down, right) {
    const found = [];
    let [y, x] = [Math.floor(cell / width) + down, (cell % width) + right];
    for (; x >= 0 && x < width && board[y * width + x] === 1; y += down, x += right) {
      found.push(y * width + x);
    }
    return found;
  }
  const through = (/** @type {number} */ a, /** @type {number} */ b) => [
    cell,
    ...run(a, b),
    ...run(-a, -b),
  ];
  const lines = [through(0, 1), through(1, 0), through(1, 1), through(1, -1)];
  return lines.find((line) => line.length >= length);
}

/** @param {Board} board @param {number} move */
export const wins = (board, move) => lineOf(board, move) !== undefined;

/** Return the board as the next player sees it.
 * @param {Board} board @param {number} move */
export const play = (board, move) =>
  board.with(cellOf(board, move), 1).map((mark) => 0 - mark);

/** @param {Board} board */
export const planes = (board) =>
  [1, -1].flatMap((side) => board.map((mark) => Number(mark === side)));
