// The whole cluster: how full it is, and a map of its nodes.
import { get, orNull, statusOf } from '../api.js';
import { h } from '../dom.js';
import { count, counted, grouped, mhz, mib, sum } from '../format.js';
import { go } from '../page.js';
import { breakdown, choices, chosen, empty, meter, panel, title } from '../parts.js';
import { LEVELS, NodeMap, pitchFor } from './map.js';
import { fullest, FULLNESS, isDown, nodeTable, watchUsage } from './nodes.js';

const MEASURES = ['Fullest', ...Object.keys(FULLNESS)];
const GROUPINGS = ['by datacenter', 'by pool'];
const LISTED_NODES = 5;

/** @param {NodeUsage[]} nodes */
function totals(nodes) {
  const up = nodes.filter(node => ['ready', 'draining', 'ineligible'].includes(node.State));
  const states = grouped(nodes, node => node.State).sort(([, a], [, b]) => b.length - a.length);
  return h('section.panel.meters', null,
    h('div.meter', null, h('div', null, h('b', null, 'Nodes'), h('span.quiet', null, count(nodes.length))),
      breakdown(Object.fromEntries(states.map(([state, some]) => [state, some.length])))),
    meter('CPU', sum(up, node => node.UsedCPU), sum(up, node => node.CPU), mhz),
    meter('Memory', sum(up, node => node.UsedMemoryMB), sum(up, node => node.MemoryMB), mib),
    meter('Disk', sum(up, node => node.UsedDiskMB), sum(up, node => node.DiskMB), mib));
}

/** @param {number} from @param {number} to */
const swatches = (from, to) => Array.from({ length: to - from }, (_, at) => h('i', { '--tone': `var(--level${from + at})` }));

/** @param {string} name @param {NodeUsage[]} nodes in order @param {string} query for the list of all */
const firstNodes = (name, nodes, query) => nodes.length > 0
  && panel(name, nodes.length > LISTED_NODES && h('a', { href: `/ui/clients?${query}` }, 'See all'),
    nodeTable(nodes.slice(0, LISTED_NODES), ''));

/** This is where everyone lands, so one who may see jobs but no nodes is taken to those. @param {import('../page.js').Page} page */
async function leaveIfRefused(page) {
  const refused = await get('/v1/nodes?per_page=1', page.signal).then(() => false, error => statusOf(error) === 403);
  if (refused && await get('/v1/jobs/survey?namespace=*&per_page=1', page.signal).catch(orNull)) go('/ui/jobs', 'replaceState');
}

const legend = () => h('footer.legend', null,
  h('span', null, 'empty', swatches(0, LEVELS - 3), 'under 90%'),
  h('span', null, swatches(LEVELS - 3, LEVELS), 'from 90%, 95% and 99%'),
  h('span', null, h('i.hollow', { '--tone': 'var(--idle)' }), 'takes no work'),
  h('span', null, h('i.hollow', { '--tone': 'var(--bad)' }), 'down'));

/** @param {import('../page.js').Page} page */
export function clusterView(page) {
  /** @type {NodeUsage[]|undefined} */
  let nodes;
  /** @type {Map<string, NodeMap>} */
  const maps = new Map();
  watchUsage(page, answer => (nodes = answer));
  leaveIfRefused(page).catch(() => {});

  page.show('Cluster', () => {
    if (!nodes) return null;
    const fullness = FULLNESS[chosen(page, 'measure', MEASURES)] ?? fullest, pitch = pitchFor(nodes.length);
    const byPool = chosen(page, 'group', GROUPINGS) === 'by pool';
    const blocks = grouped(nodes, node => (byPool ? node.NodePool : node.Datacenter)).map(([name, some]) => {
      const map = maps.get(name) ?? new NodeMap(name, page.signal);
      maps.set(name, map);
      return h('div.block', { key: name, '--wanted': `${some.length * pitch + 28}px` },
        h('h3', null, name, h('span.quiet', null, counted(some.length, 'node'))), map.set(some, fullness, pitch));
    });
    return [
      title('Cluster', h('span.quiet', null, counted(sum(nodes, node => node.Allocations), 'allocation'))),
      totals(nodes),
      panel('Allocated on each node', [choices(page, 'measure', MEASURES), choices(page, 'group', GROUPINGS)],
        nodes.length ? [h('div.blocks', null, blocks), legend()] : empty('No node has joined yet. Start one with: orch agent -client')),
      firstNodes('Down', nodes.filter(isDown).sort((a, b) => b.Time - a.Time), 'state=down'),
      firstNodes('Draining', nodes.filter(node => node.State === 'draining'), 'state=draining'),
      firstNodes('Fullest', nodes.filter(node => !isDown(node) && node.Allocations).sort((a, b) => fullness(b) - fullness(a)),
        `order=${chosen(page, 'measure', MEASURES)}`),
    ];
  });
}
