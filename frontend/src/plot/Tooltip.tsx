// The note that names what the user points at.

import { scoreFields } from "../data/fields";
import { sweeps } from "../data/store";
import { StateBadge } from "../panels/controls";
import { formatValue } from "../view/format";
import type { Scale } from "./frame";
import type { Hit } from "./hit";

const WIDTH = 300;
const GAP = 14;

interface Props {
  hit: Hit;
  scales: [x: Scale, y: Scale];
  /** Its place in the window. */
  at: [x: number, y: number];
}

export function Tooltip({ hit, scales, at: [x, y] }: Props) {
  const { trial, remark } = hit.mark;
  const rows = new Map<string, string>();
  for (const field of trial ? scoreFields.value : []) {
    const score = trial && field.of(trial);
    if (typeof score === "number") rows.set(field.label, formatValue(score));
  }
  scales.forEach(({ axis }, side) => {
    const value = hit.values?.[side];
    if (value === undefined || !axis.title) return;
    const text = axis.levels ? (axis.levels[Math.round(value)] ?? "") : formatValue(value);
    rows.set(rows.has(axis.title) && rows.get(axis.title) !== text ? `${axis.title} here` : axis.title, text);
  });
  const left = x + GAP + WIDTH < innerWidth ? x + GAP : Math.max(x - GAP - WIDTH, 4);
  const place = y < innerHeight - 200 ? { top: `${y + GAP}px` } : { bottom: `${innerHeight - y + GAP}px` };
  return (
    <div class="tooltip" role="tooltip" style={{ left: `${left}px`, maxWidth: `${WIDTH}px`, ...place }}>
      {trial && (
        <>
          <strong>{trial.name}</strong>
          <p>
            <StateBadge state={trial.state} /> <code>{trial.id}</code> {sweeps.value.length > 1 && trial.sweep.label}
          </p>
        </>
      )}
      <dl>
        {[...rows].map(([label, text]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{text}</dd>
          </div>
        ))}
      </dl>
      {remark && <p class="note">{remark}</p>}
    </div>
  );
}
