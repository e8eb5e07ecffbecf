// A job's versions, what each changed, and going back to one.
import { get, put, url } from '../api.js';
import { ask } from '../dialog.js';
import { jobDiff } from '../diff.js';
import { h } from '../dom.js';
import { button, empty, moment, status, title } from '../parts.js';
import { pathOf, unchanged } from './job-actions.js';
import { jobTabs } from './job.js';
import { jobStatus } from './jobs.js';

/** @param {Job} present @param {Job} older */
const revert = (present, older) => ask({
  title: `Revert ${present.ID} to version ${older.Version}?`, verb: 'Revert', done: `${present.ID} is reverted.`, check: unchanged(present),
  text: `A copy of it becomes version ${present.Version + 1}, counts included. ${older.Stop ? 'That version is stopped, so the job stops.'
    : present.Stop ? 'The job starts again.' : 'It is rolled out like any other.'}`,
  act: () => put(pathOf(present, '/revert'), { JobVersion: older.Version, EnforcePriorVersion: present.Version }),
});

/** @param {import('../page.js').Page} page @param {string} id */
export function versionsView(page, id, namespace = 'default') {
  /** @type {{Versions: Job[], Diffs: Diff[]|null, deployments: Deployment[]}|undefined} */
  let seen;
  page.watch(() => url`/v1/job/${id}/versions?namespace=${namespace}&diffs=true`,
    async (/** @type {{Versions: Job[], Diffs: Diff[]|null}} */ answer, signal) => {
      seen = { ...answer, deployments: await get(pathOf(answer.Versions[0], '/deployments'), signal) };
    });

  page.show(`Versions of ${id}`, () => {
    if (!seen) return null;
    const { Versions, Diffs, deployments } = seen, [present] = Versions;
    return [
      title(id, jobStatus(present)),
      jobTabs(present, 'Versions'),
      Versions.map((job, at) => {
        const rollout = deployments.find(each => each.JobModifyIndex === job.JobModifyIndex);
        return h('section.panel', { key: job.Version },
          h('header', null, h('h2', null, `Version ${job.Version}`), !at && status('deploying', 'current'), job.Stable && status('stable'),
            job.Stop && status('stopped'), rollout?.Status === 'failed' && status('failed', 'rollout failed'),
            job.VersionTag?.Name && h('span.status.idle', { title: job.VersionTag.Description }, job.VersionTag.Name),
            h('span.quiet', null, moment(job.SubmitTime)),
            h('div.actions', null, at > 0 && button('Revert', () => revert(present, job), 'small'))),
          Diffs?.[at] ? jobDiff(Diffs[at]) : empty(job.Version ? 'No earlier version is kept to compare it with.' : 'The first version.'));
      }),
    ];
  });
}
