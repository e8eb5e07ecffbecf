// One search for everything: by a part of a name, or by the start of an id.
import { bodyOf, send, url } from '../api.js';
import { h } from '../dom.js';
import { sleep } from '../page.js';
import { empty, jobPath, panel, search, table, title } from '../parts.js';
import { variablePath } from './variables.js';
import { volumePath } from './volumes.js';

const SHORTEST = 2;
const TYPING_MS = 120;
const EVERY_MS = 15000;

/** @typedef {{ID: string, Scope?: string[]|null}} Match */
/** @typedef {{text: string, href: string, place: string}} Hit */
/** @template T @typedef {{Matches: Record<string, T[]|null>|null, Truncations: Record<string, boolean>|null}} Found */

/** A part of a job, whose scope is its namespace, its job and then perhaps its group and task. @param {string} _ @param {string[]} scope */
const inJob = (_, [namespace, job]) => jobPath(job, namespace);

/**
 * By the API's name for each kind: its heading, and a match's address.
 * @type {Record<string, [string, (id: string, scope: string[]) => string]>}
 */
const KINDS = {
  jobs: ['Jobs', inJob],
  nodes: ['Nodes', (_, [id]) => url`/ui/clients/${id}`],
  allocs: ['Allocations', (_, scope) => url`/ui/allocations/${scope[scope.length - 1]}`],
  services: ['Services', (name, [namespace]) => url`/ui/services/${name}@${namespace}`],
  vars: ['Variables', (path, [namespace]) => variablePath(path, namespace)],
  host_volumes: ['Volumes', (name, [namespace, id]) => (id ? volumePath(id, namespace) : url`/ui/volumes?q=${name}`)],
  groups: ['Groups', inJob],
  tasks: ['Tasks', inJob],
  images: ['Images', inJob],
  commands: ['Commands', inJob],
  classes: ['Java classes', inJob],
  namespaces: ['Namespaces', name => url`/ui/jobs?q=${name}`],
  node_pools: ['Node pools', name => url`/ui/clients?q=${name}`],
};

/** @param {string} text @param {AbortSignal} signal */
async function find(text, signal) {
  /** @param {string} path @param {object} body */
  const ask = async (path, body) => bodyOf(await send(`${path}?namespace=*`, { method: 'PUT', body, signal }));
  const idKinds = /^[0-9a-f][0-9a-f-]+$/.test(text) ? ['nodes', 'allocs'] : [];
  const [byName, ...byId] = /** @type {[Found<Match>, ...Found<string>[]]} */ (await Promise.all([
    ask('/v1/search/fuzzy', { Text: text, Context: 'all' }), ...idKinds.map(Context => ask('/v1/search', { Prefix: text, Context }))]));
  return Object.entries(KINDS).map(([kind, [heading, pathOf]]) => {
    const ids = byId[idKinds.indexOf(kind)];
    const matches = [...(ids?.Matches?.[kind] ?? []).map(ID => ({ ID, Scope: [ID] })), ...byName.Matches?.[kind] ?? []];
    /** @type {Hit[]} */
    const hits = matches.map(({ ID, Scope }) =>
      ({ text: ID, href: pathOf(ID, Scope ?? []), place: (Scope ?? []).filter(part => part !== ID).join(' › ') }));
    return { heading, hits, cut: Boolean(byName.Truncations?.[kind] || ids?.Truncations?.[kind]) };
  }).filter(({ hits }) => hits.length);
}

/** @param {import('../page.js').Page} page */
export function searchView(page) {
  /** @type {{text: string, kinds: Awaited<ReturnType<typeof find>>}|undefined} */
  let seen;
  let typing = false;
  const wanted = () => page.choice('q').trim();
  const reload = page.poll(async signal => {
    if (typing) await sleep(TYPING_MS, signal);
    const text = wanted();
    seen = text.length < SHORTEST ? undefined : { text, kinds: await find(text, signal) };
  }, EVERY_MS);

  page.show('Search', () => [
    title('Search'),
    h('div.everything', null, search(page, 'Jobs, nodes, allocations, services, variables, images…', () => {
      typing = true;
      reload();
    })),
    !seen?.kinds.length && h('section.panel', null, empty(wanted().length < SHORTEST ? 'Type a part of a name, or the start of an id.'
      : seen?.text === wanted() ? 'Nothing that this token may see matches.' : 'Searching…')),
    seen?.kinds.map(({ heading, hits, cut }) => panel(heading, cut && h('span.quiet', null, 'There may be more. Type more of the name.'),
      table(hits.slice(0, 20), { 'Name.name': hit => h('a', { href: hit.href }, hit.text), 'In.quiet.prose': hit => hit.place },
        { none: '' }),
      hits.length > 20 && !cut && h('footer.quiet', null, `${hits.length - 20} more. Type more of the name.`))),
  ]);
  document.querySelector('input')?.focus();
}
