// All that waits: the queue with its positions and shares, and the jobs that something else holds up.
import { bodyOf, get, orNull, send, url } from '../api.js';
import { h } from '../dom.js';
import { count, counted, duration, mhz, mib } from '../format.js';
import { button, empty, jobLink, PAGE_ROWS, pager, panel, status, table, title } from '../parts.js';
import { askWhy, explanation, heldGroups } from '../why.js';

const EVERY_MS = 1000;
/** Each answer looks at every node, so only a few jobs get one unasked. */
const EXPLAINED_JOBS = 3;
const EXPLAIN_MS = 3000;
/** These waits usually end by themselves, so they come last. */
const PASSING = ['start', 'health'];

/** @type {Record<string, string>} */
const WAITS = {
  full: 'room', reserved: 'reserved room', quota: 'its quota', max_running: 'its max_running', 'no-nodes': 'nodes', never: 'never fits',
  'after-job': 'another job', 'after-group': 'an earlier step', stopping: 'its last attempt to stop',
  promotion: 'promotion', paused: 'a paused rollout', reschedule: 'a reschedule', node: 'a disconnected node',
  scheduler: 'the paused scheduler', placement: 'a place', start: 'its tasks to start', health: 'its rollout to be healthy',
};

/** @param {string} reason */
const waitsFor = reason => status({ never: 'never', 'no-nodes': 'no-nodes' }[reason] ?? (PASSING.includes(reason) ? 'starting' : 'waiting'),
  WAITS[reason] ?? reason);

/** @param {QueueRow} row */
const shapeOf = ({ GangSize, CPU, Cores, MemoryMB, Devices }) => [GangSize && `gang of ${GangSize}`, Cores ? counted(Cores, 'core')
  : mhz(CPU),
  mib(MemoryMB), ...Object.entries(Devices).map(([name, number]) => `${number} × ${name}`)].filter(Boolean).join(', ');

/** @param {Share[]} shares */
const sharePanel = shares => panel('Fair shares', h('span.quiet', null, 'Within a priority, the lowest share goes first'),
  table([...shares].sort((a, b) => a.Share - b.Share), {
    'Namespace.name': each => each.Namespace,
    'Share.number': each => each.Share.toFixed(3),
    'CPU.number': each => mhz(each.CPU),
    'Memory.number': each => mib(each.MemoryMB),
  }, { key: each => each.Namespace, none: '' }));

