// The selected trials that failed or diverged, by cause.

import { groups } from "d3-array";
import type { Trial } from "../data/store";
import { change } from "../view/address";
import { counted, formatCount } from "../view/format";
import { causeKey, selected } from "../view/selection";
import { Dot, TrialLink } from "./controls";

const MOST_CAUSES = 20;
const EXAMPLES = 3;

export function wentWrong(trial: Trial): boolean {
  return trial.state === "failed" || trial.state === "diverged";
}

export function Failures() {
  const causes = groups(selected.value.filter(wentWrong), causeKey).sort(
    (one, other) => other[1].length - one[1].length,
  );
  return (
    <div class="card wide failures">
      {!causes.length && <p class="absence">None of the selected trials failed.</p>}
      <ul>
        {causes.slice(0, MOST_CAUSES).map(([cause, members]) => {
          const { state, why } = members[0] as Trial;
          return (
            <li key={cause}>
              <strong>
                <Dot colour={`var(--${state})`} /> {formatCount(members.length)} {state}
              </strong>
              <div>
                {cause === null ? (
                  <p>The objective became NaN or infinite.</p>
                ) : (
                  <code>{why || "No error was recorded."}</code>
                )}
                <p class="examples">
                  {members.slice(0, EXAMPLES).map((trial) => (
                    <TrialLink key={trial.key} trial={trial} />
                  ))}
                  {members.length > EXAMPLES && (
                    <span class="note">and {formatCount(members.length - EXAMPLES)} more</span>
                  )}
                </p>
              </div>
              <button
                type="button"
                class="button"
                onClick={() => change(cause === null ? { states: state } : { cause })}
              >
                Select
              </button>
            </li>
          );
        })}
      </ul>
      {causes.length > MOST_CAUSES && <p class="note">And {counted(causes.length - MOST_CAUSES, "rarer cause")}.</p>}
      {causes.length > 0 && (
        <p class="note">
          Errors that differ only in their numbers count as one cause. Select one to see where in the space it lies.
        </p>
      )}
    </div>
  );
}
