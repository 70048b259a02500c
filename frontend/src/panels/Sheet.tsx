// A dialog that slides over the page's right side.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Icon } from "./controls";

interface Props {
  label: string;
  heading: ComponentChildren;
  wide?: boolean;
  /** Changes with what it shows. */
  subject?: string;
  /** Buttons beside the one that closes it. */
  tools?: ComponentChildren;
  onClose: () => void;
  children: ComponentChildren;
}

export function Sheet({ label, heading, wide, subject, tools, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const closer = useRef<HTMLButtonElement>(null);

  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    closer.current?.focus(); // so that Enter closes it, as Escape does
    return () => element?.close(); // which hands the focus back
  }, []);

  // A link to another trial goes with the trial that had it. The header's buttons stay, and keep the place.
  useLayoutEffect(() => {
    if (dialog.current?.contains(document.activeElement)) return;
    dialog.current?.scrollTo(0, 0);
    closer.current?.focus();
  }, [subject]);

  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: a click beside it closes it, for which the keyboard has Escape
    <dialog
      ref={dialog}
      class={wide ? "wide" : ""}
      aria-label={label}
      onCancel={onClose}
      onClick={(event) => event.target === dialog.current && onClose()}
    >
      <div class="sheet">
        <header>
          <div>{heading}</div>
          <div class="tools">
            {tools}
            <button ref={closer} type="button" class="tool" aria-label="Close" onClick={onClose}>
              <Icon name="close" />
            </button>
          </div>
        </header>
        {children}
      </div>
    </dialog>
  );
}
