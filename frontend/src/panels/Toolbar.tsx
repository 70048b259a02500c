// The bar that stays in sight: the filter, and all else that narrows the selection.

import { computed } from "@preact/signals";
import { rollup } from "d3-array";
import { everyTrial, objectives, sweeps } from "../data/store";
import { STATES } from "../data/wire";
import { change, listSetting, setting, toggleItem } from "../view/address";
import { colourChoices, colourKey, seriesColour } from "../view/colouring";
import { leadingParams } from "../view/dimensions";
import { counted, formatCount, formatNumber } from "../view/format";
import { shownObjective } from "../view/objective";
import { clearSelection, conditions, filtered, isNarrowed, selected, selectedInAnyState } from "../view/selection";
import { chosen, trials } from "../view/trials";
import { Choice, Dot, Icon } from "./controls";
import { OutageBanner } from "./Header";

/** An expression in this sweep's own names, to show the syntax. */
const example = computed(() => {
  const numeric = leadingParams.value.find(({ levels, field }) => !levels && /^[a-z_][\w.]*$/i.test(field.name));
  const condition = numeric
    ? `${numeric.field.name} < ${formatNumber(numeric.high / 2, 1)}`
    : objectives.value.length
      ? "score < 0.5"
      : "seconds > 60";
  return `${condition} and state == "done"`;
});

function StateChips() {
  const present = new Set(trials.value.map((trial) => trial.state));
  const counts = rollup(
    selectedInAnyState.value,
    (members) => members.length,
    (trial) => trial.state,
  );
  const pressed = listSetting("states");
  const aside = everyTrial.value.filter((trial) => trial.aside).length;
  return (
    <>
      {STATES.filter((state) => present.has(state) || pressed.includes(state)).map((state) => (
        <button
          key={state}
          type="button"
          class="chip"
          aria-pressed={pressed.includes(state)}
          onClick={() => toggleItem("states", state)}
        >
          <Dot colour={`var(--${state})`} />
          {formatCount(counts.get(state) ?? 0)} {state}
        </button>
      ))}
      {aside > 0 && (
        <button
          type="button"
          class="chip"
          title="An edit of the sweep has set these aside. They are kept, and are not ranked."
          aria-pressed={setting("aside") !== ""}
          onClick={() => change({ aside: setting("aside") ? "" : "1" })}
        >
          + {formatCount(aside)} set aside
        </button>
      )}
    </>
  );
}

function SweepChips() {
  if (sweeps.value.length < 2) return null;
  return (
    <>
      {sweeps.value.map(({ index, label }) => (
        <button
          key={index}
          type="button"
          class="chip"
          aria-pressed={listSetting("sweeps").includes(String(index))}
          onClick={() => toggleItem("sweeps", String(index))}
        >
          <Dot colour={seriesColour(index)} />
          {label}
        </button>
      ))}
    </>
  );
}

function goTo(id: string): void {
  const section = document.getElementById(id);
  section?.scrollIntoView();
  section?.focus({ preventScroll: true });
}

export function Toolbar({ sections }: { sections: { id: string; title: string }[] }) {
  const { error, warning } = filtered.value;
  const total = trials.value.length;
  return (
    <div class="toolbar">
      <OutageBanner />
      <div class="toolbar-row">
        <label class={`filter ${error ? "is-wrong" : ""}`}>
          <Icon name="filter" />
          <input
            type="search"
            aria-label="Filter"
            aria-invalid={error !== undefined}
            aria-describedby="filter-message"
            placeholder={`Filter, as in ${example.value}`}
            spellcheck={false}
            autocapitalize="off"
            autocomplete="off"
            value={setting("filter")}
            onInput={(event) => change({ filter: event.currentTarget.value })}
          />
        </label>
        <output class="count" aria-label="Selection">
          {isNarrowed.value && !error ? `${formatCount(selected.value.length)} of ` : ""}
          {counted(error ? selected.value.length : total, "trial")}
        </output>
        <nav aria-label="Sections">
          {sections.map(({ id, title }) => (
            <button key={id} type="button" class="tool" onClick={() => goTo(id)}>
              {title}
            </button>
          ))}
        </nav>
      </div>
      <p id="filter-message" class={error ? "problem" : "note"} role={error ? "alert" : undefined}>
        {error ? `The filter is not applied: ${error}` : warning}
      </p>
      <div class="toolbar-row chips">
        <SweepChips />
        <StateChips />
        {conditions.value.map(({ key, label }) => (
          <button
            key={key}
            type="button"
            class="chip condition"
            title="Remove this condition"
            onClick={() => change({ [key]: "" })}
          >
            {label}
            <Icon name="close" />
          </button>
        ))}
        {isNarrowed.value && (
          <button type="button" class="tool" onClick={clearSelection}>
            Clear selection
          </button>
        )}
        <span class="spacer" />
        {chosen.value.length > 0 && (
          <>
            <button type="button" class="tool" onClick={() => change({ chosen: "" })}>
              Untick all
            </button>
            <button type="button" class="button primary" onClick={() => change({ compare: "1" })}>
              Compare {chosen.value.length}
            </button>
          </>
        )}
        {objectives.value.length > 1 && (
          <Choice
            label="plot"
            value={shownObjective.value?.name ?? ""}
            options={objectives.value.map(({ name }) => [name, name])}
            onChange={(objective) => change({ objective })}
          />
        )}
        <Choice
          label="colour by"
          value={colourKey.value}
          options={colourChoices.value}
          onChange={(colour) => change({ colour })}
        />
      </div>
    </div>
  );
}
