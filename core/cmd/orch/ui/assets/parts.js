// What the views are made of.
import { url } from './api.js';
import { h, valueOf } from './dom.js';
import { age, clockTime, count, percent, share } from './format.js';

/** @typedef {import('./page.js').Page} Page */

export const PAGE_ROWS = 100;

const TONES = new Map(Object.entries({
  good: 'running ready healthy successful succeeded probed placed passing success stable',
  busy: 'pending starting initializing canary deploying',
  warn: 'queued waiting draining ineligible paused unknown disconnected estimated full quota unavailable delayed stopping '
    + 'warning withheld reserved preempted purged',
  bad: 'failed lost down unhealthy never no-nodes critical failure',
}).flatMap(([tone, words]) => words.split(' ').map(word => [word, tone])));

/** @param {string} word */
export const toneOf = word => TONES.get(word) ?? 'idle';

/** @param {string} word @param {string} [text] */
export const status = (word, text = word) => h(`span.status.${toneOf(word)}`, null, text);

/** @param {string} id @param {string} namespace */
export const jobPath = (id, namespace) => url`/ui/jobs/${id}@${namespace}`;
/** @param {string} id @param {string} namespace */
export const jobLink = (id, namespace, text = id) => h('a', { href: jobPath(id, namespace), title: id }, text);
/** @param {string} id @param {string} name */
export const nodeLink = (id, name) => h('a', { href: url`/ui/clients/${id}`, title: name }, name || id.slice(0, 8));
/** @param {string} id */
export const allocLink = id => h('a.code', { href: url`/ui/allocations/${id}` }, id.slice(0, 8));

/** @param {number} unixNs */
export const when = unixNs => h('time', { title: new Date(unixNs / 1e6).toLocaleString() }, age(unixNs));

/** A time that matters to the minute: by the clock, and how far off it is. @param {number} unixNs */
export const moment = unixNs => [clockTime(unixNs), h('span.quiet', null, ` (${age(unixNs)})`)];

/** The parts of one thing, as links. @param {Record<string, string|false>} paths by name @param {string} current */
export const tabs = (paths, current) => h('nav.tabs', null, Object.entries(paths).map(([name, href]) =>
  href && h('a', { href, 'aria-current': name === current && 'page' }, name)));

/** @param {Child} name @param {Child} [beside] @param {Child} [actions] */
export const title = (name, beside, actions) =>
  h('div.title', null, h('h1', null, name), beside, h('div.actions', null, actions));

/** @param {string} name @param {Child} tools @param {...Child} body */
export const panel = (name, tools, ...body) =>
  h('section.panel', { key: name, 'data-name': name }, h('header', null, h('h2', null, name), h('div.actions', null, tools)), body);

/** @param {Child} text */
export const empty = text => h('p.empty', null, text);

/** Those with no value are left out. @param {Record<string, Child>} pairs */
export const facts = pairs => h('dl.facts', null, Object.entries(pairs).map(([name, value]) =>
  (Boolean(value) || value === 0) && h('div', null, h('dt', null, name), h('dd', null, value))));

/** @param {string} label @param {() => unknown} onclick @param {string} [look] "primary", "danger" or "small" */
export const button = (label, onclick, look) =>
  h(look ? `button.${look}` : 'button', { type: 'button', key: label, onclick }, label);

/** @param {string} label @param {number} used @param {number} all */
export function bar(label, used, all) {
  const part = share(used, all);
  return h('span.gauge', null,
    h(part > 1 ? 'span.bar.over' : part >= 0.9 ? 'span.bar.high' : 'span.bar', {
      role: 'meter', 'aria-label': label, 'aria-valuenow': Math.min(100, Math.round(part * 100)), '--part': Math.min(part, 1),
    }),
    h('span.number', null, percent(part)));
}

/** @param {string} label @param {number} used @param {number} all @param {(value: number) => string} unit @param {Child} [note] */
export const meter = (label, used, all, unit, note) => h('div.meter', { key: label },
  h('div', null, h('b', null, label), h('span.quiet', null, `${unit(used)} of ${unit(all)}`)),
  bar(label, used, all), note && h('small.quiet', null, note));

