// Numbers, sizes and times for people.

const whole = new Intl.NumberFormat('en');
const rough = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });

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
export const mib = scaled(1024, ['MiB', 'GiB', 'TiB', 'PiB']);

/** @param {number} used @param {number} all */
export const share = (used, all) => (all > 0 ? used / all : Number(used > 0));

/** Only nothing is 0%, and only all is 100%. @param {number} part */
export const percent = part => (part > 0 && part < 0.01 ? '<1%' : `${Math.floor(part * 100 + 1e-9)}%`);

/** @param {number} unixNs */
export function age(unixNs) {
  const minutes = Math.floor((Date.now() - unixNs / 1e6) / 60000);
  if (minutes < 1) return 'just now';
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

/** With its date, unless that is today. @param {number} unixNs */
export function clockTime(unixNs) {
  const time = new Date(unixNs / 1e6), today = time.toDateString() === new Date().toDateString();
  return time.toLocaleString(undefined, { dateStyle: today ? undefined : 'medium', timeStyle: 'medium' });
}

export const byText = new Intl.Collator('en', { numeric: true }).compare;

/** @template T @param {readonly T[]} items @param {(item: T) => number} of */
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
