// A job's deployments, and steering the latest.
import { get, put, url } from '../api.js';
import { ask, changed } from '../dialog.js';
import { h } from '../dom.js';
import { count, nsOf } from '../format.js';
import { allocLink, breakdown, button, jobPath, moment, nodeLink, panel, status, table, when } from '../parts.js';
import { allocStatus, lastTrouble } from './alloc.js';
import { pathOf } from './job-actions.js';

const SUSPECTS = 5;

/** @param {DeploymentGroup} group */
const awaitsPromotion = group => group.DesiredCanaries > 0 && !group.Promoted;

/** @param {{Status: string}} deployment */
export const isActive = ({ Status }) => ['running', 'paused'].includes(Status);

/** @param {Deployment} deployment */
const deploymentStatus = ({ Status }) => status(Status === 'running' ? 'deploying' : Status);

/** That of the present version if it failed, or that of the one before if it was reverted. @param {Job} job @param {Deployment[]} all */
export const failedRollout = (job, all) => all.find(each => !job.Stop && each.Status === 'failed' && each.JobCreateIndex === job.CreateIndex
  && (each.JobVersion === job.Version || (each.JobVersion === job.Version - 1 && each.StatusDescription.includes('rolling back'))));

/** The newest of a deployment's allocations that are not known to be healthy. @param {Job} job @param {Deployment} deployment */
export const suspectsPath = (job, { ID }) => pathOf(job, '/allocations') + url`&reverse=true&per_page=${SUSPECTS}&filter=${
  `DeploymentID == "${ID}" and DeploymentStatus.Healthy != true`}`;

/** @param {Deployment} deployment @param {Job} job */
function actions({ ID, Status, TaskGroups, JobVersion }, job) {
  /** @param {Deployment['TaskGroups']} groups */
  const promotes = groups => Object.values(groups ?? {}).some(awaitsPromotion);
  /** @param {AbortSignal} signal */
  async function check(signal) {
    /** @type {Deployment} */
    const now = await get(url`/v1/deployment/${ID}?namespace=${job.Namespace}`, signal);
    if (now.Status !== Status) throw changed(`Since you opened this, the deployment has become ${now.Status}.`);
    if (promotes(now.TaskGroups) !== promotes(TaskGroups)) throw changed('The deployment has been promoted since you opened this.');
  }
  /** @param {string} verb @param {string} route @param {object} body @param {string} text @param {string} done @param {string} [look] */
  const steer = (verb, route, body, text, done, look) => button(verb, () => ask({
    title: `${verb} version ${JobVersion} of ${job.ID}?`, text, verb, danger: look === 'danger', done: `The deployment is ${done}.`,
    check, act: () => put(url`/v1/deployment/${route}/${ID}?namespace=${job.Namespace}`, body),
  }), look);
  return isActive({ Status }) && [
    promotes(TaskGroups)
      && steer('Promote', 'promote', { All: true }, 'The canaries are accepted, and the rest is replaced.', 'promoted', 'primary'),
    Status === 'paused' ? steer('Resume', 'pause', { Pause: false }, 'The update goes on.', 'resumed')
      : steer('Pause', 'pause', { Pause: true }, 'Nothing more is replaced until it is resumed.', 'paused'),
    steer('Fail', 'fail', {}, 'The update ends here. With auto_revert, the last stable version returns.', 'failed', 'danger'),
  ];
}

/** @param {Deployment} deployment @param {Job} job @param {AllocStub[]} suspects @param {import('../checks.js').Checks} checks */
export const deploymentPanel = (deployment, job, suspects, checks) => panel(`Deployment of version ${deployment.JobVersion}`,
  deployment.Status === 'failed' ? h('a.button', { href: `${jobPath(job.ID, job.Namespace)}/versions` }, 'See versions')
    : actions(deployment, job),
  h('p.line', null, deploymentStatus(deployment), h('span.quiet', null, deployment.StatusDescription)),
  deployment.Status !== 'successful' && table(Object.entries(deployment.TaskGroups ?? {}), {
    'Group.name': ([name]) => name,
    'Wanted.number.wide': ([, group]) => count(group.DesiredTotal),
    Canaries: ([, group]) => (group.DesiredCanaries ? `${group.DesiredCanaries}${group.Promoted ? ', promoted' : ''}` : 'none'),
    Progress: ([, { DesiredTotal, PlacedAllocs, HealthyAllocs, UnhealthyAllocs }]) => breakdown({
      healthy: HealthyAllocs, unhealthy: UnhealthyAllocs,
      [isActive(deployment) ? 'starting' : 'never healthy']: PlacedAllocs - HealthyAllocs - UnhealthyAllocs,
      [isActive(deployment) ? 'to go' : 'never placed']: DesiredTotal - PlacedAllocs,
    }),
    ...deployment.Status === 'running' && { 'Fails without progress by.wide': (/** @type {[string, DeploymentGroup]} */ [, group]) =>
      group.HealthyAllocs < group.PlacedAllocs && nsOf(group.RequireProgressBy) > 0 && moment(nsOf(group.RequireProgressBy)) },
  }, { none: 'It has no groups.' }),
  suspects.map(alloc => h('div.suspect', { key: alloc.ID },
    h('p', null, allocLink(alloc.ID), h('span', null, 'on ', nodeLink(alloc.NodeID, alloc.NodeName)), allocStatus(alloc),
      lastTrouble(alloc)),
    checks.draw(alloc, check => check.Status !== 'success'))));

/** @param {Deployment[]} deployments */
export const deploymentHistory = deployments => panel('Earlier deployments', null, table(deployments, {
  Version: each => each.JobVersion,
  Status: deploymentStatus,
  'Description.prose': each => each.StatusDescription,
  'Ended.wide': each => when(each.ModifyTime),
}, { key: each => each.ID, none: 'None.' }));
