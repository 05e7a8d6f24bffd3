import { useEffect, useState } from "preact/hooks";

// A page's whole state is in the URL fragment, so that any view can be shared as a link.

export type Query = Partial<Record<string, string>>;

export interface Route {
  path: string[];
  query: Query;
}

export function href(path: readonly (string | number)[], query: Query = {}): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  const search = new URLSearchParams(given).toString();
  return `#/${path.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

export function go(path: readonly (string | number)[], query?: Query): void {
  location.hash = href(path, query);
}

export function currentRoute(): Route {
  const [path = "", ...search] = location.hash.slice(1).split("?");
  const query = Object.fromEntries([...new URLSearchParams(search.join("?"))].filter(([, value]) => value !== ""));
  try {
    return { path: path.split("/").filter(Boolean).map(decodeURIComponent), query };
  } catch {
    return { path: [path], query };
  }
}

/** Changes the page's address without adding to the history. */
export function amend(changes: Query): void {
  const { path, query } = currentRoute();
  location.replace(href(path, { ...query, ...changes }));
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = (): void => setRoute(currentRoute());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
