// A card with a plot, its title, its tools, its legend and its caption.

import type { ComponentChildren, RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { isDrawable } from "../data/values";
import { Icon, IconButton } from "../panels/controls";
import { change, isChanging, parseList, setting } from "../view/address";
import { counted } from "../view/format";
import { resolveColour, theme } from "../view/theme";
import { openTrial, pointedAt, trials } from "../view/trials";
import { type AxisView, canBeLogarithmic, type Frame, layOut } from "./frame";
import { Plot, type Tool } from "./Plot";
import { Swatch } from "./Svg";
import { saveSvg } from "./save";
import type { Dragged, LegendEntry, Scene } from "./scene";

/** Up to this many trials, figures that are out of sight are drawn too, once the user pauses. */
const FEW_TRIALS = 2000;
const SIDES = ["x", "y"] as const;

interface Props {
  /** Stands for it in the address, and names its file. */
  name: string;
  title: string;
  /** Returns what to show. It is called only when that is needed, and again when a signal that it has read changes. */
  draw: () => Scene;
  height?: number;
  /** The width below which the plot scrolls sideways. */
  leastWidth?: number;
  wide?: boolean;
  /** The settings that choose what it plots. A zoom fixes them, since their defaults move as a sweep goes on. */
  subject?: Record<string, string>;
  /** Its own buttons, beside those of every figure. */
  tools?: ComponentChildren;
  /** Its own controls. */
  children?: ComponentChildren;
}

/** Returns the settings that undo a figure's zoom and its choice of scales, for when its axes change their meaning. */
export function axesReset(name: string): Record<string, string> {
  return Object.fromEntries(
    SIDES.flatMap((side) => [`${name}.zoom-${side}`, `${name}.log-${side}`]).map((key) => [key, ""]),
  );
}

function axisView(name: string, side: "x" | "y"): AxisView {
  const [low, high] = parseList(setting(`${name}.zoom-${side}`));
  const log = setting(`${name}.log-${side}`);
  return {
    log: log ? log === "1" : undefined,
    zoom: isDrawable(low) && isDrawable(high) && low < high ? [low, high] : undefined,
  };
}

function usePlace(element: RefObject<HTMLElement>): { width: number; isInSight: boolean } {
  const [width, setWidth] = useState(0);
  const [isInSight, setInSight] = useState(false);
  useLayoutEffect(() => {
    const target = element.current as HTMLElement;
    const sizes = new ResizeObserver(() => setWidth(target.clientWidth));
    const sight = new IntersectionObserver((entries) => setInSight(entries.at(-1)?.isIntersecting ?? false), {
      rootMargin: "100px",
    });
    sizes.observe(target);
    sight.observe(target);
    return () => {
      sizes.disconnect();
      sight.disconnect();
    };
  }, [element]);
  return { width, isInSight };
}

function Legend({ entries }: { entries: LegendEntry[] }) {
  return (
    <ul class="legend">
      {entries.map(({ label, colour, shape, trial }) => (
        <li key={label + colour}>
          <svg viewBox="-7 -7 14 14" width="14" height="14" aria-hidden="true">
            <Swatch shape={shape} colour={resolveColour(colour, theme.value)} />
          </svg>
          {trial ? (
            <button
              type="button"
              class="link"
              onClick={() => openTrial(trial)}
              onPointerEnter={() => {
                pointedAt.value = trial.key;
              }}
              onPointerLeave={() => {
                pointedAt.value = null;
              }}
            >
              {label}
            </button>
          ) : (
            <span>{label}</span>
          )}
        </li>
      ))}
    </ul>
  );
}

export function Figure({ name, title, draw, height = 280, leastWidth = 0, wide, subject, tools, children }: Props) {
  const area = useRef<HTMLDivElement>(null);
  const drawn = useRef<{ scene: Scene; frame: Frame } | null>(null);
  const [tool, setTool] = useState<Tool>(null);
  const { width, isInSight } = usePlace(area);
  const views = { x: axisView(name, "x"), y: axisView(name, "y") };

  function current() {
    const scene = draw();
    return { scene, frame: layOut(scene, Math.max(width, leastWidth), height, views) };
  }

  const isCurrent = width > 0 && (isInSight || (trials.value.length <= FEW_TRIALS && !isChanging.value));
  if (isCurrent) drawn.current = current();
  const scene = drawn.current?.scene;
  const frame = drawn.current?.frame;

  function zoom(dragged?: Dragged) {
    const text = (side: "x" | "y") =>
      dragged ? JSON.stringify(dragged[side].map((end) => Number(end.toPrecision(10)))) : "";
    change({ ...subject, [`${name}.zoom-x`]: text("x"), [`${name}.zoom-y`]: text("y") });
  }

  function save() {
    const { scene, frame } = current();
    saveSvg(name, title, scene, frame);
  }

  const toggle = (wanted: Tool) => () => setTool(tool === wanted ? null : wanted);
  const unplaced = frame?.notPositive
    ? `A log axis leaves out ${counted(frame.notPositive, "value")} of zero or less.`
    : "";
  return (
    <figure
      class={`card ${wide ? "wide" : ""}`}
      data-name={name}
      aria-busy={!isCurrent || scene?.isIncomplete === true}
    >
      <header>
        <h3>{title}</h3>
        <div class="tools">
          {tools}
          {(views.x.zoom || views.y.zoom) && (
            <button type="button" class="tool" onClick={() => zoom()}>
              Reset zoom
            </button>
          )}
          {SIDES.map(
            (side) =>
              frame &&
              canBeLogarithmic(frame[side].axis) && (
                <button
                  key={side}
                  type="button"
                  class="tool"
                  aria-pressed={frame[side].log}
                  onClick={() => change({ [`${name}.log-${side}`]: frame[side].log ? "0" : "1" })}
                >
                  log {side}
                </button>
              ),
          )}
          <button
            type="button"
            class="tool for-touch"
            aria-label="Drag to select"
            aria-pressed={tool === "select"}
            onClick={toggle("select")}
          >
            <Icon name="select" />
          </button>
          {scene && !(scene.x.fixed && scene.y.fixed) && (
            <IconButton icon="zoom" label="Drag to zoom" pressed={tool === "zoom"} onClick={toggle("zoom")} />
          )}
          <IconButton icon="save" label="Save as SVG" onClick={save} />
        </div>
      </header>
      {children && <div class="controls">{children}</div>}
      <Legend entries={scene?.marks.length ? (scene.legend ?? []) : []} />
      <div ref={area} class="plot-area" style={{ minHeight: `${height}px` }}>
        {scene &&
          frame &&
          (scene.marks.length ? (
            <Plot title={title} scene={scene} frame={frame} tool={tool} isInSight={isInSight} onZoom={zoom} />
          ) : (
            <p class="absence">{scene.absence ?? "No selected trial has these values."}</p>
          ))}
      </div>
      <figcaption>{[scene?.caption, unplaced].filter(Boolean).join(" ")}</figcaption>
    </figure>
  );
}
