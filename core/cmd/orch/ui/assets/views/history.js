// The allocations that have ended, as a timeline and as a list. Failures are read apart, so that successes cannot crowd them out.
import { bodyOf, send, url } from '../api.js';
import { h } from '../dom.js';
import { clockTime, count, counted, duration, grouped, nsOf } from '../format.js';
import { allocLink, choices, chosen, firstRows, jobLink, nodeLink, panel, status, table, title } from '../parts.js';

const SPANS = ['24h', '1h', '7d', '30d'];
const OUTCOMES = ['all', 'failed'];
const MOST_ROWS = 500;
const MOST_LANES = 20;
const EVERY_MS = 3000;

/** @param {HistoryRow} row */
const hasFailed = row => ['failed', 'lost'].includes(row.Outcome);
/** @param {HistoryRow} row */
const outcomeOf = row => (row.TimedOut ? 'timed out' : row.OOMKilled ? 'out of memory' : row.Outcome);
/** @param {HistoryRow} row */
const startOf = row => nsOf(row.StartedAt) || nsOf(row.EndedAt);

/** A lane for each job with its launches. Those with the most failures come first. @param {HistoryRow[]} rows */
function timeline(rows) {
  const start = Math.min(...rows.map(startOf)), span = Math.max(Date.now() * 1e6 - start, 1e9);
  const lanes = grouped(rows, row => `${row.Namespace}/${row.ParentID || row.JobID}`)
    .map(([key, runs]) => ({ key, runs, failures: runs.filter(hasFailed) })).sort((a, b) => b.failures.length - a.failures.length);
  /** @param {HistoryRow} row */
  const mark = row => h(hasFailed(row) ? 'a.run.bad' : row.Outcome === 'complete' ? 'a.run.good' : 'a.run.idle', {
    key: row.ID, href: url`/ui/allocations/${row.ID}`, tabindex: -1,
    '--from': ((startOf(row) - start) / span).toFixed(4), '--part': ((nsOf(row.EndedAt) - startOf(row)) / span).toFixed(4),
    title: `${row.JobID}: ${outcomeOf(row)} after ${duration(row.RunSeconds)}${row.Reason ? `. ${row.Reason}` : ''}`,
  });
  return [
    h('div.timeline', null, lanes.slice(0, MOST_LANES).map(({ key, runs, failures }) => h('div', { key },
      h('span.label', null, jobLink(runs[0].ParentID || runs[0].JobID, runs[0].Namespace),
        failures.length > 0 && status('failed', `${count(failures.length)} failed`)),
      h('span.track', null, runs.map(mark)))),
    h('div', { key: 'axis' }, h('span'), h('span.axis.quiet', null, h('span', null, clockTime(start)),
      h('span.wide', null, clockTime(start + span / 2)), h('span', null, 'now')))),
    lanes.length > MOST_LANES && h('footer.quiet', null, `${counted(lanes.length - MOST_LANES, 'more job')} in the list below`),
  ];
}

/** @param {import('../page.js').Page} page */
export function historyView(page) {
  /** @type {{rows: HistoryRow[], cut: boolean}|undefined} */
  let seen;
  const job = page.choice('job');
  const reload = page.poll(async signal => {
    const path = url`/v1/history?namespace=${page.choice('namespace', '*')}&job=${job}`
      + url`&since=${chosen(page, 'since', SPANS)}&per_page=${MOST_ROWS}`;
    const paths = [`${path}&failed=true`, ...chosen(page, 'outcome', OUTCOMES) === 'all' ? [path] : []];
    const responses = await Promise.all(paths.map(each => send(each, { signal })));
    /** @type {HistoryRow[][]} */
    const lists = await Promise.all(responses.map(response => bodyOf(response)));
    const rows = [...new Map(lists.flat().map(row => [row.ID, row])).values()].sort((a, b) => nsOf(b.EndedAt) - nsOf(a.EndedAt));
    seen = { rows, cut: responses.some(response => response.headers.get('X-Nomad-NextToken')) };
  }, EVERY_MS);

  page.show('History', () => seen && [
    title(job ? ['History of ', jobLink(job, page.choice('namespace', 'default'))] : 'History', null,
      [choices(page, 'outcome', OUTCOMES, reload), choices(page, 'since', SPANS, reload)]),
    seen.rows.length > 0 && panel('Timeline', seen.cut
      && h('span.quiet', null, `Only the newest ${MOST_ROWS} failures, and the newest ${MOST_ROWS} of all. "orch history" has the rest.`),
    timeline(seen.rows)),
    h('section.panel', null, firstRows(page, seen.rows, first => table(first, {
      'ID.wide': row => allocLink(row.ID),
      'Job.name': row => jobLink(row.JobID, row.Namespace),
      'Node.wide.name': row => nodeLink(row.NodeID, row.NodeName),
      'Ended.wraps': row => clockTime(nsOf(row.EndedAt)),
      'Ran.number.wide': row => duration(row.RunSeconds),
      'Outcome.badges': row => [status(row.Outcome, outcomeOf(row)),
        row.Outcome !== 'complete' && row.Reason && h('small.quiet.clipped', { title: row.Reason }, row.Reason)],
    }, { key: row => row.ID, none: chosen(page, 'outcome', OUTCOMES) === 'all' ? 'Nothing ended in that time.'
      : 'Nothing failed in that time.' }))),
  ]);
}
