// Painting marks on a canvas, which stays quick with tens of thousands.

import { resolveColour, type Theme } from "../view/theme";
import type { Frame } from "./frame";
import type { Mark } from "./scene";
import { rectangleOf, strokeWidth, trace } from "./shapes";

export const DASHES = [5, 4];

export function paint(canvas: HTMLCanvasElement, marks: Mark[], frame: Frame, theme: Theme): void {
  canvas.width = Math.round(frame.width * devicePixelRatio);
  canvas.height = Math.round(frame.height * devicePixelRatio);
  const context = canvas.getContext("2d");
  if (!context) return;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.rect(frame.left, frame.top, frame.right - frame.left, frame.bottom - frame.top);
  context.clip();
  context.lineJoin = "round";
  let previous: Mark | undefined;
  for (const mark of marks) {
    if (mark.type === "label") continue;
    if (mark.colour !== previous?.colour) {
      context.fillStyle = resolveColour(mark.colour, theme);
      context.strokeStyle = context.fillStyle;
    }
    if (mark.opacity !== previous?.opacity) context.globalAlpha = mark.opacity ?? 1;
    previous = mark;
    const width = strokeWidth(mark);
    const rectangle = width ? undefined : rectangleOf(mark, frame);
    if (rectangle) {
      context.fillRect(...rectangle); // which takes a fraction of the time of filling a path
      continue;
    }
    context.beginPath();
    trace(context, mark, frame);
    if (width) {
      context.lineWidth = width;
      context.setLineDash(mark.type === "line" && mark.dashed ? DASHES : []);
      context.stroke();
    } else {
      context.fill();
    }
  }
}