/** @param {import('../page.js').Page} page */
export function waitingView(page) {
  /** @type {{queue: QueueRow[], next: string|null, held: JobStub[], survey: JobSurvey, shares: Share[]}|undefined} */
  let seen;
  /** @type {{ID: string, Namespace: string}[]} */
  let asked = [];
  /** @type {{ID: string, Namespace: string, why: Why|null}[]} */
  let answers = [];
  /** @param {{ID: string, Namespace: string}} job */
  const keyOf = ({ ID, Namespace }) => `${Namespace}/${ID}`;

  /** Those that the user asked for, or else the first of both lists. */
  function toExplain() {
    const queued = seen?.queue.map(row => ({ ID: row.JobID, Namespace: row.Namespace })) ?? [];
    const listed = new Map([...seen?.held.slice(0, 1) ?? [], ...queued, ...seen?.held ?? []].map(job => [keyOf(job), job]));
    const chosen = asked.filter(job => listed.has(keyOf(job)));
    return (chosen.length ? chosen : [...listed.values()]).slice(0, EXPLAINED_JOBS);
  }

  const explain = page.poll(async signal => {
    const found = [];
    for (const job of toExplain()) found.push({ ...job, why: await askWhy(job.ID, job.Namespace, signal) });
    answers = found;
  }, EXPLAIN_MS);

  page.poll(async signal => {
    /** @type {[Response, JobSurvey, Share[]|null]} */
    const [list, survey, shares] = await Promise.all([
      send(url`/v1/queue?namespace=*&per_page=${PAGE_ROWS}&next_token=${Number(page.choice('from')) || 0}`, { signal }),
      get('/v1/jobs/survey?namespace=*&held=true', signal), get('/v1/shares', signal).catch(orNull)]);
    /** @type {QueueRow[]} */
    const queue = await bodyOf(list);
    const held = survey.Jobs.filter(job => job.WaitsFor && (job.WaitsFor !== 'placement'
      || !queue.some(row => row.JobID === job.ID && row.Namespace === job.Namespace)));
    held.sort((a, b) => Number(PASSING.includes(a.WaitsFor)) - Number(PASSING.includes(b.WaitsFor)));
    const first = !toExplain().length;
    seen = { queue, next: list.headers.get('X-Nomad-NextToken'), held, survey, shares: shares ?? [] };
    if (first) explain();
  }, EVERY_MS);

  /** @param {string} ID @param {string} Namespace */
  const whyButton = (ID, Namespace) => button('Why', () => {
    asked = [{ ID, Namespace }];
    explain();
    document.getElementById('why')?.scrollIntoView({ block: 'center' });
  }, 'small');

  page.show('Waiting', () => {
    if (!seen) return null;
    const { queue, next, held, survey, shares } = seen, shareOf = new Map(shares.map(each => [each.Namespace, each.Share.toFixed(3)]));
    const { QueuedAllocations = 0, QueuedJobs = 0 } = survey, wanted = toExplain().map(keyOf);
    return [
      title('Waiting', QueuedJobs > 0 && h('span.quiet', null,
        `${counted(QueuedAllocations, 'allocation')} of ${counted(QueuedJobs, 'job')} to place`)),
      !queue.length && !held.length && !page.choice('from') && h('section.panel', null, empty(QueuedJobs
        ? 'The scheduler is about to place this work.' : 'Nothing waits.')),
      held.length > 0 && panel('Held up', null, table(held, {
        'Job.name': job => jobLink(job.ID, job.Namespace),
        'Namespace.wide': job => job.Namespace,
        'Waits for': job => waitsFor(job.WaitsFor),
        '.number': job => whyButton(job.ID, job.Namespace),
      }, { key: keyOf, none: '' }),
        survey.NextToken && h('footer.quiet', null, `The first ${count(held.length)} of ${count(survey.Counts.all)}`)),
      (queue.length > 0 || page.choice('from')) && panel('The queue', h('span.quiet.wide', null, 'In the order in which room is offered'),
        table(queue, {
        '#.number': row => (row.Position ? count(row.Position) : '–'),
        'Job.name': row => jobLink(row.JobID, row.Namespace),
        'Group.wide.name': row => row.TaskGroup,
        'Namespace.wide': row => row.Namespace,
        ...shares.length > 0 && { 'Share.number.wide': (/** @type {QueueRow} */ row) => shareOf.get(row.Namespace) },
        'Priority.number.wide': row => row.Priority,
        'Asks for.wide.wraps': row => `${count(row.Allocations)} × ${shapeOf(row)}`,
        'Waited.number.wide': row => duration(Math.max(0, Math.floor((Date.now() - row.WaitingSince / 1e6) / 1000))),
        'Waits for': row => waitsFor(row.Reason),
        '.number': row => whyButton(row.JobID, row.Namespace),
      }, { key: row => `${row.Namespace}/${row.JobID}/${row.TaskGroup}`, none: 'The queue is now shorter than that.' }),
      pager(page, `${count(queue.length)} shown`, next)),
      h('div.panels', { id: 'why' }, answers.filter(job => wanted.includes(keyOf(job))).map(({ ID, Namespace, why }) =>
        h('section.panel', { key: keyOf({ ID, Namespace }) }, h('header', null, h('h2', null, 'Why ', jobLink(ID, Namespace), ' waits')),
          heldGroups(why).length ? heldGroups(why).map(explanation)
            : empty(why?.Summary ?? 'The reason cannot be read with this token.')))),
      shares.length > 0 && sharePanel(shares),
    ];
  });
}
