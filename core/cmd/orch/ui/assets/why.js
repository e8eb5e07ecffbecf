// The answer of `job why`.
import { get, orNull, url } from './api.js';
import { h } from './dom.js';
import { count, counted } from './format.js';
import { status } from './parts.js';

/**
 * It is null for a job that has gone, or that the token may not read.
 * @param {string} id @param {string} namespace @param {AbortSignal} signal @returns {Promise<Why|null>}
 */
export const askWhy = (id, namespace, signal) => get(url`/v1/job/${id}/why?namespace=${namespace}`, signal).catch(orNull);

/** The groups that are not as they should be. @param {Why|null|undefined} why */
export const heldGroups = why => (why?.Groups ?? []).filter(group => group.Waiting > 0 || group.Verdict !== 'placed');

/** The server puts commands between backquotes. @param {string} text */
const withCode = text => text.split('`').map((part, at) => (at % 2 ? h('code', null, part) : part));

/** @param {WhyGroup} group */
export const explanation = group => h('div.why', { key: group.Name },
  h('p', null, status(group.Verdict),
    h('b', null, group.Name, group.Waiting > 0 && `, ${count(group.Waiting)} waiting`), ' ', group.Summary),
  h('dl', null,
    group.Reasons?.map(({ Nodes, Text }) => [h('dt', null, Nodes ? counted(Nodes, 'node') : 'Reason'), h('dd', null, Text)]),
    group.Nearest && [h('dt', null, 'Nearest'), h('dd', null, group.Nearest)],
    group.Advice?.map((text, at) => [h('dt', null, at ? 'or' : 'What to do'), h('dd', null, withCode(text))])));
