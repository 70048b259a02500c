// The outline of each kind of mark. The same calls draw on a canvas and build an SVG path.

import { boxPixels, type Frame } from "./frame";
import type { Band, Line, Mark, Point } from "./scene";

export type Pen = Pick<CanvasPath, "moveTo" | "lineTo" | "arc" | "rect" | "closePath">;

/** Up to this radius a point is drawn as a square, which looks the same and is much quicker. */
const TINY_RADIUS = 1.5;

/** Returns the width of a mark's stroke, or 0 if it is filled. */
export function strokeWidth(mark: Mark): number {
  if (mark.type === "line") return mark.width;
  if (mark.type !== "point" || !mark.shape) return 0;
  return mark.radius > TINY_RADIUS ? 1.4 : 1;
}

export function trace(pen: Pen, mark: Mark, frame: Frame): void {
  const rectangle = rectangleOf(mark, frame);
  if (rectangle) {
    if (!rectangle.some(Number.isNaN)) pen.rect(...rectangle);
  } else if (mark.type === "point") tracePoint(pen, mark, frame);
  else if (mark.type === "line") traceLine(pen, mark, frame);
  else if (mark.type === "band") traceBand(pen, mark, frame);
}

/** Returns the pixels of a mark that is drawn as a rectangle. */
export function rectangleOf(
  mark: Mark,
  frame: Frame,
): [x: number, y: number, width: number, height: number] | undefined {
  if (mark.type === "point" && mark.radius <= TINY_RADIUS && mark.shape !== "cross") {
    const { x, y, radius } = mark;
    return [frame.x.toPixel(x) - radius, frame.y.toPixel(y) - radius, 2 * radius, 2 * radius];
  }
  if (mark.type !== "box") return undefined;
  const [left, right] = boxPixels(mark.x, frame.x, frame.left, frame.right);
  const [top, bottom] = boxPixels(mark.y, frame.y, frame.bottom, frame.top);
  const spread = mark.spread ?? 0;
  return [left - spread, top, Math.max(right - left + 2 * spread, 0.5), Math.max(bottom - top, 0.5)];
}

function tracePoint(pen: Pen, point: Point, frame: Frame): void {
  const x = frame.x.toPixel(point.x);
  const y = frame.y.toPixel(point.y);
  const { radius } = point;
  if (Number.isNaN(x + y)) return;
  if (point.shape === "cross") {
    pen.moveTo(x - radius, y - radius);
    pen.lineTo(x + radius, y + radius);
    pen.moveTo(x - radius, y + radius);
    pen.lineTo(x + radius, y - radius);
  } else {
    pen.moveTo(x + radius, y);
    pen.arc(x, y, radius, 0, 2 * Math.PI);
  }
}

/** A value that cannot be placed, such as NaN, leaves a gap. */
function traceLine(pen: Pen, line: Line, frame: Frame): void {
  let isDown = false;
  for (let index = 0; index < line.xs.length; index++) {
    const x = frame.x.toPixel(line.xs[index] as number);
    const y = frame.y.toPixel(line.ys[index] as number);
    if (Number.isNaN(x + y)) isDown = false;
    else if (isDown) pen.lineTo(x, y);
    else {
      pen.moveTo(x, y);
      isDown = true;
    }
  }
}

function traceBand(pen: Pen, band: Band, frame: Frame): void {
  const columns = band.xs
    .map((x, index) => ({
      x: frame.x.toPixel(x),
      low: frame.y.toPixel(band.lows[index] as number),
      high: frame.y.toPixel(band.highs[index] as number),
    }))
    .filter(({ x, low, high }) => !Number.isNaN(x + low + high));
  if (!columns[0]) return;
  pen.moveTo(columns[0].x, columns[0].low);
  for (const { x, high } of columns) pen.lineTo(x, high);
  for (const { x, low } of columns.reverse()) pen.lineTo(x, low);
  pen.closePath();
}
