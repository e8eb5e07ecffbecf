// The list of jobs, and the table that other views show of some.
import { url } from '../api.js';
import { h } from '../dom.js';
import { count, sum } from '../format.js';
import { breakdown, choices, chosen, jobLink, pager, search, status, table, title, when } from '../parts.js';

/** @typedef {import('../page.js').Page} Page */

export const JOB_STATES = ['all', 'running', 'pending', 'failed', 'succeeded', 'stopped'];

/** By the survey's word for a job's rollout: the tone, and what to say. @type {Record<string, [string, string]>} */
const ROLLOUTS = {
  failed: ['failed', 'rollout failed'], reverted: ['failed', 'rollout reverted'], paused: ['paused', 'rollout paused'],
  promotion: ['waiting', 'awaits promotion'], running: ['deploying', 'deploying'],
};

/** The API calls an allocation complete once it has been stopped, but a service never completes. @param {string} jobType */
export const completeWord = jobType => (jobType.endsWith('batch') ? 'complete' : 'stopped');

/** @param {Counts[]} groups @param {JobBasics} job */
export function allocCounts(groups, job) {
  /** @type {Record<string, string>} */
  const words = { Complete: completeWord(job.Type), Queued: job.Status === 'dead' ? 'not run' : 'queued' };
  return Object.fromEntries(/** @type {const} */ (['Running', 'Starting', 'Queued', 'Unknown', 'Failed', 'Lost', 'Complete'])
    .map(key => [words[key] ?? key.toLowerCase(), sum(groups, counts => counts[key])]));
}

/** @param {Summary} summary */
export const launchCounts = ({ Children, FailedChildren }) => ({
  running: Children.Running, pending: Children.Pending, failed: FailedChildren, ended: Children.Dead - FailedChildren,
});

/** @param {JobBasics} job */
export const jobStatus = job => status(job.Stop ? 'stopped' : job.Outcome ?? job.Status);

/** @param {JobStub} job */
const stubStatus = job => [jobStatus(job), job.Rollout && status(...ROLLOUTS[job.Rollout]),
  job.WaitsFor === 'reschedule' && status('delayed', 'awaits reschedule')];

/** @param {JobStub} job */
const work = job => breakdown(job.Periodic || job.ParameterizedJob || job.Status === 'purged' ? launchCounts(job.JobSummary)
  : allocCounts(Object.values(job.JobSummary.Summary), job));

/** @param {JobStub[]} launches @param {Record<string, string>|null} inherited the parent's meta @param {Child} none */
export const launchTable = (launches, inherited, none) => table(launches, {
  'Launch.name.tail': job => jobLink(job.ID, job.Namespace, job.ID.slice(job.ParentID.length + 1)),
  'Status.badges': stubStatus,
  ...launches.some(job => job.Meta) && {
    'Meta.wide.name': (/** @type {JobStub} */ job) => Object.entries(job.Meta ?? {}).filter(([key, value]) => inherited?.[key] !== value)
      .map(([key, value]) => `${key}=${value}`).join(' '),
  },
  'Work.wide': work,
  Launched: job => when(job.SubmitTime),
}, { key: job => job.ID, none });

/** The part of a survey's address that the user's choices make. @param {Page} page */
export const surveyQuery = page =>
  url`&state=${chosen(page, 'state', JOB_STATES)}&search=${page.choice('q')}&next_token=${Number(page.choice('from')) || 0}`;

/** @param {Page} page @param {JobSurvey} survey */
export const surveyPager = (page, survey) =>
  pager(page, `${count(survey.Jobs.length)} of ${count(survey.Counts[chosen(page, 'state', JOB_STATES)])}`, survey.NextToken);

/** @param {Page} page */
export function jobsView(page) {
  /** @type {JobSurvey|undefined} */
  let survey;
  const reload = page.watch(() => `/v1/jobs/survey?namespace=*${surveyQuery(page)}`, (/** @type {JobSurvey} */ answer) =>
    (survey = answer));

  page.show('Jobs', () => survey && [
    title('Jobs', null, [search(page, 'Search jobs', reload), choices(page, 'state', JOB_STATES, reload, survey.Counts),
      h('a.button.primary', { href: '/ui/run' }, 'Run a job')]),
    h('section.panel', null, table(survey.Jobs, {
      'Job.name': job => jobLink(job.ID, job.Namespace),
      'Status.badges': stubStatus,
      'Namespace.wide': job => job.Namespace,
      'Type.wide': job => (job.Periodic ? 'periodic' : job.ParameterizedJob ? 'parameterized' : job.Type),
      'Priority.number.wide': job => job.Priority,
      Work: work,
      'Submitted.wide': job => Boolean(job.SubmitTime) && when(job.SubmitTime),
    }, {
      key: job => `${job.Namespace}/${job.ID}`,
      none: survey.Counts.all || page.choice('q') ? 'No job matches.' : 'There are no jobs yet.',
    }), surveyPager(page, survey)),
  ]);
}
