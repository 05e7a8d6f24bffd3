import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";

interface PageProps {
  title: string;
  /** The breadcrumb links. */
  trail?: [label: string, href: string][];
  actions?: ComponentChildren;
  children: ComponentChildren;
}

/** The heading takes the focus on navigation, as after a real page load. */
export function Page({ title, trail = [], actions, children }: PageProps): JSX.Element {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${title} · Bucketlog`;
    heading.current?.focus();
  }, [title]);
  return (
    <>
      <header class="page">
        <div>
          {trail.length > 0 && (
            <nav class="trail" aria-label="Breadcrumb">
              {trail.map(([label, href]) => (
                <a href={href}>{label}</a>
              ))}
            </nav>
          )}
          <h1 tabIndex={-1} ref={heading}>
            {title}
          </h1>
        </div>
        <div class="actions">{actions}</div>
      </header>
      {children}
    </>
  );
}

export function Stats({ of }: { of: Record<string, ComponentChildren> }): JSX.Element {
  return (
    <dl class="stats">
      {Object.entries(of).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Leaves out the pairs that have no value. */
export function Pairs({ of }: { of: Record<string, ComponentChildren> }): JSX.Element {
  const given = Object.entries(of).filter(([, value]) => value !== undefined);
  return <dl class="pairs card">{given.map(([name, value]) => [<dt>{name}</dt>, <dd>{value}</dd>])}</dl>;
}

export function Badge({
  tone = "plain",
  children,
}: {
  tone?: "plain" | "good" | "warn";
  children: ComponentChildren;
}): JSX.Element {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function None({ children = "none" }: { children?: ComponentChildren }): JSX.Element {
  return <span class="none">{children}</span>;
}

export function Field({
  label,
  hint,
  children,
}: {
  label: string;
  hint?: string;
  children: ComponentChildren;
}): JSX.Element {
  return (
    <div class="field">
      <label>
        <span>{label}</span>
        {children}
      </label>
      {hint && <small>{hint}</small>}
    </div>
  );
}
