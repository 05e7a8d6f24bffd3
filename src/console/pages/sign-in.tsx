import type { JSX } from "preact";
import { withFields } from "../components/form.ts";
import { Field } from "../components/layout.tsx";
import { Problem } from "../components/load-states.tsx";

export function SignIn({ error, onKey }: { error: unknown; onKey: (key: string | undefined) => void }): JSX.Element {
  return (
    <main class="sign-in">
      <form class="card" onSubmit={withFields(({ key }) => onKey(key?.trim()))}>
        <h1 class="brand">
          <img src="console/icon.svg" alt="" />
          Bucketlog
        </h1>
        <Field label="API key" hint="It stays in this tab, and is forgotten when the tab closes.">
          <input name="key" type="password" required autofocus autocomplete="current-password" />
        </Field>
        {error !== undefined && <Problem error={error} />}
        <button class="solid">Sign in</button>
      </form>
    </main>
  );
}
