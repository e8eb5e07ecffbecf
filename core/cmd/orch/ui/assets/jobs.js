// The list of jobs.
import { url } from './api.js';
import { h } from './dom.js';
import { count, sum } from './format.js';
import { breakdown, choices, chosen, firstRows, jobLink, search, searcher, status, table, title, when } from './parts.js';

const STATES = ['all', 'running', 'pending', 'dead'];

/** @param {Counts[]} groups */
export const allocCounts = groups => Object.fromEntries(
  /** @type {const} */ (['Running', 'Starting', 'Queued', 'Unknown', 'Failed', 'Lost', 'Complete'])
    .map(key => [key.toLowerCase(), sum(groups, counts => counts[key])]));

/** @param {Summary} summary */
export const launchCounts = ({ Children, FailedChildren }) => ({
  running: Children.Running, pending: Children.Pending, failed: FailedChildren, ended: Children.Dead - FailedChildren,
});

/** @param {JobBasics} job */
export const jobStatus = job => status(job.Stop ? 'stopped' : job.Outcome ?? job.Status);

/** @param {JobStub[]} jobs @param {Child} none */
export const jobTable = (jobs, none) => table(jobs, {
  'Job.name': job => jobLink(job.ID, job.Namespace),
  Status: jobStatus,
  'Namespace.wide': job => job.Namespace,
  'Type.wide': job => (job.Periodic ? 'periodic' : job.ParameterizedJob ? 'parameterized' : job.Type),
  'Priority.number.wide': job => job.Priority,
  Work: job => breakdown(job.Periodic || job.ParameterizedJob ? launchCounts(job.JobSummary)
    : allocCounts(Object.values(job.JobSummary.Summary))),
  'Submitted.wide': job => when(job.SubmitTime),
}, { key: job => `${job.Namespace}/${job.ID}`, none });

/** @param {import('./page.js').Page} page */
export function jobsView(page) {
  /** @type {JobStub[]|undefined} */
  let jobs;
  // Launches, of which there may be very many, are on the page of their parent.
  page.watch(() => url`/v1/jobs?namespace=*&filter=${'ParentID == ""'}`, (/** @type {JobStub[]} */ answer) => (jobs = answer));

  page.show('Jobs', () => {
    if (!jobs) return null;
    const state = chosen(page, 'state', STATES), matches = searcher(page);
    const found = jobs.filter(job => ['all', job.Status].includes(state) && matches(job.ID, job.Namespace, job.Type));
    const none = jobs.length ? 'No job matches.' : 'There are no jobs yet.';
    return [
      title('Jobs', h('span.quiet', null, count(found.length)),
        [search(page, 'Search jobs'), choices(page, 'state', STATES), h('a.button.primary', { href: '/ui/run' }, 'Run a job')]),
      h('section.panel', null, firstRows(page, found, first => jobTable(first, none))),
    ];
  });
}
