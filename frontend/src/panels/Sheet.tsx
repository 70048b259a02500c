// A dialog that slides over the page's right side.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Icon } from "./controls";

interface Props {
  label: string;
  heading: ComponentChildren;
  wide?: boolean;
  onClose: () => void;
  children: ComponentChildren;
}

export function Sheet({ label, heading, wide, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const closer = useRef<HTMLButtonElement>(null);

  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    closer.current?.focus(); // so that Enter closes it, as Escape does
    return () => element?.close(); // which hands the focus back
  }, []);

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
          <button ref={closer} type="button" class="tool" aria-label="Close" onClick={onClose}>
            <Icon name="close" />
          </button>
        </header>
        {children}
      </div>
    </dialog>
  );
}
