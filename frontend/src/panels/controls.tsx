// Small controls that several panels share.

import type { ComponentChildren } from "preact";
import type { Field } from "../data/fields";
import type { Trial } from "../data/store";
import type { State } from "../data/wire";
import { change, setting } from "../view/address";
import { openTrial } from "../view/trials";

const ICONS = {
  zoom: "M7 2a5 5 0 1 0 0 10A5 5 0 0 0 7 2ZM10.7 10.7 14 14M5 7h4M7 5v4",
  save: "M8 2v8M4.5 7 8 10.5 11.5 7M2.5 13.5h11",
  select: "M2 5V2h3M11 2h3v3M14 11v3h-3M5 14H2v-3",
  previous: "M3.5 10 8 5.5l4.5 4.5",
  next: "M3.5 6 8 10.5 12.5 6",
  close: "M3.5 3.5l9 9M12.5 3.5l-9 9",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2ZM8 2v12M8 5.5h5M8 8h6M8 10.5h5",
  filter: "M2 3h12L9.5 8.5V13l-3-1.5v-3Z",
};

export function Icon({ name }: { name: keyof typeof ICONS }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

interface IconButtonProps {
  icon: keyof typeof ICONS;
  label: string;
  pressed?: boolean;
  onClick: () => void;
}

export function IconButton({ icon, label, pressed, onClick }: IconButtonProps) {
  return (
    <button type="button" class="tool" aria-label={label} title={label} aria-pressed={pressed} onClick={onClick}>
      <Icon name={icon} />
    </button>
  );
}

export function Dot({ colour }: { colour: string }) {
  return <span class="dot" style={{ background: colour }} />;
}

export function StateBadge({ state }: { state: State }) {
  return (
    <span class="state">
      <Dot colour={`var(--${state})`} />
      {state}
    </span>
  );
}

export function TrialLink({ trial }: { trial: Trial }) {
  return (
    <button type="button" class="link" onClick={() => openTrial(trial)}>
      {trial.name}
    </button>
  );
}

interface ChoiceProps {
  label: string;
  value: string;
  options: [value: string, label: string][];
  onChange: (value: string) => void;
}

export function Choice({ label, value, options, onChange }: ChoiceProps) {
  return (
    <label class="choice">
      <span>{label}</span>
      <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
        {options.map(([key, text]) => (
          <option key={key} value={key}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

/** A button that turns a setting of the view on and off. */
export function Toggle({ name, label }: { name: string; label: string }) {
  const isOn = setting(name) !== "";
  return (
    <button type="button" class="tool" aria-pressed={isOn} onClick={() => change({ [name]: isOn ? "" : "1" })}>
      {label}
    </button>
  );
}

export function fieldOptions(fields: Field[]): [string, string][] {
  return fields.map((field) => [field.key, field.label]);
}

/** A sentence of besom's, in which backticks enclose code. */
export function Prose({ text }: { text: string }) {
  const parts = text.split(/`([^`]*)`/);
  return <>{parts.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</>;
}

export function Section({ id, title, children }: { id: string; title: string; children: ComponentChildren }) {
  return (
    <section id={id} aria-label={title} tabIndex={-1}>
      <h2>{title}</h2>
      <div class="grid">{children}</div>
    </section>
  );
}
