// A scene on the screen, which answers to the pointer and the keyboard.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { pick } from "../view/selection";
import { theme } from "../view/theme";
import { openTrial, pointedAt } from "../view/trials";
import { paint } from "./canvas";
import type { Frame } from "./frame";
import { anchorOf, type Hit, markAt, trialsWithin } from "./hit";
import { Axes, Labels, Paths } from "./Svg";
import type { Dragged, Mark, Scene } from "./scene";
import { Tooltip } from "./Tooltip";

/** What a drag does. Without a tool a mouse selects, and a finger scrolls the page. */
export type Tool = "select" | "zoom" | null;
type Pixel = [x: number, y: number];

const LEAST_DRAG = 5;
const KEY_STEPS: Record<string, number> = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };

interface Props {
  title: string;
  scene: Scene;
  frame: Frame;
  tool: Tool;
  /** Whether it is in sight, and so should mark the trial that is pointed at elsewhere. */
  isInSight: boolean;
  onZoom: (dragged: Dragged) => void;
}

function draggedBetween(from: Pixel, to: Pixel, frame: Frame): Dragged {
  const sorted = (values: number[]) => values.sort((one, other) => one - other) as [number, number];
  return {
    x: sorted([from[0], to[0]].map(frame.x.toValue)),
    y: sorted([from[1], to[1]].map(frame.y.toValue)),
    origin: frame.x.toValue(from[0]),
  };
}

function emphasised(mark: Mark): Mark[] {
  if (mark.type === "point") return [{ ...mark, shape: "ring", radius: mark.radius + 3, colour: "ink", opacity: 1 }];
  if (mark.type === "box") return [{ ...mark, colour: "ink", opacity: 0.3 }];
  if (mark.type !== "line") return [];
  const line = { ...mark, opacity: 1 };
  return [
    { ...line, colour: "paper", width: 5 },
    { ...line, colour: "ink", width: 2 },
  ];
}

function Emphasis({ scene, frame }: { scene: Scene; frame: Frame }) {
  const key = pointedAt.value;
  const marks = key === null ? [] : scene.marks.filter((mark) => mark.trial?.key === key);
  return <Paths marks={marks.flatMap(emphasised)} frame={frame} theme={theme.value} />;
}

