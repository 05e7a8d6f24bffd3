/** A form's fields by name, exactly as they were typed. One that is empty is left out. */
export type Fields = Partial<Record<string, string>>;

export function fieldsOf(form: HTMLFormElement): Fields {
  const entries = [...new FormData(form)];
  return Object.fromEntries(
    entries.flatMap(([name, value]) => (typeof value === "string" && value ? [[name, value]] : [])),
  );
}

/** A form's `onSubmit` handler, which passes its fields to `submit` instead of loading a page. */
export function withFields(submit: (fields: Fields) => unknown): (event: Event) => void {
  return (event) => {
    event.preventDefault();
    submit(fieldsOf(event.currentTarget as HTMLFormElement));
  };
}

export function numberIn(text: string | undefined): number | undefined {
  return text === undefined ? undefined : Number(text);
}
