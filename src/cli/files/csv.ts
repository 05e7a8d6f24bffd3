// CSV files as spreadsheets and people save them. What could be read in two ways is refused, with the flag that decides it.
import { createReadStream } from "node:fs";
import { pipeline } from "node:stream";
import { CsvError, parse } from "csv-parse";
import { systemCodeOf } from "../../base/errors.ts";
import { quote } from "../../base/text.ts";
import { CommandFailed } from "../exit-codes.ts";
import { MAX_LINE_BYTES } from "../lines.ts";
import { problemAt } from "./file-record.ts";

const SEPARATORS = [",", ";", "\t", "|"];
/** The separator and the header are told from this many rows. */
const SAMPLE_ROWS = 100;
const NUMBER_OR_DATE = /^[-+]?\d[\d.,:TZ/ -]*$/;
const QUOTING =
  'Put a cell that has a quote, a separator or a line break in double quotes, and write each " in it twice.';

export interface CsvFlags {
  separator?: string;
  headerLine?: number;
}

export interface CsvRow {
  /** Where it begins. */
  line: number;
  cells: string[];
}

export interface CsvTable {
  names: string[];
  /** Each has one cell for each name. */
  rows: AsyncGenerator<CsvRow>;
}

export async function readCsv(path: string, { separator: given, headerLine = 0 }: CsvFlags): Promise<CsvTable> {
  const separator = given ?? (await separatorOf(path, headerLine));
  const sample = await sampleOf(path, separator, headerLine);
  if (sample.failure && sample.rows.length === 0) throw sample.failure;
  const header = headerLine > 0 ? sample.rows[0] : headerAmong(sample.rows);
  if (header && headerLine === 0) refuseIfHeaderMayFollow(header, sample.rows);
  if (!header) throw new CommandFailed("The file has no header, which is a line with the columns' names.");
  const allNames = header.cells.map((name) => name.trim());
  const names = allNames.filter((name) => name !== "");
  const ifNotHeader = "If this line is not the header, give --header-line.";
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated !== undefined)
    throw problemAt(`Line ${header.line}`, `two columns are named ${quote(repeated)}. ${ifNotHeader}`);
  if (headerLine === 0 && names.some((name) => NUMBER_OR_DATE.test(name)))
    throw problemAt(
      `Line ${header.line}`,
      "it has a number or a date, so it does not look like the columns' names. Add a header, or give --header-line.",
    );

  const hasSpaces = names.length > 1 && header.cells.slice(1).every((name) => name === "" || name.startsWith(" "));

  async function* rows(fromLine: number): AsyncGenerator<CsvRow> {
    for await (const { line, cells } of rowsOf(path, separator, fromLine + 1, hasSpaces)) {
      const refuse = (problem: string): Error => problemAt(`Line ${line}`, problem);
      const unnamed = cells.findIndex((cell, index) => !allNames[index] && !isBlank(cell));
      if (unnamed !== -1)
        throw refuse(`cell ${unnamed + 1} is in no column that line ${fromLine} names. ${QUOTING} ${ifNotHeader}`);
      const named = cells.filter((_, index) => allNames[index]);
      if (named.length < names.length)
        throw refuse(`it has ${named.length} of the ${names.length} cells that line ${fromLine} names.`);
      if (names.length > 1 && named.every((cell, index) => cell.replace("\ufeff", "").trim() === names[index]))
        throw refuse("it is the header again. Take it out.");
      yield { line, cells: named };
    }
  }
  return { names, rows: rows(header.line) };
}

/** The one under which the most rows have the same number of cells, and more than one. */
async function separatorOf(path: string, fromLine: number): Promise<string> {
  const scored: { separator: string; score: number }[] = [];
  for (const separator of SEPARATORS) {
    const { rows } = await sampleOf(path, separator, fromLine);
    const width = usualWidthOf(rows);
    scored.push({ separator, score: width > 1 ? rows.filter(({ cells }) => cells.length === width).length : 0 });
  }
  const [best = { separator: ",", score: 0 }, next] = scored.sort((left, right) => right.score - left.score);
  if (best.score === 0 || best.score !== next?.score) return best.separator;
  throw new CommandFailed(
    `The separator could be ${quote(best.separator)} or ${quote(next.separator)}. Give --separator.`,
  );
}

