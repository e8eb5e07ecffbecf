// Quotas, and how much of each is used.
import { get, orNull } from './api.js';
import { h } from './dom.js';
import { count, mhz, mib } from './format.js';
import { empty, meter, panel, title } from './parts.js';

/** @param {QuotaAmounts|null|undefined} amounts @returns {Map<string, [number, (value: number) => string]>} */
function figures(amounts) {
  /** @type {ReturnType<typeof figures>} */
  const all = new Map();
  if (!amounts) return all;
  all.set('CPU', [amounts.CPU, mhz]).set('Cores', [amounts.Cores, count]).set('Memory', [amounts.MemoryMB, mib])
    .set('Memory max', [amounts.MemoryMaxMB, mib]).set('Allocations', [amounts.Allocations, count])
    .set('Variables', [amounts.Storage?.VariablesMB ?? 0, mib]);
  for (const device of amounts.Devices ?? []) all.set(device.Name, [device.Count, count]);
  for (const pool of amounts.NodePools ?? []) {
    for (const [name, figure] of figures(pool)) all.set(`${name} in pool ${pool.NodePool}`, figure);
  }
  return all;
}

/** @param {QuotaLimit} limit @param {QuotaUsage|undefined} usage */
function limits({ Region, RegionLimit }, usage) {
  const use = Object.values(usage?.Used ?? {}).find(each => each.Region === Region), used = figures(use?.RegionLimit);
  const meters = [...figures(RegionLimit)].filter(([, [most]]) => most).map(([name, [most, unit]]) =>
    meter(name, used.get(name)?.[0] ?? 0, Math.max(most, 0), unit, most < 0 ? 'Forbidden' : !use && `In region ${Region}`));
  return meters.length ? h('div.meters', null, meters) : empty(`No limit in region ${Region}.`);
}

/** @param {import('./page.js').Page} page */
export function quotasView(page) {
  /** @type {{usages: QuotaUsage[], quotas: Quota[], namespaces: {Name: string, Quota: string}[]|null}|undefined} */
  let seen;
  page.watch(() => '/v1/quota-usages', async (/** @type {QuotaUsage[]} */ usages, signal) => {
    seen = { usages, quotas: await get('/v1/quotas', signal), namespaces: await get('/v1/namespaces', signal).catch(orNull) };
  }, '10s');

  page.show('Quotas', () => {
    if (!seen) return null;
    const { usages, quotas, namespaces } = seen;
    return [
      title('Quotas', h('span.quiet', null, count(quotas.length))),
      !quotas.length && h('section.panel', null, empty('There are no quotas. To write one: orch quota init')),
      quotas.map(({ Name, Description, Limits }) => {
        const users = namespaces?.filter(each => each.Quota === Name).map(each => each.Name).join(', ');
        return panel(Name, h('span.quiet', null, [Description, users && `for ${users}`].filter(Boolean).join(' · ')),
          Limits?.map(limit => limits(limit, usages.find(each => each.Name === Name))) ?? empty('It has no limits.'));
      }),
    ];
  });
}
