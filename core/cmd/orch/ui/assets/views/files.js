// The files of an allocation.
import { download, get, messageOf, send, url, within } from '../api.js';
import { toast } from '../dialog.js';
import { h } from '../dom.js';
import { byText, bytes, nsOf } from '../format.js';
import { button, empty, firstRows, table, when } from '../parts.js';
import { allocHead } from './alloc.js';

const SHOWN_BYTES = 256 << 10;
const EVERY_MS = 3000;
const ANSWER_MS = 10000;

/** @typedef {{Name: string, IsDir: boolean, Size: number, FileMode: string, ModTime: string}} FileInfo */

/** @param {import('../page.js').Page} page @param {string} id */
export function filesView(page, id) {
  const parts = page.choice('path').split('/').filter(Boolean);
  /** @param {string} verb */
  const route = verb => url`/v1/client/fs/${verb}/${id}?path=${`/${parts.join('/')}`}`;
  /** @param {string[]} names @param {string} text */
  const link = (names, text) => h('a', { href: url`/ui/allocations/${id}/fs?path=${names.join('/')}` }, text);
  /** @type {Alloc|undefined} */
  let alloc;
  /** @type {{info: FileInfo, entries?: FileInfo[], text?: string}|string|undefined} */
  let seen;

  /** @param {AbortSignal} signal */
  async function read(signal) {
    /** @type {FileInfo} */
    const info = await get(route('stat'), signal);
    if (info.IsDir) {
      /** @type {FileInfo[]} */
      const entries = await get(route('ls'), signal);
      return { info, entries: entries.sort((a, b) => Number(b.IsDir) - Number(a.IsDir) || byText(a.Name, b.Name)) };
    }
    if (typeof seen === 'object' && seen.info.ModTime === info.ModTime && seen.info.Size === info.Size) return seen;
    return { info, text: await (await send(`${route('readat')}&limit=${SHOWN_BYTES}`, { signal })).text() };
  }

  page.watch(() => url`/v1/allocation/${id}`, (/** @type {Alloc} */ answer) => (alloc = answer));
  page.poll(async signal => (seen = await read(within(signal, ANSWER_MS)).catch(error => (signal.aborted ? seen : messageOf(error)))),
    EVERY_MS);

  function contents() {
    if (typeof seen !== 'object') return seen ? h('p.notice', null, seen) : empty('Loading…');
    const { info, entries, text } = seen;
    if (entries) {
      return firstRows(page, entries, first => table(first, {
        'Name.name': entry => link([...parts, entry.Name], entry.Name + (entry.IsDir ? '/' : '')),
        'Size.number': entry => !entry.IsDir && bytes(entry.Size),
        'Mode.code.wide': entry => entry.FileMode,
        Changed: entry => when(nsOf(entry.ModTime)),
      }, { key: entry => entry.Name, none: 'This folder is empty.' }));
    }
    if (text?.includes('\0')) return empty(`This is not text. It has ${bytes(info.Size)}.`);
    return [
      info.Size > SHOWN_BYTES && h('p.notice', null,
        `This is the first ${bytes(SHOWN_BYTES)} of ${bytes(info.Size)}. Download has all of it.`),
      h('pre.log', { tabindex: 0, 'aria-label': info.Name }, text),
    ];
  }

  page.show(`Files of ${id.slice(0, 8)}`, () => alloc && [
    allocHead(alloc, 'Files'),
    h('section.panel', null, h('header', null,
      h('h2', null, link([], id.slice(0, 8)), parts.map((name, at) => [' / ', link(parts.slice(0, at + 1), name)])),
      h('div.actions', null, typeof seen === 'object' && !seen.entries
        && button('Download', () => download(route('cat'), parts[parts.length - 1]).catch(error => toast(messageOf(error)))))),
    contents()),
  ]);
}
