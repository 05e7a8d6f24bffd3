// Generates Avro schemas, changes to them, and values of them as Bucketlog writes them in JSON.
import fc from "fast-check";

const PRIMITIVES = ["boolean", "int", "long", "float", "double", "bytes", "string"];
const LOGICAL = [
  { type: "int", logicalType: "date" },
  { type: "long", logicalType: "timestamp-millis" },
  { type: "bytes", logicalType: "decimal", precision: 9, scale: 2 },
  { type: "bytes", logicalType: "decimal", precision: 18, scale: 2 },
  { type: "bytes", logicalType: "decimal", precision: 38, scale: 2 },
];

/** An arbitrary from a function of `below`, which gives a seeded whole number below its argument. */
function drawn(make) {
  return fc.noShrink(fc.integer({ min: 1, max: 2 ** 31 - 2 })).map((seed) => {
    let state = seed;
    return make((limit) => (state = (state * 48271) % (2 ** 31 - 1)) % limit);
  });
}

const kindOf = (type) => (Array.isArray(type) ? "union" : (type.type ?? type));
const branchName = (type) => type.name ?? kindOf(type);

class Generator {
  #serial = 0;

  constructor(below) {
    this.below = below;
    this.pick = (choices) => choices[below(choices.length)];
  }

  #name = (start) => `${start}${++this.#serial}`;
  #several = (most, make) => Array.from({ length: this.below(most + 1) }, make);

  record(depth) {
    return {
      type: "record",
      name: this.#name("R"),
      fields: [this.field(depth), ...this.#several(3, () => this.field(depth))],
    };
  }

  field(depth) {
    const [name, type] = [this.#name("f"), this.type(depth - 1)];
    const defaults = { null: null, boolean: false, int: 1, long: 1, string: "", array: [], map: {} };
    const kind = kindOf(Array.isArray(type) ? type[0] : type);
    return { name, type, ...(kind in defaults && this.below(2) === 0 && { default: defaults[kind] }) };
  }

  type(depth, isInUnion = false) {
    const symbols = ["A", "B", "C"].slice(0, 1 + this.below(3));
    const simple = [
      () => this.pick(PRIMITIVES),
      () => this.pick(PRIMITIVES),
      () => this.pick(LOGICAL),
      () => ({ type: "enum", name: this.#name("E"), symbols, ...(this.below(3) === 0 && { default: "A" }) }),
      () => ({ type: "fixed", name: this.#name("F"), size: 1 + this.below(2) }),
    ];
    const nested = [
      () => this.record(depth),
      () => ({ type: "array", items: this.type(depth - 1) }),
      () => ({ type: "map", values: this.type(depth - 1) }),
    ];
    const union = () =>
      this.#union([
        this.pick(["null", "int"]),
        this.type(depth - 1, true),
        ...this.#several(1, () => this.type(depth - 1, true)),
      ]);
    return this.pick([...simple, ...(depth > 0 ? nested : []), ...(isInUnion ? [] : [union, union])])();
  }

  #union = (branches) => [...new Map(branches.map((one) => [branchName(one), one])).values()];

  /** The type with one change somewhere in it, as a later version might have. */
  changed(type, { isInUnion, isRoot } = {}) {
    const withOne = (all, change) => {
      const at = this.below(all.length);
      return all.flatMap((one, index) => (index === at ? change(one) : [one]));
    };
    const inField = (change) => () => ({ ...type, fields: withOne(type.fields, change) });
    const retyped = inField(({ name, type: own }) => [{ name, type: this.changed(own) }]);
    const renamed = () => ({ ...type, name: this.#name("N"), aliases: this.pick([[], [type.name]]) });
    const byKind = {
      record: [
        ...Array(4).fill(retyped),
        renamed,
        () => ({ ...type, fields: [...type.fields, this.field(1)] }),
        inField((one) => (type.fields.length > 1 ? [] : [one])),
        inField((one) => [{ ...one, name: this.#name("g"), aliases: this.pick([[], [one.name]]) }]),
      ],
      enum: [renamed, () => ({ ...type, symbols: ["A", this.#name("S")] }), () => ({ ...type, default: "A" })],
      fixed: [renamed, () => ({ ...type, size: type.size + 1 })],
      array: [() => ({ ...type, items: this.changed(type.items) })],
      map: [() => ({ ...type, values: this.changed(type.values) })],
      union: [
        () => this.#union([...type, this.type(0, true)]),
        () => this.#union(withOne(type, (one) => [this.changed(one, { isInUnion: true })])),
        () => this.pick(type),
      ],
    };
    const anywhere = [
      () => this.pick(PRIMITIVES),
      () => (isInUnion ? this.type(0, true) : this.#union(["null", type].flat())),
    ];
    const own = byKind[kindOf(type)];
    return this.pick(own && (isRoot || this.below(6) > 0) ? own : anywhere)();
  }

  /** As JSON text. */
  value(type) {
    const bytes = (size) => `"${Buffer.from(Array.from({ length: size }, () => this.below(256))).toString("base64")}"`;
    const object = (entries) => `{${entries.map(([name, json]) => `${JSON.stringify(name)}:${json}`).join()}}`;
    if (type.logicalType === "decimal")
      return `"${this.pick(["", "-"])}${"9".repeat(this.pick([1, type.precision - 2]))}.${this.pick(["00", "99"])}"`;
    if (type.logicalType) return this.pick(["0", "-1", type.type === "int" ? "20000" : "1790000000123"]);
    const byKind = {
      null: () => "null",
      boolean: () => this.pick(["true", "false"]),
      int: () => this.pick(["0", "-1", "300", "2147483647", "-2147483648"]),
      long: () => this.pick(["0", "-70", "9007199254740993", "9223372036854775807", "-9223372036854775808"]),
      float: () => this.pick(["0", "0.5", "-1024.25"]),
      double: () => this.pick(["0", "0.1", "-1e+300"]),
      string: () => JSON.stringify(this.pick(["", "a", 'é\n"🙂', "x".repeat(200)])),
      bytes: () => bytes(this.below(4)),
      fixed: () => bytes(type.size),
      enum: () => `"${this.pick(type.symbols)}"`,
      array: () => `[${this.#several(3, () => this.value(type.items)).join()}]`,
      map: () => object(["k", "constructor", ""].slice(0, this.below(4)).map((key) => [key, this.value(type.values)])),
      record: () => object(type.fields.map(({ name, type: own }) => [name, this.value(own)])),
      union: () => {
        const branch = this.pick(type);
        const isPlain = branch === "null" || type.filter((one) => one !== "null").length === 1;
        return isPlain ? this.value(branch) : object([[branchName(branch), this.value(branch)]]);
      },
    };
    return byKind[kindOf(type)]();
  }
}

/** Versions of a record, each a change or two from the one before, and each with some values. */
export function avroVersions(versionCount, valueCount = 0) {
  return drawn((below) => {
    const generator = new Generator(below);
    const schemas = [generator.record(3)];
    while (schemas.length < versionCount) {
      const next = generator.changed(schemas.at(-1), { isRoot: true });
      schemas.push(below(3) === 0 ? generator.changed(next, { isRoot: true }) : next);
    }
    return schemas.map((schema) => ({
      schema,
      values: Array.from({ length: valueCount }, () => generator.value(schema)),
    }));
  });
}
