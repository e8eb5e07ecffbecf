// One job: its groups, why any waits, its deployments, and its allocations or launches.
import { allocTable } from './alloc.js';
import { bodyOf, get, put, send, url } from './api.js';
import { deploymentHistory, latestDeployment } from './deployment.js';
import { ask, field } from './dialog.js';
import { h } from './dom.js';
import { count, mhz, mib, sum } from './format.js';
import { allocCounts, jobStatus, jobTable, launchCounts } from './jobs.js';
import { go } from './page.js';
import { breakdown, button, choices, chosen, facts, jobLink, panel, rowsWanted, showMore, table, title, when } from './parts.js';
import { sourceOf } from './run.js';
import { explanation, isHeldUp } from './waiting.js';

const ALLOC_STATES = ['all', 'running', 'pending', 'failed', 'complete'];
const LAUNCH_STATES = ['all', 'running', 'pending', 'dead'];

/** @param {JobBasics} job @param {string} [part] */
const pathOf = (job, part = '') => url`/v1/job/${job.ID}` + part + url`?namespace=${job.Namespace}`;

/** @param {Job} job */
const launches = job => Boolean(job.Periodic || (job.ParameterizedJob && !job.Dispatched));

/** @param {Job} job */
const actions = job => [
  !job.ParentID && h('a.button', { href: url`/ui/run?job=${job.ID}&namespace=${job.Namespace}` }, 'Edit'),
  job.Stop && button('Start', () => ask({
    title: `Start ${job.ID}?`, text: 'It runs again as it was.', verb: 'Start', done: `${job.ID} is started.`,
    act: async () => put(url`/v1/jobs?namespace=${job.Namespace}`, {
      Job: { ...job, Stop: false }, EnforceIndex: true, JobModifyIndex: job.JobModifyIndex,
      Submission: await sourceOf(job),
    }),
  }), 'primary'),
  job.Stop ? button('Purge', () => ask({
    title: `Purge ${job.ID}?`, text: 'The job and its history are removed.', verb: 'Purge', danger: true,
    done: `${job.ID} is purged.`, act: () => send(`${pathOf(job)}&purge=true`, { method: 'DELETE' }).then(() => go('/ui/jobs')),
  }), 'danger') : button('Stop', () => ask({
    title: `Stop ${job.ID}?`, text: 'All of its allocations are stopped. It can be started again.', verb: 'Stop',
    danger: true, done: `${job.ID} is stopped.`, act: () => send(pathOf(job), { method: 'DELETE' }),
  }), 'danger'),
];

/** @param {Job} job @param {Group} group */
const scale = (job, group) => ask({
  title: `Scale ${group.Name}`, text: `This group of ${job.ID} has a count of ${count(group.Count)}.`, verb: 'Scale',
  fields: field('Count', { name: 'count', type: 'number', min: 0, value: group.Count, required: true }),
  done: `${group.Name} is scaled.`,
  act: form => put(pathOf(job, '/scale'),
    { Count: Number(form.get('count')), Target: { Group: group.Name }, Message: 'from the web page' }),
});

/** @param {Job} job @param {Summary} summary */
const groups = (job, summary) => panel('Groups', null, table(job.TaskGroups, {
  Group: group => group.Name,
  'Tasks.wide.name': group => group.Tasks.map(task => `${task.Name} (${task.Driver})`).join(', '),
  'Each asks for.wide': ({ Tasks }) => {
    const cores = sum(Tasks, task => task.Resources.Cores), cpu = sum(Tasks, task => task.Resources.CPU);
    return [cores && `${cores} cores`, cpu && mhz(cpu), mib(sum(Tasks, task => task.Resources.MemoryMB))].filter(Boolean).join(', ');
  },
  'Count.number': group => count(group.Count),
  Work: group => breakdown(launches(job) ? launchCounts(summary) : allocCounts([summary.Summary[group.Name]].filter(Boolean))),
  '.number': group => !job.Stop && !job.Type.startsWith('sys') && button('Scale', () => scale(job, group), 'small'),
}, { key: group => group.Name, none: 'None.' }));

/** @param {import('./page.js').Page} page @param {string} id */
export function jobView(page, id, namespace = 'default') {
  /** @type {{job: Job, summary: Summary, deployments: Deployment[], why: Why, rows: unknown[], more: boolean}|undefined} */
  let seen;

  /** @param {Job} job */
  function rowsPath(job) {
    const state = chosen(page, 'state', launches(job) ? LAUNCH_STATES : ALLOC_STATES);
    const tests = [launches(job) && `ParentID == ${JSON.stringify(id)}`,
      state !== 'all' && `${launches(job) ? 'Status' : 'ClientStatus'} == ${state}`];
    return (launches(job) ? url`/v1/jobs?namespace=${namespace}` : `${pathOf(job, '/allocations')}&reverse=true`)
      + url`&per_page=${rowsWanted(page)}&filter=${tests.filter(Boolean).join(' and ')}`;
  }

  // A job's index covers all that belongs to it, but why it waits also turns on the nodes.
  page.watch(() => url`/v1/job/${id}?namespace=${namespace}`, async (/** @type {Job} */ job, signal) => {
    const [summary, deployments, why, list] = await Promise.all([get(pathOf(job, '/summary'), signal),
      get(pathOf(job, '/deployments'), signal), get(pathOf(job, '/why'), signal), send(rowsPath(job), { signal })]);
    seen = { job, summary, deployments, why, rows: await bodyOf(list), more: Boolean(list.headers.get('X-Nomad-NextToken')) };
    seen.deployments.sort((a, b) => b.CreateIndex - a.CreateIndex);
  }, '10s');

  page.show(id, () => {
    if (!seen) return null;
    const { job, summary, deployments, why, rows, more } = seen, held = (why.Groups ?? []).filter(isHeldUp);
    const reload = () => page.reload(), footer = more && showMore(page, `${count(rows.length)} shown`, reload);
    return [
      title(job.ID, jobStatus(job), actions(job)),
      facts({ Type: job.Type, Namespace: job.Namespace, Parent: job.ParentID && jobLink(job.ParentID, job.Namespace),
        Version: job.Version, Priority: job.Priority, Datacenters: job.Datacenters?.join(', '), Pool: job.NodePool,
        Submitted: when(job.SubmitTime) }),
      held.length > 0 && panel('Why it waits', null, held.map(explanation)),
      deployments[0] && latestDeployment(deployments[0], job),
      groups(job, summary),
      launches(job)
        ? panel('Launches', choices(page, 'state', LAUNCH_STATES, reload), jobTable(/** @type {JobStub[]} */ (rows), 'None.'), footer)
        : panel('Allocations', choices(page, 'state', ALLOC_STATES, reload), allocTable(/** @type {AllocStub[]} */ (rows), 'node'), footer),
      deployments.length > 1 && deploymentHistory(deployments.slice(1)),
    ];
  });
}
