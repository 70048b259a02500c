// The colours, light and dark. Styles get them as variables, and plots by name.

import { computed, effect, signal } from "@preact/signals";
import type { State } from "../data/wire";
import { setting } from "./address";

/** Each state has one colour, in both themes and in every table and plot. */
export const STATE_COLOURS: Record<State, string> = {
  done: "#1f9d68",
  running: "#2f81f7",
  paused: "#d99a00",
  queued: "#8fb3c9",
  stopped: "#948a80",
  diverged: "#b455d0",
  failed: "#e5484d",
};

// After Okabe and Ito, less those that vanish on white or on black.
export const SERIES = ["#1c7fc4", "#e69500", "#12a594", "#cc6fa8", "#7c66dc", "#56b4e9", "#a39420", "#c2602c"];
export const SHADES = ["shade0", "shade1", "shade2", "shade3", "shade4", "shade5"];

export const LIGHT = {
  page: "#f5f6f8",
  paper: "#ffffff",
  raised: "#f3f4f7",
  ink: "#181d27",
  muted: "#5b6472",
  rule: "#e3e6eb",
  grid: "#eef0f3",
  faint: "#cfd4dc",
  accent: "#4340c9",
  wash: "#eeeefc",
  alarm: "#c2282d",
  shade0: "#3a1d8a",
  shade1: "#3f5bd0",
  shade2: "#2b96c4",
  shade3: "#52b8a8",
  shade4: "#a3c981",
  shade5: "#dcc98a",
};
export type Theme = typeof LIGHT;

const DARK: Theme = {
  page: "#0f1217",
  paper: "#181c23",
  raised: "#212630",
  ink: "#e8ebf0",
  muted: "#9ba4b3",
  rule: "#2c323d",
  grid: "#232832",
  faint: "#3d4553",
  accent: "#a5a8ff",
  wash: "#272a4a",
  alarm: "#ff8589",
  shade0: "#fbe65a",
  shade1: "#a3dc5c",
  shade2: "#45bf84",
  shade3: "#2a9aa0",
  shade4: "#3b6fa8",
  shade5: "#514a8f",
};

const preference = matchMedia("(prefers-color-scheme: dark)");
const prefersDark = signal(preference.matches);
preference.addEventListener("change", () => {
  prefersDark.value = preference.matches;
});

export const isDark = computed(() => (setting("theme") ? setting("theme") === "dark" : prefersDark.value));
export const theme = computed(() => (isDark.value ? DARK : LIGHT));

/** Returns a colour as CSS takes it, given either that or its name in a theme. */
export function resolveColour(colour: string, colours: Theme): string {
  return colours[colour as keyof Theme] ?? colour;
}

/** Keeps the styles' variables in step with the theme. */
export function applyTheme(): void {
  effect(() => {
    const { style } = document.documentElement;
    for (const [name, colour] of Object.entries({ ...theme.value, ...STATE_COLOURS })) {
      style.setProperty(`--${name}`, colour);
    }
    style.colorScheme = isDark.value ? "dark" : "light";
  });
}
