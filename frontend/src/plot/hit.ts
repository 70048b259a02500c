// Finding the marks that the user points at, or drags over.

import type { Trial } from "../data/store";
import type { Frame } from "./frame";
import type { Dragged, Line, Mark } from "./scene";
import { rectangleOf } from "./shapes";

const REACH_PIXELS = 14;
/** A point is preferred to a line that is up to this much nearer, or it could never be reached among lines. */
const POINTS_LEAD = 4;
/** Likewise a selected trial to one that is drawn faint. */
const SELECTIONS_LEAD = 8;

export interface Hit {
  mark: Mark;
  /** The values of the point, or of the line's nearest vertex. */
  values?: [x: number, y: number];
}

function distanceToLine(line: Line, frame: Frame, x: number, y: number): [distance: number, vertex: number] {
  let nearest: [number, number] = [Infinity, 0];
  let fromX = Number.NaN;
  let fromY = Number.NaN;
  for (let index = 0; index < line.xs.length; index++) {
    const toX = frame.x.toPixel(line.xs[index] as number);
    const toY = frame.y.toPixel(line.ys[index] as number);
    const alongX = toX - fromX;
    const alongY = toY - fromY;
    const projection = ((x - fromX) * alongX + (y - fromY) * alongY) / (alongX ** 2 + alongY ** 2 || 1);
    const share = Math.min(Math.max(projection, 0), 1);
    const distance = Math.sqrt((fromX + share * alongX - x) ** 2 + (fromY + share * alongY - y) ** 2);
    if (distance < nearest[0]) nearest = [distance, share < 0.5 ? index - 1 : index];
    fromX = toX;
    fromY = toY;
  }
  return nearest;
}

function measure(mark: Mark, frame: Frame, x: number, y: number): [distance: number, values?: [number, number]] {
  if (mark.type === "point") {
    const distance = Math.hypot(frame.x.toPixel(mark.x) - x, frame.y.toPixel(mark.y) - y);
    return [distance - POINTS_LEAD, [mark.x, mark.y]];
  }
  if (mark.type === "line") {
    const [distance, vertex] = distanceToLine(mark, frame, x, y);
    return [distance, [mark.xs[vertex] as number, mark.ys[vertex] as number]];
  }
  const rectangle = rectangleOf(mark, frame);
  if (!rectangle) return [Infinity];
  const [left, top, width, height] = rectangle;
  return [3 * Math.hypot(Math.max(left - x, 0, x - left - width), Math.max(top - y, 0, y - top - height))];
}

/** Returns the nearest mark within reach of a pixel that has something to say. Of equals, it is the topmost. */
export function markAt(marks: Mark[], frame: Frame, x: number, y: number): Hit | undefined {
  let hit: Hit | undefined;
  let least = REACH_PIXELS;
  for (const mark of marks) {
    if (!(mark.trial || mark.remark)) continue;
    const [pixels, values] = measure(mark, frame, x, y);
    const distance = pixels + (mark.colour === "faint" ? SELECTIONS_LEAD : 0);
    if (distance <= least) {
      least = distance;
      hit = { mark, values };
    }
  }
  return hit;
}

function overlaps(one: [number, number], other: [number, number]): boolean {
  return Math.min(...one) <= other[1] && Math.max(...one) >= other[0];
}

/** Whether a line passes through a rectangle. Each segment is cut to the rectangle's columns, in pixels. */
function crosses(line: Line, frame: Frame, dragged: Dragged): boolean {
  const [left, right] = dragged.x.map(frame.x.toPixel) as [number, number];
  const [bottom, top] = dragged.y.map(frame.y.toPixel) as [number, number];
  const xs = line.xs.map(frame.x.toPixel);
  const ys = line.ys.map(frame.y.toPixel);
  return xs.slice(1).some((toX, index) => {
    const [fromX, fromY, toY] = [xs[index], ys[index], ys[index + 1]] as [number, number, number];
    if (!overlaps([fromX, toX], [left, right])) return false;
    if (fromX === toX) return overlaps([fromY, toY], [top, bottom]);
    const heightAt = (x: number) =>
      fromY + ((Math.min(Math.max(x, left), right) - fromX) / (toX - fromX)) * (toY - fromY);
    return overlaps([heightAt(fromX), heightAt(toX)], [top, bottom]);
  });
}

export function trialsWithin(marks: Mark[], frame: Frame, dragged: Dragged): Trial[] {
  const isTouched = (mark: Mark) => {
    if (mark.type === "point") return overlaps([mark.x, mark.x], dragged.x) && overlaps([mark.y, mark.y], dragged.y);
    if (mark.type === "box") return overlaps(mark.x, dragged.x) && overlaps(mark.y, dragged.y);
    return mark.type === "line" && crosses(mark, frame, dragged);
  };
  return marks.flatMap((mark) => (mark.trial && isTouched(mark) ? (mark.reps ?? [mark.trial]) : []));
}

/** Returns a pixel of a mark, beside which it can be named when it is reached by keyboard. */
export function anchorOf(mark: Mark, frame: Frame): [x: number, y: number] {
  if (mark.type === "point") return [frame.x.toPixel(mark.x), frame.y.toPixel(mark.y)];
  if (mark.type === "line") return [frame.x.toPixel(mark.xs.at(-1) ?? 0), frame.y.toPixel(mark.ys.at(-1) ?? 0)];
  const [left, top, width, height] = rectangleOf(mark, frame) ?? [frame.left, frame.top, 0, 0];
  return [left + width / 2, top + height / 2];
}
