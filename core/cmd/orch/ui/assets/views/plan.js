// Makes the plan of a job file, and finds what running it would undo or evict.
import { get, orNull, put, url } from '../api.js';
import { jobDiff } from '../diff.js';
import { h } from '../dom.js';
import { age, counted, sum } from '../format.js';
import { allocLink, jobLink, nodeLink, table } from '../parts.js';
import { pathOf } from './job-actions.js';

/**
 * What the user has typed. `flags` are the values given with -var: they are not HCL, and win over `variables`.
 * `base` is the job that is being edited, as it was then.
 * @typedef {{source: string, variables: string, flags: Record<string, string>, namespace: string,
 *   base?: Pick<Job, 'ID'|'Namespace'|'Region'|'Version'|'JobModifyIndex'> & {file: Submission}}} Draft
 * @typedef {{job: Job, submission: Submission, plan: Plan, notices: string[], conflict: string, scaled: string}} Planned
 */

/** The API's JSON as a job. In HCL's JSON form, the members of "job" are objects. @param {string} text @returns {Job|null} */
function apiJob(text) {
  try {
    const parsed = JSON.parse(text), job = parsed.Job ?? parsed;
    return typeof job.ID === 'string' ? job : null;
  } catch {
    return null; // The agent says where it is wrong.
  }
}

/** @param {Submission} file @param {string} namespace @returns {Promise<Job>} */
const jobOf = async ({ Source, Variables, VariableFlags }, namespace) =>
  apiJob(Source) ?? put(url`/v1/jobs/parse?namespace=${namespace}`, { JobHCL: Source, Variables, VariableFlags });

/** An edited job stays where it is: -namespace or -region may have overruled its file. @param {Job} job @param {Draft} draft */
function settlePlace(job, { base, namespace }) {
  const named = job.Namespace;
  job.Namespace = namespace || named || 'default';
  if (base) job.Region = base.Region;
  if (!named || named === job.Namespace) return [];
  const reason = base ? `the job is in ${job.Namespace} and stays there` : `you chose ${job.Namespace}`;
  return [`The file names the namespace ${named}, but ${reason}.`];
}

/** @param {Job|null} job */
const countsOf = job => new Map(job?.TaskGroups?.map(group => [group.Name, group.Count ?? 1]));

/**
 * The groups whose count the user has left as the file had it, though it has been scaled to another.
 * @param {Job} job @param {Job} present @param {NonNullable<Draft['base']>} base
 */
async function scaledGroups(job, present, base) {
  const now = countsOf(present), differing = (job.TaskGroups ?? []).filter(({ Name, Count }) => now.has(Name)
    && now.get(Name) !== (Count ?? 1));
  // A file that can no longer be read leaves the counts in doubt, and then the user is asked.
  const filed = differing.length ? await jobOf(base.file, base.Namespace).catch(() => job) : null;
  return differing.filter(({ Name, Count }) => countsOf(filed).get(Name) === (Count ?? 1)).map(group =>
    ({ group, count: now.get(group.Name) ?? 0 }));
}

/** @param {NonNullable<Draft['base']>} base @param {Job|null} present */
function conflictOf(base, present) {
  if (!present) return `${base.ID} has been purged since you began to edit it. Running this brings it back.`;
  if (present.JobModifyIndex === base.JobModifyIndex) return '';
  return `You began with version ${base.Version}, but ${base.ID} was changed ${age(present.SubmitTime)}, and is now at version `
    + `${present.Version}. Running this may undo that change: see below. To start from it, discard your edits.`;
}

/** @param {Draft} draft @param {boolean} keepsCounts @returns {Promise<Planned>} */
export async function makePlan(draft, keepsCounts) {
  const submission = { Source: draft.source, Format: apiJob(draft.source) ? 'json' : 'hcl2', Variables: draft.variables,
    VariableFlags: draft.flags };
  const job = await jobOf(submission, draft.namespace), notices = settlePlace(job, draft);
  /** @type {Job|null} */
  const present = await get(pathOf(job)).catch(orNull);
  const base = draft.base?.ID === job.ID ? draft.base : undefined;
  if (draft.base && !base && present) throw new Error(`The file now names ${job.ID}, which is another job. To change that one, edit it.`);
  if (draft.base && !base) notices.push(`This makes a new job, and ${draft.base.ID} stays as it is.`);
  if (!draft.base && present) notices.push(`This replaces version ${present.Version} of ${job.ID}, which exists.`);
  if (present?.Stop && !job.Stop) notices.push(`${job.ID} is stopped, and this starts it again.`);

  const groups = base && present ? await scaledGroups(job, present, base) : [];
  const scaled = groups.map(({ group, count }) =>
    `${group.Name} has been scaled to ${count}, and the file says ${group.Count ?? 1}.`).join(' ');
  if (keepsCounts) for (const { group, count } of groups) group.Count = count;
  /** @type {Plan} */
  const plan = await put(pathOf(job, '/plan'), { Job: job, Diff: true });
  if ((present || draft.base) && plan.JobModifyIndex !== (present?.JobModifyIndex ?? 0))
    throw new Error(`${job.ID} changed while this was being planned. Plan again.`);
  return { job, submission, plan, notices, scaled, conflict: base ? conflictOf(base, present) : '' };
}

/** The count includes those that the token may not see. @param {Plan} plan */
function evictions({ Annotations }) {
  const victims = Annotations?.PreemptedAllocs ?? [];
  const number = Math.max(victims.length, sum(Object.values(Annotations?.DesiredTGUpdates ?? {}), updates => updates.Preemptions));
  return number > 0 && [
    h('p.problem', null, h('b', null, `This would evict ${counted(number, 'allocation')} of lower priority.`),
      number > victims.length && ` This token may not see ${victims.length ? number - victims.length : 'any'} of them.`),
    victims.length > 0 && table(victims.slice(0, 100), {
      Evicted: alloc => allocLink(alloc.ID),
      'Job.name': alloc => jobLink(alloc.JobID, alloc.Namespace),
      'Node.name': alloc => nodeLink(alloc.NodeID, alloc.NodeName),
    }, { key: alloc => alloc.ID, none: '' }),
  ];
}

/** @param {Planned} planned */
export const planBody = ({ job, plan, notices }) => [
  evictions(plan),
  Object.entries(plan.FailedTGAllocs ?? {}).map(([group, { CoalescedFailures }]) =>
    h('p.notice', null, `${counted(CoalescedFailures + 1, 'allocation')} of ${group} would have to wait.`)),
  notices.map(notice => h('p.notice', null, notice)),
  plan.Warnings && h('p.notice', null, plan.Warnings),
  h('p.line.quiet', null, `In the namespace ${job.Namespace}`),
  jobDiff(plan.Diff),
];
