// What the selected trials, or else the best ones, have in common: where they lie in each parameter's range.

import { computed } from "@preact/signals";
import { bin, extent, greatest, max, quantile, range } from "d3-array";
import { byConfiguration, configurationOf, isFullResult, rankings, sweeps, type Trial } from "../data/store";
import { type Dimension, leadingParams, toUnit } from "../view/dimensions";
import { counted, formatNumber } from "../view/format";
import { selected, unselected } from "../view/selection";
import { trials } from "../view/trials";

const MOST_ROWS = 12;
const BINS = 16;
const BEST_SHARE = 0.1;
const FEWEST_BEST = 3;
const MANY = 20;
/** The share of a group that must agree. */
const MOST = 0.8;

/** Whether a trial has come as far as it will, and was not ruled out. */
function isCandidate(trial: Trial): boolean {
  const configuration = configurationOf(trial);
  const hasEnded = isFullResult(trial) || (trial.state === "stopped" && trial.fields.feasible !== false);
  return hasEnded && configuration?.rank !== undefined;
}

function bestOf(ranking: Trial[]): Trial[][] {
  const all = byConfiguration(ranking.filter(isCandidate));
  if (all.length <= FEWEST_BEST) return [];
  return all.slice(0, Math.max(Math.ceil(BEST_SHARE * all.length), all.length >= MANY ? 5 : FEWEST_BEST));
}

const describedGroup = computed(() => {
  if (unselected.value.length) {
    return { members: selected.value, name: `the ${counted(selected.value.length, "selected trial")}` };
  }
  if (sweeps.value.every((sweep) => sweep.summary.about.objectives.length > 1)) {
    const front = byConfiguration(trials.value.filter((trial) => configurationOf(trial)?.wins));
    return {
      members: front.map(([trial]) => trial),
      name: `the ${counted(front.length, "configuration")} of the front`,
    };
  }
  const best = rankings(trials.value).flatMap(bestOf);
  return { members: best.map(([trial]) => trial as Trial), name: `the best ${counted(best.length, "configuration")}` };
});

function placesOf(dimension: Dimension, members: readonly Trial[]): number[] {
  return members.map(dimension.at).filter((place) => !Number.isNaN(place));
}

function tally(places: number[]): Map<number, number> {
  const counts = new Map<number, number>();
  for (const place of places) counts.set(place, (counts.get(place) ?? 0) + 1);
  return counts;
}

/** Returns the commonest place with its count. In a range, all that matters is whether they are all the same. */
function commonestOf({ levels, values }: Dimension, places: number[]): [place: number, count: number] {
  const first = places[0] as number;
  if (!(levels ?? values)) return [first, places.filter((place) => place === first).length];
  return greatest(tally(places), ([, count]) => count) as [number, number];
}

/** Returns how many places fall on each value of a list, or in each part of a range. */
function histogram(dimension: Dimension, places: number[]): number[] {
  const few =
    dimension.values ??
    (dimension.levels && dimension.levels.length <= BINS ? range(dimension.levels.length) : undefined);
  if (few) {
    const counts = tally(places);
    return few.map((value) => counts.get(value) ?? 0);
  }
  const units = places.map((place) => Math.min(Math.max(toUnit(dimension, place), 0), 1));
  return bin()
    .domain([0, 1])
    .thresholds(range(1, BINS).map((edge) => edge / BINS))(units)
    .map((each) => each.length);
}

function share(count: number, total: number): string {
  return total < 100 ? `${count} of ${total}` : `${Math.min(Math.max(Math.round((100 * count) / total), 1), 99)}%`;
}

function describe(dimension: Dimension, places: number[], total: number): { text: string; isShared: boolean } {
  if (!places.length) return { text: "absent", isShared: false };
  const [commonest, count] = commonestOf(dimension, places);
  const name = dimension.levels?.[commonest] ?? formatNumber(commonest);
  if (total === 1) return { text: name, isShared: false };
  if (count === total) return { text: `always ${name}`, isShared: true };
  if (dimension.levels || (dimension.values && count > total / 2)) {
    return { text: `${name} in ${share(count, total)}`, isShared: count >= MOST * total };
  }
  const isMany = places.length >= MANY;
  const [low = 0, high = 0] = isMany ? [quantile(places, 0.1), quantile(places, 0.9)] : extent(places);
  const ends = [...new Set([low, high].map((end) => formatNumber(end, 3)))].join(" to ");
  const lacking = places.length < total ? `; absent in ${share(total - places.length, total)}` : "";
  const isNarrow = toUnit(dimension, high) - toUnit(dimension, low) < 1 / 3;
  return { text: (isMany ? "80% in " : "") + ends + lacking, isShared: isNarrow && places.length >= MOST * total };
}

const backgrounds = computed(() =>
  leadingParams.value
    .slice(0, MOST_ROWS)
    .map((dimension) => ({ dimension, counts: histogram(dimension, placesOf(dimension, trials.value)) })),
);

export function InCommon() {
  const { members, name } = describedGroup.value;
  if (!members.length || !backgrounds.value.length) return null;
  return (
    <div class="card wide in-common">
      <header>
        <h3>
          What {name} {members.length === 1 ? "has" : "have in common"}
        </h3>
      </header>
      <dl>
        {backgrounds.value.map(({ dimension, counts }) => {
          const places = placesOf(dimension, members);
          const own = histogram(dimension, places);
          const { text, isShared } = describe(dimension, places, members.length);
          const { field, levels, low, high } = dimension;
          const bars = (heights: number[]) => {
            const tallest = max(heights) || 1;
            return heights.map((height) => (30 * height) / tallest);
          };
          return (
            <div key={field.key}>
              <dt>{field.label}</dt>
              <dd>
                <span class={isShared ? "shared" : ""}>{text}</span>
                <svg viewBox={`0 0 ${counts.length} 30`} preserveAspectRatio="none" aria-hidden="true">
                  {bars(counts).map((height, at) => (
                    <rect key={at} x={at + 0.05} y={30 - height} width="0.9" height={height} fill="var(--rule)" />
                  ))}
                  {bars(own).map((height, at) => (
                    <rect key={at} x={at + 0.25} y={30 - height} width="0.5" height={height} fill="var(--accent)" />
                  ))}
                </svg>
                <span class="ends">
                  <span>{levels?.[0] ?? formatNumber(low, 3)}</span>
                  <span>{levels?.at(-1) ?? formatNumber(high, 3)}</span>
                </span>
              </dd>
            </div>
          );
        })}
      </dl>
      <p class="note">
        Their values are in colour, over those of all trials in grey. Bold marks a parameter on which they agree
        closely.
        {leadingParams.value.length > MOST_ROWS &&
          ` These are ${MOST_ROWS} of ${leadingParams.value.length} parameters.`}
      </p>
    </div>
  );
}
