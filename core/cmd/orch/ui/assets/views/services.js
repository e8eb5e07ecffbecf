// Services, their instances, and what their checks say.
import { get, url } from '../api.js';
import { Checks } from '../checks.js';
import { h } from '../dom.js';
import { count } from '../format.js';
import { allocLink, breakdown, empty, firstRows, jobLink, nodeLink, panel, search, searcher, status, table, title } from '../parts.js';

/** @typedef {import('../page.js').Page} Page */
/** @typedef {{Namespace: string, Services: {ServiceName: string, Tags: string[]}[]}[]} ServiceNames */

/** Each is a request to a node. The others' checks are on their allocations' pages. */
const CHECKED_INSTANCES = 8;
const WORST_FIRST = ['critical', 'warning', 'passing'];

/** @param {ServiceNames} spaces */
const flat = spaces => spaces.flatMap(({ Namespace, Services }) =>
  Services.map(({ ServiceName, Tags }) => ({ key: url`${ServiceName}@${Namespace}`, name: ServiceName, Namespace, Tags })));

/** @param {Page} page */
export function servicesView(page) {
  /** @type {(ReturnType<typeof flat>[number] & {states: string[]})[]|undefined} */
  let services;
  page.watch(() => '/v1/services?namespace=*', async (/** @type {ServiceNames} */ all, signal) => {
    const keys = await Promise.all(WORST_FIRST.map(async state =>
      new Set(flat(await get(url`/v1/services?namespace=*&filter=${`Status == ${state}`}`, signal)).map(each => each.key))));
    services = flat(all).map(each => ({ ...each, states: WORST_FIRST.filter((_, at) => keys[at].has(each.key)) }))
      .sort((a, b) => WORST_FIRST.indexOf(a.states[0]) - WORST_FIRST.indexOf(b.states[0]));
  });

  page.show('Services', () => {
    if (!services) return null;
    const matches = searcher(page), found = services.filter(each => matches(each.name, each.Namespace, ...each.Tags));
    const none = services.length ? 'No service matches.' : 'No service is registered.';
    return [
      title('Services', h('span.quiet', null, count(found.length)), search(page, 'Search services')),
      h('section.panel', null, firstRows(page, found, first => table(first, {
        'Service.name': each => h('a', { href: `/ui/services/${each.key}` }, each.name),
        'Instances.badges': ({ states }) => states.map(state => status(state, `${states.length > 1 ? 'some' : 'all'} ${state}`)),
        'Namespace.wide': each => each.Namespace,
        'Tags.wide.name': each => each.Tags.join(', '),
      }, { key: each => each.key, none }))),
    ];
  });
}

/** @param {Instance} instance */
const addressOf = ({ Address, Port }) => `${Address.includes(':') ? `[${Address}]` : Address}${Port ? `:${Port}` : ''}`;
/** @param {Instance} instance */
const allocOf = ({ AllocID, Namespace }) => ({ ID: AllocID, Namespace });

/** @param {Page} page @param {string} name */
export function serviceView(page, name, namespace = 'default') {
  /** @type {Instance[]|undefined} */
  let seen;
  const checks = new Checks(page);
  page.watch(() => url`/v1/service/${name}?namespace=${namespace}`, (/** @type {Instance[]} */ answer) =>
    (seen = answer.sort((a, b) => WORST_FIRST.indexOf(a.Status) - WORST_FIRST.indexOf(b.Status))));

  page.show(name, () => {
    if (!seen) return null;
    const instances = seen, checked = instances.slice(0, CHECKED_INSTANCES);
    checks.follow(checked.map(allocOf));
    const results = checked.map(each => ({ each, drawn: checks.draw(allocOf(each), check => check.Service === name) }))
      .filter(({ drawn }) => drawn.length);
    return [
      title(name, [h('span.quiet', null, namespace),
        breakdown(Object.fromEntries(WORST_FIRST.map(state => [state, instances.filter(each => each.Status === state).length])))]),
      panel('Instances', null, firstRows(page, instances, first => table(first, {
        'Address.code': addressOf,
        Status: each => status(each.Status),
        Allocation: each => allocLink(each.AllocID),
        'Job.wide.name': each => jobLink(each.JobID, each.Namespace),
        'Node.wide': each => nodeLink(each.NodeID, ''),
        'Tags.wide.name': each => each.Tags.join(', '),
      }, { key: each => each.ID, none: 'It has no instances now.' }))),
      instances.length > 0 && panel('Checks', instances.length > checked.length && h('span.quiet', null,
        `Of the first ${checked.length} instances`),
        results.length ? results.map(({ each, drawn }) => h('div.suspect', { key: each.ID },
          h('p', null, allocLink(each.AllocID), h('span.code.quiet', null, addressOf(each))), drawn)) : empty('No check has reported.')),
    ];
  });
}
