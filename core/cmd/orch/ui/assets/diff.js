// What differs between two versions of a job.
import { h } from './dom.js';

/** @param {Diff} diff @param {string} kind @param {number} depth @returns {Child} */
function lines(diff, kind, depth) {
  if (diff.Type === 'None' && depth > 1) return null;
  const [mark, look] = { Added: ['+', '.added'], Deleted: ['−', '.deleted'], Edited: ['~', ''] }[diff.Type] ?? [' ', '.quiet'];
  const updates = Object.entries(diff.Updates ?? {}).filter(([, number]) => number).map(([what, number]) => `${number} ${what}`);
  const values = kind ? '' : `: ${[diff.Old, diff.New].filter(Boolean).map(value => JSON.stringify(value)).join(' → ')}`;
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
