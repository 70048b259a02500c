// The trials that the page is about, and those that the user has singled out.

import { computed, signal } from "@preact/signals";
import { everyTrial, type Trial, trialsByKey } from "../data/store";
import { change, listSetting, setting } from "./address";

/** The trials that can be selected, best first. Those that an edit has set aside are among them only on request. */
export const trials = computed(() =>
  setting("aside") ? everyTrial.value : everyTrial.value.filter((trial) => !trial.aside),
);

export function trialsOfKeys(keys: string[]): Trial[] {
  return keys.flatMap((key) => trialsByKey.value.get(key) ?? []);
}

/** The trials that are ticked for comparison. */
export const chosen = computed(() => trialsOfKeys(listSetting("chosen")));

/** The key of the trial under the pointer, which every plot marks. */
export const pointedAt = signal<string | null>(null);

export function openTrial(trial: Trial): void {
  change({ trial: trial.key });
}
