interface TreeNode<Value> {
  value?: Value | undefined;
  children?: Map<string, TreeNode<Value>> | undefined;
}

/** A level counts once more for each this many characters, so that `levels` also bounds memory. */
const CHARACTERS_PER_LEVEL = 128;

/** Values by MQTT topic name or by topic filter, with a level of the tree for each level of the name. */
export class TopicTree<Value> {
  /** A measure of its size. */
  levels = 0;
  private readonly root: TreeNode<Value> = {};

  get(path: string): Value | undefined {
    let node: TreeNode<Value> | undefined = this.root;
    for (const level of path.split("/")) node = node?.children?.get(level);
    return node?.value;
  }

  set(path: string, value: Value): void {
    let node = this.root;
    for (const level of path.split("/")) {
      let child = (node.children ??= new Map<string, TreeNode<Value>>()).get(level);
      if (!child) {
        // The part of a string that `split` returns would keep all of that string in memory.
        node.children.set(Buffer.from(level).toString(), (child = {}));
        this.levels += weightOf(level);
      }
      node = child;
    }
    node.value = value;
  }

  delete(path: string): void {
    const remove = (node: TreeNode<Value>, [level, ...rest]: string[]): void => {
      if (level === undefined) return void (node.value = undefined);
      const child = node.children?.get(level);
      if (child) remove(child, rest);
      if (!child || child.value !== undefined || child.children) return;
      node.children?.delete(level);
      this.levels -= weightOf(level);
      if (node.children?.size === 0) node.children = undefined;
    };
    remove(this.root, path.split("/"));
  }

  /** In a tree of filters: the values of those that match the name. */
  filtersMatching(name: string): Value[] {
    const [levels, found] = [name.split("/"), [] as Value[]];
    const visit = (node: TreeNode<Value> | undefined, depth: number): void => {
      if (!node) return;
      const level = levels[depth];
      const takesWildcards = depth > 0 || !name.startsWith("$");
      const rest = takesWildcards ? node.children?.get("#")?.value : undefined;
      if (rest !== undefined) found.push(rest);
      if (level === undefined) {
        if (node.value !== undefined) found.push(node.value);
        return;
      }
      visit(node.children?.get(level), depth + 1);
      if (takesWildcards) visit(node.children?.get("+"), depth + 1);
    };
    visit(this.root, 0);
    return found;
  }

  /** In a tree of names: the values of those that the filter matches. Undefined if that takes more than `maxSteps`. */
  namesMatching(filter: string, maxSteps: number): Value[] | undefined {
    const [levels, found] = [filter.split("/"), [] as Value[]];
    let steps = 0;
    const visit = (node: TreeNode<Value> | undefined, depth: number): void => {
      if (!node) return;
      const level = levels[depth];
      if ((level === undefined || level === "#") && node.value !== undefined) found.push(node.value);
      if (level === undefined) return;
      if (level !== "#" && level !== "+") {
        visit(node.children?.get(level), depth + 1);
        return;
      }
      for (const [name, child] of node.children ?? []) {
        if (++steps > maxSteps) return;
        if (node !== this.root || !name.startsWith("$")) visit(child, level === "#" ? depth : depth + 1);
      }
    };
    visit(this.root, 0);
    return steps > maxSteps ? undefined : found;
  }
}

function weightOf(level: string): number {
  return 1 + Math.floor(level.length / CHARACTERS_PER_LEVEL);
}
