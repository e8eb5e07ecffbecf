// One job: its groups, why any waits, its deployments, what it uses, and its allocations or launches.
import { ApiError, bodyOf, get, orNull, send, url } from '../api.js';
import { Checks } from '../checks.js';
import { h } from '../dom.js';
import { count, mhz, mib, sum } from '../format.js';
import {
  breakdown, button, choices, chosen, facts, jobLink, jobPath, moment, pager, PAGE_ROWS, panel, search, status, table, tabs, title, when,
} from '../parts.js';
import { askWhy, explanation, heldGroups } from '../why.js';
import { allocTable } from './alloc.js';
import { deploymentHistory, deploymentPanel, failedRollout, isActive, suspectsPath } from './deployment.js';
import { jobActions, launches, pathOf, scale } from './job-actions.js';
import { jobUse } from './job-use.js';
import { allocCounts, JOB_STATES, jobStatus, launchCounts, launchTable, surveyPager, surveyQuery } from './jobs.js';
import { pipeline } from './pipeline.js';

/** @typedef {import('../page.js').Page} Page */
/**
 * @typedef {{job: Job, summary: Summary, deployments: Deployment[], why: Why|null, allocs: AllocStub[], next: string|null,
 *   suspects: AllocStub[]}} Details
 */

const ALLOC_FILTERS = {
  all: '', running: 'ClientStatus == running', pending: 'ClientStatus == pending',
  failed: 'ClientStatus == failed or ClientStatus == lost or DeploymentStatus.Healthy == false',
  ended: 'ClientStatus == complete or ClientStatus == failed or ClientStatus == lost',
};

/** @param {Job} job @param {string} current */
export const jobTabs = ({ ID, Namespace }, current) => tabs({
  Overview: jobPath(ID, Namespace), Versions: `${jobPath(ID, Namespace)}/versions`,
  History: url`/ui/history?job=${ID}&namespace=${Namespace}`,
}, current);

/** @param {Job} job @param {Summary} summary */
const groups = (job, summary) => panel('Groups', null, table(job.TaskGroups, {
  'Group.name': group => group.Name,
  'Tasks.wide.name': group => group.Tasks.map(task => `${task.Name} (${task.Driver})`).join(', '),
  'Each asks for.wide': ({ Tasks }) => {
    const cores = sum(Tasks, task => task.Resources.Cores), cpu = sum(Tasks, task => task.Resources.CPU);
    return [cores && `${cores} cores`, cpu && mhz(cpu), mib(sum(Tasks, task => task.Resources.MemoryMB))].filter(Boolean).join(', ');
  },
  'Count.number': group => count(group.Count),
  Work: group => breakdown(launches(job) ? launchCounts(summary) : allocCounts([summary.Summary[group.Name]].filter(Boolean), job)),
  '.number': group => !job.Stop && !job.Type.startsWith('sys') && button('Scale', () => scale(job, group), 'small'),
}, { key: group => group.Name, none: 'None.' }));

/** @param {Job} job @param {JobSurvey} survey */
function schedule({ Periodic, Stop, ParameterizedJob, Dispatched }, { NextLaunch }) {
  if (!Periodic) return {};
  const never = Stop ? 'it is stopped' : !Periodic.Enabled ? 'its schedule is disabled'
    : ParameterizedJob && !Dispatched ? 'only its dispatches launch' : 'its schedule has no more times';
  return {
    Schedule: [h('span.code', null, [Periodic.Spec, ...Periodic.Specs ?? []].filter(Boolean).join(', ')), ` in ${Periodic.TimeZone}`,
      Periodic.ProhibitOverlap && ', unless one still runs'],
    'Next launch': NextLaunch ? moment(NextLaunch) : `None: ${never}`,
  };
}