export function Plot({ title, scene, frame, tool, isInSight, onZoom }: Props) {
  const surface = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const origin = useRef<Pixel | null>(null);
  const [drag, setDrag] = useState<[from: Pixel, to: Pixel] | null>(null);
  const [pointed, setPointed] = useState<{ hit: Hit; at: Pixel; corner: DOMRect } | null>(null);
  const colours = theme.value;

  useLayoutEffect(() => {
    if (canvas.current) paint(canvas.current, scene.marks, frame, colours);
  }, [scene, frame, colours]);

  useEffect(() => {
    // The event of a scroll comes late, perhaps after a key has pointed at the plot in its new place.
    const hasMoved = (from: DOMRect) => Math.hypot(corner().left - from.left, corner().top - from.top) >= 1;
    const hide = () => setPointed((shown) => (shown && !hasMoved(shown.corner) ? shown : null));
    addEventListener("scroll", hide, { capture: true, passive: true });
    return () => removeEventListener("scroll", hide, { capture: true });
  }, []);

  const corner = () => (surface.current as HTMLDivElement).getBoundingClientRect();
  const pixelOf = (event: PointerEvent): Pixel => [event.clientX - corner().left, event.clientY - corner().top];

  function point(hit: Hit | undefined, [x, y]: Pixel = [0, 0]) {
    pointedAt.value = hit?.mark.trial?.key ?? null;
    setPointed(hit ? { hit, at: [corner().left + (x || 0), corner().top + (y || 0)], corner: corner() } : null);
  }

  function select(dragged: Dragged) {
    if (scene.select) scene.select(dragged);
    else pick(trialsWithin(scene.marks, frame, dragged));
  }

  function onPointerDown(event: PointerEvent) {
    if (event.button !== 0) return;
    origin.current = pixelOf(event);
    surface.current?.setPointerCapture(event.pointerId);
  }

  const isDrag = (from: Pixel, to: Pixel) =>
    drag !== null || Math.hypot(to[0] - from[0], to[1] - from[1]) >= LEAST_DRAG;
  const mayDrag = (event: PointerEvent) => event.pointerType !== "touch" || tool !== null;

  function onPointerMove(event: PointerEvent) {
    const from = origin.current;
    const to = pixelOf(event);
    if (!from) point(markAt(scene.marks, frame, ...to), to);
    else if (mayDrag(event) && isDrag(from, to)) {
      point(undefined);
      setDrag([from, to]);
      if (scene.brushesColumns && from[1] !== to[1]) select(draggedBetween(from, to, frame));
    }
  }

  function onPointerUp(event: PointerEvent) {
    const from = origin.current;
    const to = pixelOf(event);
    letGo();
    if (!from) return;
    if (!isDrag(from, to)) {
      const trial = markAt(scene.marks, frame, ...to)?.mark.trial;
      if (trial) openTrial(trial);
    } else if (mayDrag(event) && !scene.brushesColumns) {
      (tool === "zoom" || event.shiftKey || scene.select === null ? onZoom : select)(
        draggedBetween(...widened(from, to), frame),
      );
    }
  }

  /** A drag along one axis takes in all of the other. */
  function widened(from: Pixel, to: Pixel): [Pixel, Pixel] {
    const start: Pixel = [...from];
    const end: Pixel = [...to];
    if (Math.abs(to[0] - from[0]) < LEAST_DRAG) [start[0], end[0]] = [frame.left, frame.right];
    if (Math.abs(to[1] - from[1]) < LEAST_DRAG) [start[1], end[1]] = [frame.top, frame.bottom];
    return [start, end];
  }

  function letGo() {
    origin.current = null;
    setDrag(null);
    point(undefined);
  }

  function onKeyDown(event: KeyboardEvent) {
    const current = pointed?.hit.mark.trial;
    const step = KEY_STEPS[event.key];
    if (event.key === "Enter" && current) {
      event.preventDefault();
      openTrial(current);
    } else if (step) {
      event.preventDefault();
      // The best are painted last, so going backwards reaches them first.
      const marks = [
        ...new Map(
          scene.marks.toReversed().flatMap((mark) => (mark.trial ? [[mark.trial.key, mark] as const] : [])),
        ).values(),
      ];
      const place = marks.findIndex((mark) => mark.trial?.key === current?.key);
      const mark = marks[Math.max(place + step, 0)];
      if (mark) point({ mark }, anchorOf(mark, frame));
    }
  }

  const size = { width: frame.width, height: frame.height };
  const outline = drag && !scene.brushesColumns ? widened(...drag) : null;
  return (
    <div
      ref={surface}
      class={`plot ${tool ? "has-tool" : ""} ${pointed?.hit.mark.trial ? "has-target" : ""}`}
      role="application"
      aria-label={`${title}. The arrow keys go from trial to trial, and Enter opens one.`}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: it takes the arrow keys and Enter
      tabIndex={0}
      onPointerDown={onPointerDown}
      onPointerMove={onPointerMove}
      onPointerUp={onPointerUp}
      onPointerCancel={letGo}
      onPointerLeave={() => point(undefined)}
      onBlur={() => point(undefined)}
      onKeyDown={onKeyDown}
    >
      <svg {...size} aria-hidden="true">
        <Axes frame={frame} theme={colours} />
      </svg>
      <canvas ref={canvas} style={{ width: `${frame.width}px`, height: `${frame.height}px` }} />
      <svg {...size} aria-hidden="true">
        {isInSight && <Emphasis scene={scene} frame={frame} />}
        <Labels marks={scene.marks} frame={frame} theme={colours} />
        {outline && (
          <path class="drag" d={`M${outline[0].join(" ")}H${outline[1][0]}V${outline[1][1]}H${outline[0][0]}Z`} />
        )}
      </svg>
      <div aria-live="polite">
        {pointed && <Tooltip hit={pointed.hit} scales={[frame.x, frame.y]} at={pointed.at} />}
      </div>
    </div>
  );
}
