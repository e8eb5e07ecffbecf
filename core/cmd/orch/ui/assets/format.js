// Numbers, sizes and times for people.

const whole = new Intl.NumberFormat('en');
const rough = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
/** @type {Intl.DateTimeFormat|undefined} */
let withDate;

/** @param {number} value */
export const count = value => whole.format(value);

/** @param {number} value @param {string} noun */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

/** @param {number} step @param {string[]} units @returns {(value: number) => string} */
const scaled = (step, units) => value => {
  let at = 0;
  for (; value >= step && at + 1 < units.length; at++) value /= step;
  return `${rough.format(value)} ${units[at]}`;
};

export const mhz = scaled(1000, ['MHz', 'GHz', 'THz']);
export const bytes = scaled(1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB']);
export const mib = scaled(1024, ['MiB', 'GiB', 'TiB', 'PiB']);

/** @param {number} used @param {number} all */
export const share = (used, all) => (all > 0 ? used / all : Number(used > 0));

/** Only nothing is 0%, and only all is 100%. The last tenth has a decimal, to tell full things apart. @param {number} part */
export function percent(part) {
  const steps = part >= 0.9 && part < 1 ? 10 : 1;
  return part > 0 && part < 0.01 ? '<1%' : `${Math.floor(part * 100 * steps + 1e-9) / steps}%`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return `${rough.format(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  const hours = Math.floor(seconds / 3600);
  return hours < 48 ? `${hours} h ${Math.floor(seconds / 60) % 60} min` : `${Math.floor(hours / 24)} days`;
}

/** A time in RFC 3339 as Unix nanoseconds. The API's time for "never" gives 0. @param {string|null|undefined} text */
export const nsOf = text => Math.max(Date.parse(text ?? '') || 0, 0) * 1e6;

/** @param {number} unixNs */
export function age(unixNs) {
  const minutes = Math.floor((Date.now() - unixNs / 1e6) / 60000);
  if (minutes < -1) return `in ${duration((-minutes - 1) * 60)}`;
  if (minutes < 1) return unixNs / 1e6 > Date.now() + 2000 ? 'within a minute' : 'just now';
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

/** With its date, unless that is today. Without options, the browser keeps its formatter. @param {number} unixNs */
export function clockTime(unixNs) {
  const time = new Date(unixNs / 1e6);
  return time.toDateString() === new Date().toDateString() ? time.toLocaleTimeString()
    : (withDate ??= new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' })).format(time);
}

export const byText = new Intl.Collator('en', { numeric: true }).compare;

/** @template T @param {readonly T[]} items @param {(item: T) => number} of */
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

/** In the order of the names. @template T @param {readonly T[]} items @param {(item: T) => string} nameOf */
export function grouped(items, nameOf) {
  /** @type {Map<string, T[]>} */
  const groups = new Map();
  for (const item of items) if (!groups.get(nameOf(item))?.push(item)) groups.set(nameOf(item), [item]);
  return [...groups].sort(([a], [b]) => byText(a, b));
}
