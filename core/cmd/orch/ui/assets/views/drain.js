// Drains: starting and cancelling one, and what one waits for.
import { get, put, statusOf, url } from '../api.js';
import { ask, changed, field } from '../dialog.js';
import { h } from '../dom.js';
import { counted, grouped, nsOf } from '../format.js';
import { button, jobLink, moment, panel } from '../parts.js';
import { askWhy, explanation, heldGroups } from '../why.js';

const MINUTE_NS = 60e9;
const DRAIN_TRIES = 5;
const EXPLAINED_JOBS = 5;
const LISTED_JOBS = 20;

/** @param {ClusterNode} node */
export function nodeActions(node) {
  const path = url`/v1/node/${node.ID}`, eligible = node.SchedulingEligibility === 'eligible';

  /** @param {AbortSignal} [signal] */
  async function check(signal) {
    /** @type {ClusterNode} */
    const now = await get(path, signal);
    const ended = now.LastDrain?.Status === 'complete' ? 'finished' : 'been cancelled';
    const news = now.Drain ? `Another drain of ${node.Name} has begun` : `The drain of ${node.Name} has ${ended}`;
    if (now.LastDrain?.UpdatedAt !== node.LastDrain?.UpdatedAt) throw changed(`${news} since you opened this.`);
    if (now.SchedulingEligibility !== node.SchedulingEligibility)
      throw changed(`${node.Name} has been made ${now.SchedulingEligibility} since you opened this.`);
    return now.ModifyIndex;
  }

  /** A node's index also moves with its attributes, so a refusal is checked anew. @param {object} body @param {number} index */
  async function drain(body, index) {
    for (let tries = DRAIN_TRIES; ; index = await check()) {
      try {
        return await put(`${path}/drain?check_index=${index}`, body);
      } catch (error) {
        if (statusOf(error) !== 409 || !--tries) throw error;
      }
    }
  }

  if (node.Drain) {
    return button('Cancel drain', () => ask({
      title: `Cancel the drain of ${node.Name}?`, text: 'What has not moved yet stays, and the node takes new work.',
      verb: 'Cancel drain', done: 'The drain is cancelled.', check, act: (_, index) => drain({ MarkEligible: true }, index),
    }));
  }
  const verb = eligible ? 'Make ineligible' : 'Make eligible', { Allocations, HiddenAllocations } = node.Allocated;
  return [
    button(verb, () => ask({
      title: `${verb}: ${node.Name}`, verb, done: `${node.Name} is ${eligible ? 'in' : ''}eligible.`, check,
      text: eligible ? 'It takes no new work. What runs there is left alone.' : 'It takes new work again.',
      act: () => put(`${path}/eligibility`, { Eligibility: eligible ? 'ineligible' : 'eligible' }),
    })),
    button('Drain', () => ask({
      title: `Drain ${node.Name}?`, verb: 'Drain', danger: true, done: `The drain of ${node.Name} has begun.`, check,
      text: [`It has ${counted(Allocations, 'allocation')}`,
        HiddenAllocations > 0 && `, of which this token may not see ${HiddenAllocations}`,
        '. Its work moves to other nodes. What is left at the deadline is stopped.'],
      fields: [
        field('Deadline in minutes (0 is at once)', { name: 'minutes', type: 'number', min: 0, max: 100000, value: 60, required: true }),
        field('Leave system jobs running', { name: 'system', type: 'checkbox' }),
      ],
      act: (form, index) => drain({
        DrainSpec: { Deadline: Number(form.get('minutes')) * MINUTE_NS || -1, IgnoreSystemJobs: form.has('system') },
      }, index),
    }), 'danger'),
  ];
}

/** @param {AllocStub} alloc */
const jobKey = alloc => `${alloc.Namespace}/${alloc.JobID}`;

/** Why the services that are still on a node have not moved, by `jobKey`. @param {AllocStub[]} left @param {AbortSignal} signal */
export async function explainDrain(left, signal) {
  /** @type {Map<string, Why|null>} */
  const answers = new Map();
  for (const [key, [alloc]] of grouped(left.filter(each => each.JobType === 'service'), jobKey).slice(0, EXPLAINED_JOBS))
    answers.set(key, await askWhy(alloc.JobID, alloc.Namespace, signal));
  return answers;
}

/** @param {AllocStub[]} allocs of one job @param {Why|null|undefined} why */
function obstacle(allocs, why) {
  if (allocs.every(alloc => alloc.DesiredStatus !== 'run')) return 'It has been told to stop, and its tasks have yet to end.';
  if (allocs[0].JobType === 'batch') return 'Batch work may finish, until the deadline.';
  if (allocs[0].JobType !== 'service') return 'Work that is for every node stops once all else has ended.';
  return heldGroups(why).some(group => group.Waiting) ? 'It stays, since a replacement for it has no place.'
    : 'It moves once earlier replacements are healthy, as its migrate block says.';
}

/** @param {ClusterNode} node @param {AllocStub[]} left those that hold room @param {Map<string, Why|null>} answers */
export function drainPanel({ DrainStrategy: drain, Allocated }, left, answers) {
  if (!drain) return null;
  const jobs = grouped(left.filter(alloc => !drain.IgnoreSystemJobs || !alloc.JobType.startsWith('sys')), jobKey);
  return panel('Drain', null,
    h('p.line', null, h('span', null, 'It began at ', moment(nsOf(drain.StartedAt)), '.'), h('span', null, nsOf(drain.ForceDeadline)
      ? ['It ends by ', moment(nsOf(drain.ForceDeadline)), ', when what is left is stopped.']
        : 'It has no deadline, and ends only once all has moved.')),
    jobs.slice(0, LISTED_JOBS).map(([key, allocs]) => h('div.suspect', { key },
      h('p', null, jobLink(allocs[0].JobID, allocs[0].Namespace), h('span.quiet', null, `${allocs.length} left`),
        obstacle(allocs, answers.get(key))),
      heldGroups(answers.get(key)).map(explanation))),
    jobs.length > LISTED_JOBS && h('footer.quiet', null, `And ${counted(jobs.length - LISTED_JOBS, 'more job')}`),
    Allocated.HiddenAllocations > 0 && h('footer.quiet', null, 'It may also wait for work that this token may not see.'));
}
