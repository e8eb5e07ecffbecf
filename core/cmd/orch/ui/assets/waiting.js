// Work that waits, with the answer of `job why`.
import { get, orNull, url } from './api.js';
import { h } from './dom.js';
import { count, counted, sum } from './format.js';
import { jobTable } from './jobs.js';
import { empty, firstRows, jobLink, panel, status, title, when } from './parts.js';

/** Each answer looks at every node, so only the first jobs get one here. */
const EXPLAINED_JOBS = 10;

/** @param {WhyGroup} group */
export const isHeldUp = group => group.Waiting > 0 || group.Verdict === 'delayed';

/** @param {WhyGroup} group */
export const explanation = group => h('div.why', { key: group.Name },
  h('p', null, status(group.Verdict),
    h('b', null, group.Name, group.Waiting > 0 && `, ${count(group.Waiting)} waiting`), ' ', group.Summary),
  h('dl', null,
    group.Reasons?.map(({ Nodes, Text }) => [h('dt', null, Nodes ? counted(Nodes, 'node') : 'Reason'), h('dd', null, Text)]),
    group.Nearest && [h('dt', null, 'Nearest'), h('dd', null, group.Nearest)],
    group.Advice?.map((text, at) => [h('dt', null, at ? 'or' : 'To start it'), h('dd', null, text)])));

/** @param {JobStub} job */
const queued = job => (job.Periodic || job.ParameterizedJob ? 0 : sum(Object.values(job.JobSummary.Summary), group => group.Queued));

/** @param {import('./page.js').Page} page */
export function waitingView(page) {
  /** @type {{jobs: JobStub[], answers: (Why|null)[]}|undefined} */
  let seen;
  page.watch(() => url`/v1/jobs?namespace=*&filter=${'Status != dead'}`, async (/** @type {JobStub[]} */ all, signal) => {
    const jobs = all.filter(queued).sort((a, b) => b.Priority - a.Priority || a.SubmitTime - b.SubmitTime);
    const answers = [];
    for (const job of jobs.slice(0, EXPLAINED_JOBS)) {
      answers.push(await get(url`/v1/job/${job.ID}/why?namespace=${job.Namespace}`, signal).catch(orNull));
    }
    seen = { jobs, answers };
  }, '10s');

  page.show('Waiting', () => {
    if (!seen) return null;
    const { jobs, answers } = seen;
    return [
      title('Waiting', h('span.quiet', null, `${counted(sum(jobs, queued), 'allocation')} of ${counted(jobs.length, 'job')}`)),
      !jobs.length && h('section.panel', null, empty('Nothing waits. All work has a place.')),
      answers.map((why, at) => {
        const { ID, Namespace, Priority, SubmitTime } = jobs[at], held = why?.Groups?.filter(isHeldUp) ?? [];
        return h('section.panel', { key: `${Namespace}/${ID}` },
          h('header', null, h('h2', null, jobLink(ID, Namespace)),
            h('span.quiet', null, `${Namespace} · priority ${Priority} · `, when(SubmitTime))),
          held.length ? held.map(explanation) : empty(why?.Summary ?? 'The reason cannot be read with this token.'));
      }),
      jobs.length > answers.length
        && panel('Behind those', null, firstRows(page, jobs.slice(answers.length), first => jobTable(first, ''))),
    ];
  });
}
