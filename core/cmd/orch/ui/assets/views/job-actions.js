// What can be done to a job. Each change is for the version that the user saw, and is refused for any other.
import { get, orNull, put, remove, url } from '../api.js';
import { ask, changed, field } from '../dialog.js';
import { h } from '../dom.js';
import { count, counted } from '../format.js';
import { go } from '../page.js';
import { button } from '../parts.js';

/** @param {{ID: string, Namespace: string}} job @param {string} [part] */
export const pathOf = (job, part = '') => url`/v1/job/${job.ID}` + part + url`?namespace=${job.Namespace}`;

/** @param {Job} job */
export const launches = job => Boolean(job.Periodic || (job.ParameterizedJob && !job.Dispatched));

/** The file that a job came from, if it is known. @param {Job} job @returns {Promise<Submission|null>} */
export async function sourceOf(job) {
  /** @type {Submission|null} */
  const found = await get(`${pathOf(job, '/submission')}&version=${job.Version}`).catch(orNull);
  return found && { Source: found.Source, Format: found.Format, Variables: found.Variables, VariableFlags: found.VariableFlags };
}

/** A dialog's check. @param {Job} job */
export const unchanged = job => async (/** @type {AbortSignal} */ signal) => {
  /** @type {Job} */
  const now = await get(pathOf(job), signal);
  if (now.JobModifyIndex === job.JobModifyIndex) return;
  const how = now.Stop === job.Stop ? 'changed' : now.Stop ? 'stopped' : 'started again';
  throw changed(`${job.ID} has been ${how} since you opened this, and is now at version ${now.Version}.`);
};

/** @param {Job} job @param {string} [more] */
const deregister = (job, more = '') => remove(`${pathOf(job)}&check_index=${job.JobModifyIndex}${more}`);

/** @param {number} number */
const busyLaunches = number => `${count(number)} ${number === 1 ? 'launch that runs or waits' : 'launches that run or wait'}`;

/** @param {Job} job @param {number} busy */
const stop = (job, busy) => ask({
  title: `Stop ${job.ID}?`, verb: 'Stop', danger: true, done: `${job.ID} is stopped.`, check: unchanged(job),
  text: launches(job) ? 'It makes no more launches. Those that it has made go on, unless you stop them too. It can be started again.'
    : 'All of its allocations are stopped. It can be started again.',
  fields: launches(job) && field(busy ? `Also stop its ${busyLaunches(busy)}` : 'Also stop its launches',
    { name: 'all', type: 'checkbox' }),
  act: async form => {
    await deregister(job);
    if (form.has('all')) await put(pathOf(job, '/children/stop'));
  },
});

/** @param {Job} job @param {number} busy */
const purge = (job, busy) => ask({
  title: `Purge ${job.ID}?`, verb: 'Purge', danger: true, done: `${job.ID} is purged.`, check: unchanged(job),
  text: ['The job and its versions are removed.', launches(job) && ' Its launches are not, and stay listed under its name.',
    busy > 0 && ` That includes ${busyLaunches(busy)}.`],
  act: async () => {
    await deregister(job, '&purge=true');
    go('/ui/jobs');
  },
});

/** @param {Job} job */
const start = job => ask({
  title: `Start ${job.ID}?`, text: 'It runs again as it was.', verb: 'Start', done: `${job.ID} is started.`,
  check: signal => unchanged(job)(signal).then(() => sourceOf(job)),
  act: (_, Submission) => put(url`/v1/jobs?namespace=${job.Namespace}`,
    { Job: { ...job, Stop: false }, EnforceIndex: true, JobModifyIndex: job.JobModifyIndex, Submission }),
});

/** @param {Job} job */
const retry = job => ask({
  title: `Retry ${job.ID}?`, text: 'Its failed allocations are replaced now, whatever its reschedule policy says.', verb: 'Retry',
  done: `${job.ID} is retried.`, check: unchanged(job),
  act: () => put(pathOf(job, '/evaluate'), { EvalOptions: { ForceReschedule: true } }),
});

/** @param {Job} job @param {Summary} summary @param {Why|null} why */
export function jobActions(job, summary, why) {
  const busy = summary.Children.Running + summary.Children.Pending, check = unchanged(job);
  return [
    !job.Stop && why?.Groups?.some(group => ['failed', 'delayed'].includes(group.Verdict)) && button('Retry', () => retry(job)),
    !job.ParentID && h('a.button', { href: url`/ui/run?job=${job.ID}&namespace=${job.Namespace}` }, 'Edit'),
    job.Periodic && !job.Stop && (job.Dispatched || !job.ParameterizedJob) && button('Launch now', () => ask({
      title: `Launch ${job.ID} now?`, text: 'Its schedule stays as it is.', verb: 'Launch now', done: `${job.ID} is launched.`,
      check, act: () => put(pathOf(job, '/periodic/force')),
    })),
    busy > 0 && button('Stop launches', () => ask({
      title: `Stop the launches of ${job.ID}?`, text: `It has ${busyLaunches(busy)}. The job itself stays as it is.`,
      verb: 'Stop launches', danger: true, done: 'They are stopping.', check, act: () => put(pathOf(job, '/children/stop')),
    }), 'danger'),
    job.Stop && button('Start', () => start(job), 'primary'),
    job.Stop ? button('Purge', () => purge(job, busy), 'danger') : button('Stop', () => stop(job, busy), 'danger'),
  ];
}

/** @param {Job} job @param {Group} group */
export const scale = (job, group) => ask({
  title: `Scale ${group.Name}`, text: `This group of ${job.ID} asks for ${counted(group.Count, 'allocation')}.`, verb: 'Scale',
  fields: field('Count', { name: 'count', type: 'number', min: 0, value: group.Count, required: true }),
  done: `${group.Name} is scaled.`, check: unchanged(job),
  act: form => put(pathOf(job, '/scale'), {
    Count: Number(form.get('count')), Target: { Group: group.Name }, Message: 'from the web page', JobModifyIndex: job.JobModifyIndex,
  }),
});
