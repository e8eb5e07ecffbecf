// Requests to the agent, and the token that goes with them.

const TOKEN_KEY = 'orch.token';

export class ApiError extends Error {
  /** @param {number} status 0 if no answer came @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const messageOf = error => (error instanceof Error ? error.message : String(error));
/** @param {unknown} error */
export const statusOf = error => (error instanceof ApiError ? error.status : 0);

/** The token lasts as long as the tab. */
export const token = () => sessionStorage.getItem(TOKEN_KEY) ?? '';
/** Signing out also forgets the drafts of job files. @param {string} secret */
export const setToken = secret => (secret ? sessionStorage.setItem(TOKEN_KEY, secret) : sessionStorage.clear());

/** A template whose values are percent-encoded. @param {TemplateStringsArray} parts @param {...(string|number)} values */
export const url = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/**
 * Any status but 2xx is an ApiError with the agent's words.
 * @param {string} path
 * @param {{method?: string, body?: unknown, signal?: AbortSignal, secret?: string}} [options]
 */
export async function send(path, { method = 'GET', body, signal, secret = token() } = {}) {
  const headers = new Headers(secret ? { 'X-Nomad-Token': secret } : {});
  if (body !== undefined) headers.set('Content-Type', 'application/json');
  const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body), cache: 'no-store' })
    .catch(error => {
      throw signal?.aborted && error.name !== 'TimeoutError' ? error : new ApiError(0, 'The agent does not answer.');
    });
  if (!response.ok) throw new ApiError(response.status, (await response.text()).trim() || response.statusText);
  return response;
}

/** @template T @param {Response} response @returns {Promise<T>} */
export const bodyOf = async response => JSON.parse((await response.text()) || 'null');

/** @template T @param {string} path @param {AbortSignal} [signal] @returns {Promise<T>} */
export const get = async (path, signal) => bodyOf(await send(path, { signal }));

/** @template T @param {string} path @param {unknown} [body] @returns {Promise<T>} */
export const put = async (path, body = {}) => bodyOf(await send(path, { method: 'PUT', body }));

/** @param {string} path */
export const remove = path => send(path, { method: 'DELETE' });

/** A signal that also ends after a time. @param {AbortSignal} signal @param {number} ms */
export const within = (signal, ms) => AbortSignal.any([signal, AbortSignal.timeout(ms)]);

/** The rows of an answer that names its columns only once. @template T @param {Columns} answer @returns {T[]} */
export const rowsOf = ({ Columns, Rows }) => Rows.map(row => {
  /** @type {Record<string, unknown>} */
  const object = {};
  Columns.forEach((name, at) => (object[name] = row[at]));
  return /** @type {T} */ (object);
});

/** @param {string} base64 */
export function bytesOf(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/** Saves an answer as a file. A plain link could not carry the token. @param {string} path @param {string} name */
export async function download(path, name) {
  const href = URL.createObjectURL(new Blob([await (await send(path)).blob()], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** For `catch`, where a view can do without what is absent or forbidden. @param {unknown} error */
export function orNull(error) {
  if ([403, 404].includes(statusOf(error))) return null;
  throw error;
}
