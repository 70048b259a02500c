// The parts of a plot that are SVG: axes and labels always, and the other marks when they are saved or pointed at.

import { pathRound } from "d3-path";
import { shortened } from "../view/format";
import { resolveColour, type Theme } from "../view/theme";
import { DASHES } from "./canvas";
import { CHARACTER_WIDTH, type Frame } from "./frame";
import type { Mark } from "./scene";
import { strokeWidth, trace } from "./shapes";

interface Props {
  frame: Frame;
  theme: Theme;
}

export function Axes({ frame, theme }: Props) {
  const { left, right, top, bottom, x, y } = frame;
  const middle = (top + bottom) / 2;
  return (
    <g font-size="11" fill={theme.muted}>
      <g class="ticks x" text-anchor="middle">
        {x.ticks.map(({ value, label }) => (
          <g key={value} transform={`translate(${x.toPixel(value).toFixed(1)} 0)`}>
            {!x.axis.levels && <line y1={top} y2={bottom} stroke={theme.grid} />}
            <text y={bottom + 16}>{label}</text>
          </g>
        ))}
      </g>
      <g class="ticks y" text-anchor="end">
        {y.ticks.map(({ value, label }) => (
          <g key={value} transform={`translate(0 ${y.toPixel(value).toFixed(1)})`}>
            {!y.axis.levels && <line x1={left} x2={right} stroke={theme.grid} />}
            <text x={left - 6} y="4">
              {label}
            </text>
          </g>
        ))}
      </g>
      {!x.axis.hidden && <line x1={left} x2={right} y1={bottom} y2={bottom} stroke={theme.faint} />}
      <g font-size="12" text-anchor="middle" fill={theme.ink}>
        <text x={(left + right) / 2} y={bottom + 36}>
          {shortened(x.axis.title, (right - left) / CHARACTER_WIDTH)}
        </text>
        <text transform={`translate(12 ${middle}) rotate(-90)`}>
          {shortened(y.axis.title, (bottom - top) / CHARACTER_WIDTH)}
        </text>
      </g>
    </g>
  );
}

export function Labels({ marks, frame, theme }: Props & { marks: Mark[] }) {
  const labels = marks.filter((mark) => mark.type === "label");
  return (
    <g font-size="11" stroke-linejoin="round" paint-order="stroke">
      {labels.map((label, index) => {
        const x = frame.x.toPixel(label.x);
        const y = label.y === Infinity ? frame.top : frame.y.toPixel(label.y);
        const isInside = x >= frame.left && x <= frame.right && y >= frame.top && y <= frame.bottom;
        return (
          isInside && (
            <text
              key={index}
              x={(x + (label.shift?.[0] ?? 0)).toFixed(1)}
              y={(y + (label.shift?.[1] ?? 0) + 4).toFixed(1)}
              text-anchor={label.anchor ?? "middle"}
              font-weight={label.bold ? 600 : undefined}
              font-size={label.bold ? 12 : undefined}
              fill={resolveColour(label.colour, theme)}
              stroke={label.halo ? theme.paper : undefined}
              stroke-width={label.halo ? 3 : undefined}
            >
              {label.text}
            </text>
          )
        );
      })}
    </g>
  );
}

/** Marks as paths, cut off at the plot's edges. */
export function Paths({ marks, frame, theme }: Props & { marks: Mark[] }) {
  const area = { x: frame.left, y: frame.top, width: frame.right - frame.left, height: frame.bottom - frame.top };
  return (
    <svg {...area} viewBox={Object.values(area).join(" ")} stroke-linejoin="round" aria-hidden="true">
      {marks.map((mark, index) => {
        const pen = pathRound(2);
        trace(pen, mark, frame);
        const width = strokeWidth(mark);
        const colour = resolveColour(mark.colour, theme);
        return (
          pen.toString() && (
            <path
              key={index}
              d={pen.toString()}
              fill={width ? "none" : colour}
              stroke={width ? colour : undefined}
              stroke-width={width || undefined}
              stroke-dasharray={mark.type === "line" && mark.dashed ? DASHES.join(" ") : undefined}
              opacity={mark.opacity}
            />
          )
        );
      })}
    </svg>
  );
}

/** The sign of a legend's entry, around the origin. */
export function Swatch({ shape, colour }: { shape?: "line" | "ring" | "cross"; colour: string }) {
  if (shape === "line") return <path d="M-6 0H6" stroke={colour} stroke-width="2.5" />;
  if (shape === "cross") return <path d="M-3.5 -3.5l7 7m0 -7l-7 7" stroke={colour} stroke-width="1.6" />;
  return shape === "ring" ? (
    <circle r="3.5" fill="none" stroke={colour} stroke-width="1.4" />
  ) : (
    <circle r="4" fill={colour} />
  );
}
