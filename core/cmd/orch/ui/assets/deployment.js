// A job's deployments, and steering the latest.
import { put, url } from './api.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { count } from './format.js';
import { breakdown, button, panel, status, table, when } from './parts.js';

/** @param {DeploymentGroup} group */
const awaitsPromotion = group => group.DesiredCanaries > 0 && !group.Promoted;

/** @param {Deployment} deployment */
const deploymentStatus = ({ Status }) => status(Status === 'running' ? 'deploying' : Status);

/** @param {Deployment} deployment @param {Job} job */
function actions({ ID, Status, TaskGroups, JobVersion }, job) {
  /** @param {string} verb @param {string} route @param {object} body @param {string} text @param {string} done @param {string} [look] */
  const steer = (verb, route, body, text, done, look) => button(verb, () => ask({
    title: `${verb} version ${JobVersion} of ${job.ID}?`, text, verb, danger: look === 'danger', done: `The deployment is ${done}.`,
    act: () => put(url`/v1/deployment/${route}/${ID}?namespace=${job.Namespace}`, body),
  }), look);
  return ['running', 'paused'].includes(Status) && [
    Object.values(TaskGroups ?? {}).some(awaitsPromotion)
      && steer('Promote', 'promote', { All: true }, 'The canaries are accepted, and the rest is replaced.', 'promoted', 'primary'),
    Status === 'paused' ? steer('Resume', 'pause', { Pause: false }, 'The update goes on.', 'resumed')
      : steer('Pause', 'pause', { Pause: true }, 'Nothing more is replaced until it is resumed.', 'paused'),
    steer('Fail', 'fail', {}, 'The update ends here. With auto_revert, the last stable version returns.', 'failed', 'danger'),
  ];
}

/** @param {Deployment} deployment @param {Job} job */
export const latestDeployment = (deployment, job) => panel('Deployment', actions(deployment, job),
  h('p.line', null, deploymentStatus(deployment), h('span', null, `Version ${deployment.JobVersion}`),
    h('span.quiet', null, deployment.StatusDescription)),
  deployment.Status !== 'successful' && table(Object.entries(deployment.TaskGroups ?? {}), {
    Group: ([name]) => name,
    'Wanted.number': ([, group]) => count(group.DesiredTotal),
    Canaries: ([, group]) => (group.DesiredCanaries ? `${group.DesiredCanaries}${group.Promoted ? ', promoted' : ''}` : 'none'),
    Progress: ([, { DesiredTotal, PlacedAllocs, HealthyAllocs, UnhealthyAllocs }]) => breakdown({
      healthy: HealthyAllocs, starting: PlacedAllocs - HealthyAllocs - UnhealthyAllocs, unhealthy: UnhealthyAllocs,
      'to go': DesiredTotal - PlacedAllocs,
    }),
  }, { none: 'It has no groups.' }));

/** @param {Deployment[]} deployments */
export const deploymentHistory = deployments => panel('Earlier deployments', null, table(deployments, {
  Version: each => each.JobVersion,
  Status: deploymentStatus,
  'Description.prose': each => each.StatusDescription,
  'Ended.wide': each => when(each.ModifyTime),
}, { key: each => each.ID, none: 'None.' }));
