// The state of the chat page and its mocks. Each change is committed at once, so it survives a killed process.
import { DatabaseSync } from "node:sqlite";
import { deserialize, serialize } from "node:v8";

/** The subset of `Map` that a table implements. Values are copied on each read and write. */
export interface Collection<Value> {
  get(key: string): Value | undefined;
  set(key: string, value: Value): void;
  delete(key: string): void;
  /** In insertion order. */
  values(): Value[];
}

export class ChatDatabase {
  readonly #database: DatabaseSync;

  /** Without `file`, the data is in memory. */
  constructor(file = ":memory:") {
    this.#database = new DatabaseSync(file);
    this.#database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON");
  }

  /** Opens or creates table `name`. Above `maxCount` rows, an insertion deletes the oldest. */
  openCollection<Value>(name: string, maxCount = Number.MAX_SAFE_INTEGER): Collection<Value> {
    const database = this.#database;
    database.exec(`CREATE TABLE IF NOT EXISTS ${name} (key TEXT PRIMARY KEY, value BLOB NOT NULL)`);
    const selectOne = database.prepare(`SELECT value FROM ${name} WHERE key = ?`);
    const selectAll = database.prepare(`SELECT value FROM ${name} ORDER BY rowid`);
    const upsert = database.prepare(
      `INSERT INTO ${name} VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value`,
    );
    const deleteOne = database.prepare(`DELETE FROM ${name} WHERE key = ?`);
    const deleteOldest = database.prepare(`DELETE FROM ${name} WHERE rowid <= (SELECT max(rowid) FROM ${name}) - ?`);
    const parseRow = ({ value }: Record<string, unknown>): Value => deserialize(value as Uint8Array);
    // A request to the bot can settle after `close`. The next run then sees it as interrupted.
    return {
      get(key) {
        const row = database.isOpen ? selectOne.get(key) : undefined;
        return row && parseRow(row);
      },
      set(key, value) {
        if (!database.isOpen) return;
        upsert.run(key, serialize(value));
        deleteOldest.run(maxCount);
      },
      delete: (key) => void (database.isOpen && deleteOne.run(key)),
      values: () => selectAll.all().map(parseRow),
    };
  }

  close(): void {
    this.#database.close();
  }
}
