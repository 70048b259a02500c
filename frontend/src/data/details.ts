// The curves and logs inside a file. They come last in it, so that the page is usable before they are read.

import { signal } from "@preact/signals";
import type { Details } from "./wire";

/** By sweep. It is null until they are read, and in a live page. */
export const details = signal<Details[] | null>(null);

export function readDetails(): void {
  details.value = JSON.parse(document.getElementById("details")?.textContent ?? "null");
}