/** A bar in parts, each in the colour of its word, and the same in words. @param {Record<string, number>} counts */
export function breakdown(counts) {
  const parts = Object.entries(counts).filter(([, number]) => number > 0);
  return h('span.breakdown', null,
    h('span.stack', null, parts.map(([word, number]) => h(`i.${toneOf(word)}`, { '--part': number }))),
    h('span', null, parts.length ? parts.map(([word, number], at) => [at > 0 && ', ', h('span', null, `${count(number)} ${word}`)])
      : 'none'));
}

/**
 * @template T
 * @param {readonly T[]} items
 * @param {Record<string, (item: T) => Child>} columns by heading, with classes: "Count.number"; ".wide" needs a wide screen
 * @param {{key?: (item: T) => string, none: Child, heading?: (name: string) => Child}} options
 */
export function table(items, columns, { key, none, heading = name => name }) {
  if (!items.length) return empty(none);
  const cells = Object.entries(columns)
    .map(([name, cell]) => ({ name: name.split('.')[0], look: name.replace(/^[^.]*/, ''), cell }));
  return h('div.scrolls', null, h('table', null,
    h('thead', null, h('tr', null, cells.map(({ name, look }) => h(`th${look}`, { scope: 'col' }, heading(name))))),
    h('tbody', null, items.map(item =>
      h('tr', { key: key?.(item) }, cells.map(({ look, cell }) => h(`td${look}`, null, cell(item))))))));
}

/** How many rows the user has asked for. @param {Page} page */
const rowsWanted = page => Math.max(1, Math.floor(Number(page.choice('rows'))) || PAGE_ROWS);

/** @param {Page} page @param {string} text */
const showMore = (page, text) => h('footer', null, h('span.quiet', null, text),
  button('Show more', () => page.choose('rows', String(rowsWanted(page) + PAGE_ROWS)), 'small'));

/**
 * The first rows of a list that the page has whole.
 * @template T @param {Page} page @param {T[]} items @param {(first: T[]) => Child} draw
 */
export const firstRows = (page, items, draw) => [
  draw(items.slice(0, rowsWanted(page))),
  items.length > rowsWanted(page) && showMore(page, `${count(rowsWanted(page))} of ${count(items.length)}`),
];

/** @param {Page} page @param {string} label @param {() => void} [then] */
export const search = (page, label, then) => h('input', {
  type: 'search', placeholder: label, 'aria-label': label, value: page.choice('q'),
  oninput: (/** @type {Event} */ event) => {
    page.choose('q', valueOf(event));
    then?.();
  },
});

/**
 * Turns the pages of a list that the server cuts. The address keeps the page's token as `from`.
 * @param {Page} page @param {string} text @param {string|number|null|undefined} next
 */
export function pager(page, text, next) {
  /** @param {string} label @param {string} from */
  const turn = (label, from) => button(label, () => {
    page.choose('from', from);
    page.reload();
  }, 'small');
  return Boolean(next || page.choice('from')) && h('footer', null, h('span.quiet', null, text),
    page.choice('from') && turn('First page', ''), Boolean(next) && turn('Next page', String(next)));
}

/** @param {string} label @param {Record<string, string>} options by value @param {string} value @param {(value: string) => void} take */
export const select = (label, options, value, take) =>
  h('select', { 'aria-label': label, value, onchange: (/** @type {Event} */ event) => take(valueOf(event)) },
    Object.entries(options).map(([key, text]) => h('option', { key, value: key }, text)));

/** A test of whether some texts have every word of the search. @param {Page} page */
export function searcher(page) {
  const words = page.choice('q').toLowerCase().split(/\s+/).filter(Boolean);
  return (/** @type {string[]} */ ...texts) => words.every(word => texts.some(text => text.toLowerCase().includes(word)));
}

/** One of several, of which the first is the default. @param {Page} page @param {string} name @param {string[]} options */
export const chosen = (page, name, options) => options.find(option => option === page.choice(name)) ?? options[0];

/**
 * @param {Page} page @param {string} name @param {string[]} options @param {() => void} [then]
 * @param {Record<string, number>} [counts] how many each option would show
 */
export const choices = (page, name, options, then, counts) => h('div.choices', { role: 'group', 'aria-label': name, key: name },
  options.map((option, at) => h('button', {
    type: 'button', 'aria-pressed': String(option === chosen(page, name, options)),
    onclick: () => {
      page.choose(name, at ? option : '');
      then?.();
    },
  }, option, counts && h(option === 'failed' && counts[option] ? 'small.alarming' : 'small', null, ` ${count(counts[option])}`))));
