import { diffLines } from "diff";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { escapeControls } from "../../base/text.ts";

/** Texts that differ in more lines than this are shown one after the other, since comparing them would take long. */
const MAX_CHANGED_LINES = 2000;

/** The lines of `after`, with those that were added and removed since `before` marked. */
export function Difference({ label, before, after }: { label: string; before: string; after: string }): JSX.Element {
  const parts = useMemo(
    () =>
      diffLines(`${before}\n`, `${after}\n`, { maxEditLength: MAX_CHANGED_LINES, stripTrailingCr: true }) ?? [
        { value: `${before}\n`, added: false, removed: true },
        { value: `${after}\n`, added: true, removed: false },
      ],
    [before, after],
  );
  return (
    <section class="payload" aria-label={label}>
      <pre tabIndex={0}>
        {parts.map(({ value, added, removed }) => {
          const lines = value.split("\n").slice(0, -1);
          const text = lines.map((line) => `${added ? "+" : removed ? "-" : " "} ${escapeControls(line)}\n`).join("");
          return added ? <ins>{text}</ins> : removed ? <del>{text}</del> : text;
        })}
      </pre>
    </section>
  );
}
