// The table of the selected trials. Only the rows in sight exist, so it reaches any number of them.

import { sum } from "d3-array";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Trial } from "../data/store";
import { change, listSetting, setting, toggleItem } from "../view/address";
import { exactText } from "../view/format";
import { openTrial, pointedAt } from "../view/trials";
import { type Column, cellText, columns, furtherFields, rows, sorting } from "./columns";
import { StateBadge, Toggle } from "./controls";

const ROW_PIXELS = 32;
const ROWS_IN_SIGHT = 14;
const SPARE_ROWS = 12;
const TICK_PIXELS = 36;
const KEY_STEPS: Record<string, number> = {
  ArrowDown: 1,
  ArrowUp: -1,
  PageDown: ROWS_IN_SIGHT,
  PageUp: -ROWS_IN_SIGHT,
  End: Infinity,
  Home: -Infinity,
};

function HeaderCell({ column }: { column: Column }) {
  const { field, isDescending } = sorting.value;
  const { key } = column.field;
  const isSorted = field?.key === key;
  const next = isSorted ? (isDescending ? "" : `-${key}`) : key;
  const direction = isDescending ? "descending" : "ascending";
  return (
    <th
      class={column.isNumeric ? "numeric" : ""}
      style={{ width: `${column.width}px` }}
      aria-sort={isSorted ? direction : undefined}
    >
      <button type="button" title={`Sort by ${column.field.label}`} onClick={() => change({ sort: next })}>
        {column.header}
      </button>
    </th>
  );
}

function Row({ trial, index, isTabStop }: { trial: Trial; index: number; isTabStop: boolean }) {
  const isChosen = listSetting("chosen").includes(trial.key);
  return (
    <tr
      data-trial={trial.key}
      class={`${isChosen ? "chosen" : ""} ${trial.aside ? "unselected" : ""}`}
      aria-rowindex={index + 2}
      tabIndex={isTabStop ? 0 : -1}
      onClick={(event) => !(event.target as Element).closest(".tick") && openTrial(trial)}
      onPointerEnter={() => {
        pointedAt.value = trial.key;
      }}
    >
      <td class="tick">
        <label>
          <input
            type="checkbox"
            tabIndex={-1}
            aria-label={`Compare ${trial.name}`}
            checked={isChosen}
            onChange={() => toggleItem("chosen", trial.key)}
          />
        </label>
      </td>
      {columns.value.map(({ field, isNumeric }) => {
        const value = field.of(trial);
        return (
          <td
            key={field.key}
            class={`${isNumeric ? "numeric" : ""} ${field.kind}`}
            title={value === null ? undefined : exactText(value)}
          >
            {field.key === "trial.state" ? <StateBadge state={trial.state} /> : cellText(value)}
          </td>
        );
      })}
    </tr>
  );
}

export function TrialTable() {
  const scroller = useRef<HTMLDivElement>(null);
  const wantsFocus = useRef(false);
  const [top, setTop] = useState(0);
  const [focused, setFocused] = useState(0);
  const all = rows.value;
  const first = Math.max(Math.min(top, all.length - ROWS_IN_SIGHT) - SPARE_ROWS, 0);
  const shown = all.slice(first, first + ROWS_IN_SIGHT + 2 * SPARE_ROWS);
  const tabStop = focused >= first && focused < first + shown.length ? focused : Math.min(top, all.length - 1);

  useLayoutEffect(() => {
    if (!wantsFocus.current) return;
    wantsFocus.current = false;
    scroller.current?.querySelector<HTMLElement>(`[aria-rowindex="${focused + 2}"]`)?.focus();
  });

  function onKeyDown(event: KeyboardEvent) {
    const index = Number((event.target as Element).getAttribute("aria-rowindex")) - 2;
    const trial = all[index];
    const step = KEY_STEPS[event.key];
    const box = scroller.current;
    if (!(trial && box)) return;
    if (event.key === "Enter") openTrial(trial);
    else if (event.key === " ") toggleItem("chosen", trial.key);
    else if (step) {
      const next = Math.min(Math.max(index + step, 0), all.length - 1);
      box.scrollTop = Math.min(Math.max(box.scrollTop, (next + 2) * ROW_PIXELS - box.clientHeight), next * ROW_PIXELS);
      wantsFocus.current = true;
      setTop(Math.floor(box.scrollTop / ROW_PIXELS));
      setFocused(next);
    } else return;
    event.preventDefault();
  }

  const width = TICK_PIXELS + sum(columns.value, (column) => column.width);
  return (
    <div class="card wide trials">
      <header>
        <input
          type="search"
          class="find"
          aria-label="Find a name or id"
          placeholder="Find a name or id"
          value={setting("find")}
          onInput={(event) => change({ find: event.currentTarget.value })}
        />
        <p class="note">Click a trial to open it. Tick several to compare them.</p>
        {furtherFields.value.length > 0 && <Toggle name="columns" label="All columns" />}
      </header>
      <div
        ref={scroller}
        class="scroll"
        style={{ maxHeight: `${(ROWS_IN_SIGHT + 1.5) * ROW_PIXELS}px`, "--row": `${ROW_PIXELS}px` }}
        onScroll={(event) => setTop(Math.floor(event.currentTarget.scrollTop / ROW_PIXELS))}
        onPointerLeave={() => {
          pointedAt.value = null;
        }}
      >
        <table aria-label="Trials" aria-rowcount={all.length + 1} style={{ minWidth: `${width}px` }}>
          <thead>
            <tr>
              <th style={{ width: `${TICK_PIXELS}px` }} aria-label="Compare" />
              {columns.value.map((column) => (
                <HeaderCell key={column.field.key} column={column} />
              ))}
            </tr>
          </thead>
          <tbody
            onKeyDown={onKeyDown}
            style={{
              "--above": `${first * ROW_PIXELS}px`,
              "--below": `${(all.length - first - shown.length) * ROW_PIXELS}px`,
            }}
          >
            {shown.map((trial, offset) => (
              <Row key={trial.key} trial={trial} index={first + offset} isTabStop={first + offset === tabStop} />
            ))}
          </tbody>
        </table>
        {!all.length && <p class="absence">No trial is selected.</p>}
      </div>
    </div>
  );
}
