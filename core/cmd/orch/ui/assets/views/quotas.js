// Quotas, how much of each is used, and which limits hold work back.
import { get, orNull, url } from '../api.js';
import { h } from '../dom.js';
import { count, counted, mhz, mib, sum } from '../format.js';
import { empty, jobLink, meter, panel, status, title } from '../parts.js';
import { askWhy, explanation, heldGroups } from '../why.js';

const EVERY_MS = 2000;
const HELD_ROWS = 1000;
/** Each answer looks at every node, so only the first job of the first few quotas gets one. */
const EXPLAINED_QUOTAS = 5;

/** @param {QuotaAmounts|null|undefined} amounts @returns {Map<string, [number, (value: number) => string]>} */
function figures(amounts) {
  /** @type {ReturnType<typeof figures>} */
  const all = new Map();
  if (!amounts) return all;
  all.set('CPU', [amounts.CPU, mhz]).set('Cores', [amounts.Cores, count]).set('Memory', [amounts.MemoryMB, mib])
    .set('Memory max', [amounts.MemoryMaxMB, mib]).set('Allocations', [amounts.Allocations, count])
    .set('Variables', [amounts.Storage?.VariablesMB ?? 0, mib]).set('Host volumes', [amounts.Storage?.HostVolumesMB ?? 0, mib]);
  for (const device of amounts.Devices ?? []) all.set(device.Name, [device.Count, count]);
  for (const pool of amounts.NodePools ?? []) {
    for (const [name, figure] of figures(pool)) all.set(`${name} in pool ${pool.NodePool}`, figure);
  }
  return all;
}

/** What the next allocation of a row of the queue, or its whole gang, would add to each figure. @param {QueueRow} row */
function needs({ CPU, Cores, MemoryMB, Devices, GangSize, NodePool }) {
  /** @type {[string, number][]} */
  const each = [['CPU', CPU], ['Cores', Cores], ['Memory', MemoryMB], ['Memory max', MemoryMB], ['Allocations', 1],
    ...Object.entries(Devices)];
  return new Map(each.flatMap(([name, amount]) => [name, `${name} in pool ${NodePool}`].map(key => [key, amount * (GangSize || 1)])));
}

/** @param {QuotaLimit} limit @param {QuotaUsage|undefined} usage @param {QueueRow[]} held */
function limits({ Region, RegionLimit }, usage, held) {
  const use = Object.values(usage?.Used ?? {}).find(each => each.Region === Region), used = figures(use?.RegionLimit);
  const wishes = use ? held.map(row => ({ allocs: row.Allocations, needs: needs(row) })) : [];
  const meters = [...figures(RegionLimit)].filter(([, [most]]) => most).map(([name, [most, unit]]) => {
    const now = used.get(name)?.[0] ?? 0;
    const blocked = sum(wishes, wish => (wish.needs.get(name) && now + (wish.needs.get(name) ?? 0) > most ? wish.allocs : 0));
    return meter(name, now, Math.max(most, 0), unit, [most < 0 ? 'Forbidden ' : !use && `In region ${Region}`,
      blocked > 0 && status('quota', `holds back ${counted(blocked, 'allocation')}${held.length < HELD_ROWS ? '' : ' or more'}`)]);
  });
  return meters.length ? h('div.meters', null, meters) : empty(`No limit in region ${Region}.`);
}

/** @param {import('../page.js').Page} page */
export function quotasView(page) {
  /** @type {{quota: Quota, usage: QuotaUsage|undefined, users: string[], held: QueueRow[]}[]|undefined} */
  let seen;
  /** By quota. @type {Map<string, {row: QueueRow, why: Why|null}>} */
  let answers = new Map();

  const explain = page.poll(async signal => {
    /** @type {typeof answers} */
    const found = new Map();
    for (const { quota, held: [row] } of (seen ?? []).filter(each => each.held.length).slice(0, EXPLAINED_QUOTAS))
      found.set(quota.Name, { row, why: await askWhy(row.JobID, row.Namespace, signal) });
    answers = found;
  }, 2 * EVERY_MS);

  page.poll(async signal => {
    /** @type {[Quota[], QuotaUsage[], {Name: string, Quota: string}[]|null, QueueRow[]|null]} */
    const [quotas, usages, namespaces, queue] = await Promise.all([get('/v1/quotas', signal), get('/v1/quota-usages', signal),
      get('/v1/namespaces', signal).catch(orNull), get(url`/v1/queue?namespace=*&reason=quota&per_page=${HELD_ROWS}`,
        signal).catch(orNull)]);
    seen = quotas.map(quota => {
      const users = (namespaces ?? []).filter(each => each.Quota === quota.Name).map(each => each.Name);
      return { quota, users, usage: usages.find(each => each.Name === quota.Name),
        held: (queue ?? []).filter(row => users.includes(row.Namespace)) };
    });
    if (!answers.size) explain();
  }, EVERY_MS);

  page.show('Quotas', () => seen && [
    title('Quotas', h('span.quiet', null, count(seen.length))),
    !seen.length && h('section.panel', null, empty('There are no quotas. To write one: orch quota init')),
    seen.map(({ quota: { Name, Description, Limits }, usage, users, held }) => {
      const answer = held.length ? answers.get(Name) : undefined;
      return panel(Name, h('span.quiet', null, [Description, users.length && `for ${users.join(', ')}`].filter(Boolean).join(' · ')),
        Limits?.map(limit => limits(limit, usage, held)) ?? empty('It has no limits.'),
        answer && h('div.suspect', null,
          h('p', null, h('span', null, 'The first that it holds back is ', jobLink(answer.row.JobID, answer.row.Namespace))),
          heldGroups(answer.why).map(explanation)));
    }),
  ]);
}