/** A title has one cell of text. It is certain only if a spreadsheet has filled its row out, or an empty row sets it apart. */
function headerAmong(rows: CsvRow[]): CsvRow | undefined {
  const width = usualWidthOf(rows);
  const first = rows.findIndex(({ cells }) => cells.filter((cell) => !isBlank(cell)).length > 1);
  const [title, header] = [rows[first - 1], rows[first]];
  if (width === 1 || !header) return rows[0];
  if (!title || title.cells.length >= width || header.line > title.line + 1 || /^sep=.?$/.test(title.cells.join("")))
    return header;
  const problem = `it could be a title, or the header of a single column. If the header is line ${header.line}, give --header-line ${header.line}.`;
  throw problemAt(`Line ${title.line}`, problem);
}

/** A title can have as many cells as the rows. Then the header shows only by having words above a column of numbers. */
function refuseIfHeaderMayFollow(header: CsvRow, rows: CsvRow[]): void {
  const [next, ...others] = rows.filter(({ line }) => line > header.line);
  if (!next || others.length < 2 || !next.cells.every((cell) => /^\D*\p{L}\D*$/u.test(cell))) return;
  if (!next.cells.some((_, at) => others.every(({ cells }) => NUMBER_OR_DATE.test(cells[at]?.trim() ?? "")))) return;
  const remedy = `Give --header-line ${next.line} if it is, and --header-line ${header.line} if not.`;
  throw problemAt(`Line ${next.line}`, `it could be the header, under a title. ${remedy}`);
}

function usualWidthOf(rows: CsvRow[]): number {
  const counts = new Map<number, number>();
  for (const { cells } of rows) counts.set(cells.length, (counts.get(cells.length) ?? 0) + 1);
  return (
    [...counts].sort(([leftWidth, left], [rightWidth, right]) => right - left || rightWidth - leftWidth)[0]?.[0] ?? 0
  );
}

/** The rows before the first failure, since the wrong separator makes quotes look misplaced. */
async function sampleOf(
  path: string,
  separator: string,
  fromLine: number,
): Promise<{ rows: CsvRow[]; failure?: Error }> {
  const rows: CsvRow[] = [];
  try {
    for await (const row of rowsOf(path, separator, fromLine)) if (rows.push(row) >= SAMPLE_ROWS) break;
    return { rows };
  } catch (error) {
    return { rows, failure: error as Error };
  }
}

/** Rows that have no text are left out. `ltrim` is for a file that has a space after each separator. */
async function* rowsOf(path: string, delimiter: string, fromLine: number, ltrim = false): AsyncGenerator<CsvRow> {
  const parser = parse({
    delimiter,
    ltrim,
    record_delimiter: ["\r\n", "\n", "\r"],
    relax_column_count: true,
    max_record_size: MAX_LINE_BYTES,
    // An error would otherwise discard the rows before it that had not been taken yet.
    skip_records_with_error: true,
    on_skip: (error) => void parser.push(error),
  });
  pipeline(createReadStream(path), asText, parser, () => undefined);
  let line = 1;
  try {
    for await (const cells of parser as AsyncIterable<string[] | CsvError>) {
      if (cells instanceof CsvError) throw problemAt(`Line ${line}`, describe(cells));
      if (line >= fromLine && !cells.every(isBlank)) yield { line, cells };
      line += 1 + (cells.join().match(/\r\n?|\n/g)?.length ?? 0);
    }
  } catch (error) {
    if (systemCodeOf(error) !== "ERR_ENCODING_INVALID_ENCODED_DATA") throw error;
    throw new CommandFailed('The file is not UTF-8 text. Save it as that, which a spreadsheet calls "CSV UTF-8".');
  }
}

async function* asText(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  for await (const chunk of chunks) yield decoder.decode(chunk, { stream: true });
  yield decoder.decode();
}

function describe({ code }: CsvError): string {
  if (code === "CSV_MAX_RECORD_SIZE")
    return `its row is longer than ${MAX_LINE_BYTES} bytes. A quote may not be closed.`;
  return `${code === "CSV_QUOTE_NOT_CLOSED" ? "a quote is never closed" : "a quote is out of place"}. ${QUOTING}`;
}

function isBlank(cell: string): boolean {
  return cell.trim() === "";
}