/** @param {Page} page @param {Job} job @param {AbortSignal} signal @returns {Promise<Details>} */
async function readDetails(page, job, signal) {
  const state = /** @type {keyof ALLOC_FILTERS} */ (chosen(page, 'state', Object.keys(ALLOC_FILTERS)));
  const query = url`&reverse=true&per_page=${PAGE_ROWS}&next_token=${page.choice('from')}&filter=${ALLOC_FILTERS[state]}`;
  /** @type {[Summary, Deployment[], Why|null, Response|false]} */
  const [summary, deployments, why, list] = await Promise.all([get(pathOf(job, '/summary'), signal),
    get(pathOf(job, '/deployments'), signal),
    launches(job) ? null : askWhy(job.ID, job.Namespace, signal), !launches(job) && send(pathOf(job, '/allocations') + query, { signal })]);
  deployments.sort((a, b) => b.CreateIndex - a.CreateIndex);
  const troubled = failedRollout(job, deployments) ?? deployments.find(isActive);
  return {
    job, summary, deployments, why, allocs: list ? await bodyOf(list) : [], next: list ? list.headers.get('X-Nomad-NextToken') : null,
    suspects: troubled ? await get(suspectsPath(job, troubled), signal) : [],
  };
}

/** @param {Page} page @param {string} id */
export function jobView(page, id, namespace = 'default') {
  /** A job that is purged has no details, and may still have launches. @type {{survey: JobSurvey, details: Details|null}|undefined} */
  let seen;
  const checks = new Checks(page), drawUse = jobUse(page);

  // The survey's index covers all that belongs to the job, but why it waits also turns on the nodes.
  const reload = page.watch(() => url`/v1/jobs/survey?namespace=${namespace}&parent=${id}` + (seen?.details && !launches(seen.details.job)
    ? '' : surveyQuery(page)), async (/** @type {JobSurvey} */ survey, signal) => {
    /** @type {Job|null} */
    const job = await get(pathOf({ ID: id, Namespace: namespace }), signal).catch(error => {
      if (error instanceof ApiError && error.status === 404 && (survey.Counts.all || page.choice('q'))) return orNull(error);
      throw error;
    });
    seen = { survey, details: job && await readDetails(page, job, signal) };
  }, '10s');

  /** @param {JobSurvey} survey @param {Job} [job] */
  const launchPanel = (survey, job) => panel('Launches',
    [search(page, 'Search ids and meta', reload), choices(page, 'state', JOB_STATES, reload, survey.Counts)],
    launchTable(survey.Jobs, job?.Meta ?? null, survey.Counts.all || page.choice('q') ? 'No launch matches.' : 'None.'),
    surveyPager(page, survey));

  page.show(id, () => {
    if (!seen) return null;
    const { survey, details } = seen;
    if (!details) {
      return [title(id, status('purged')), h('p.notice', null, 'This job has been purged. Its launches stay until they are collected.'),
        launchPanel(survey)];
    }
    const { job, summary, deployments, why, allocs, next, suspects } = details, held = heldGroups(why);
    const failed = failedRollout(job, deployments), shown = [...new Set([failed, deployments[0]])].filter(each => each !== undefined);
    checks.follow(suspects);
    return [
      title(job.ID, [jobStatus(job), failed && status('failed', failed === deployments[0] && failed.JobVersion === job.Version
        ? 'rollout failed' : 'rollout reverted')], jobActions(job, summary, why)),
      facts({ Type: job.Type, Namespace: job.Namespace, Parent: job.ParentID && jobLink(job.ParentID, job.Namespace),
        Version: job.Version, Priority: job.Priority, Datacenters: job.Datacenters?.join(', '), Pool: job.NodePool,
        Submitted: when(job.SubmitTime), After: job.After?.map((other, at) => [at > 0 && ', ', jobLink(other, job.Namespace)]),
        ...schedule(job, survey) }),
      jobTabs(job, 'Overview'),
      held.length > 0 && panel(held.some(group => group.Waiting) ? 'Why it waits' : 'What holds it up', null, held.map(explanation)),
      shown.map((each, at) => deploymentPanel(each, job, at ? [] : suspects, checks)),
      pipeline(job, launches(job) ? null : summary, why),
      groups(job, summary),
      drawUse(job, summary),
      launches(job) ? launchPanel(survey, job) : panel('Allocations', choices(page, 'state', Object.keys(ALLOC_FILTERS), reload),
        allocTable(allocs, 'node'), pager(page, `${count(allocs.length)} shown`, next)),
      deployments.length > shown.length && deploymentHistory(deployments.filter(each => !shown.includes(each))),
    ];
  });
}
