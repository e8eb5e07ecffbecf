// What differs between two versions of a job.
import { h } from './dom.js';

/** The API gives these fields in nanoseconds. */
const DURATION = /^(?:[A-Z]\w*)?(?:Deadline|Delay|Duration|Grace|Interval|Splay|Stagger|Timeout|TTL|HealthyTime|After|Disconnect)$/;
const UNITS = /** @type {const} */ ([['h', 3600e9], ['m', 60e9], ['s', 1e9], ['ms', 1e6]]);

/** A field's value. A duration is as a job file would have it. @param {string|undefined} name @param {string} [value] */
function shown(name, value = '') {
  const unit = DURATION.test(name ?? '') && /^[1-9]\d*$/.test(value) && UNITS.find(([, ns]) => Number(value) % ns === 0);
  return JSON.stringify(unit ? `${Number(value) / unit[1]}${unit[0]}` : value);
}

/** @param {Diff} diff @param {string} kind @param {number} depth @returns {Child} */
function lines(diff, kind, depth) {
  if (diff.Type === 'None' && depth > 1) return null;
  const [mark, look] = { Added: ['+', '.added'], Deleted: ['−', '.deleted'], Edited: ['~', ''] }[diff.Type] ?? [' ', '.quiet'];
  const updates = Object.entries(diff.Updates ?? {}).filter(([, number]) => number).map(([what, number]) => `${number} ${what}`);
  const sides = diff.Type === 'Edited' ? [diff.Old, diff.New] : [diff.Old || diff.New];
  const values = kind ? '' : `: ${sides.map(value => shown(diff.Name, value)).join(' → ')}`;
  const edited = diff.Type === 'Edited' || kind === 'block';
  return [
    h(`div${look}`, null, `${'  '.repeat(depth)}${mark} ${kind && kind !== 'block' ? `${kind} ` : ''}${diff.ID ?? diff.Name}${values}`,
      updates.length > 0 && ` (${updates.join(', ')})`),
    edited && diff.Fields?.filter(each => each.Type !== 'None').map(each => lines(each, '', depth + 1)),
    edited && diff.Objects?.filter(each => each.Type !== 'None').map(each => lines(each, 'block', depth + 1)),
    diff.TaskGroups?.map(each => lines(each, 'group', depth + 1)),
    diff.Tasks?.map(each => lines(each, 'task', depth + 1)),
  ];
}

/** @param {Diff} diff */
export const jobDiff = diff => h('div.diff', null, lines(diff, 'job', 0));
