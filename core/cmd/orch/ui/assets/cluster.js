// The whole cluster: how full it is, and a map of its nodes.
import { h } from './dom.js';
import { byText, count, counted, mhz, mib, sum } from './format.js';
import { LEVELS, NodeMap, pitchFor } from './map.js';
import { FULLNESS, watchUsage } from './nodes.js';
import { breakdown, choices, chosen, empty, meter, panel, title } from './parts.js';

const MEASURES = ['Fullest', ...Object.keys(FULLNESS)];
const GROUPINGS = ['by datacenter', 'by pool'];

/** @param {NodeUsage} node */
const fullest = node => Math.max(FULLNESS.CPU(node), FULLNESS.Memory(node), FULLNESS.Disk(node));

/** @param {NodeUsage[]} nodes @param {(node: NodeUsage) => string} nameOf */
function grouped(nodes, nameOf) {
  /** @type {Map<string, NodeUsage[]>} */
  const groups = new Map();
  for (const node of nodes) {
    if (!groups.has(nameOf(node))) groups.set(nameOf(node), []);
    groups.get(nameOf(node))?.push(node);
  }
  return [...groups].sort(([a], [b]) => byText(a, b));
}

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

const legend = () => h('footer.legend', null,
  h('span', null, 'empty', Array.from({ length: LEVELS }, (_, at) => h('i', { '--tone': `var(--level${at})` })), 'over 90%'),
  h('span', null, h('i.hollow', { '--tone': 'var(--level2)' }), 'takes no work'),
  h('span', null, h('i.hollow', { '--tone': 'var(--bad)' }), 'down'));

/** @param {import('./page.js').Page} page */
export function clusterView(page) {
  /** @type {NodeUsage[]|undefined} */
  let nodes;
  /** @type {Map<string, NodeMap>} */
  const maps = new Map();
  watchUsage(page, answer => (nodes = answer));

  page.show('Cluster', () => {
    if (!nodes) return null;
    const fullness = FULLNESS[chosen(page, 'measure', MEASURES)] ?? fullest, pitch = pitchFor(nodes.length);
    const byPool = chosen(page, 'group', GROUPINGS) === 'by pool';
    const blocks = grouped(nodes, node => (byPool ? node.NodePool : node.Datacenter)).map(([name, some]) => {
      const map = maps.get(name) ?? new NodeMap(name, page.signal);
      maps.set(name, map);
      return h('div.block', { key: name },
        h('h3', null, name, h('span.quiet', null, counted(some.length, 'node'))), map.set(some, fullness, pitch));
    });
    return [
      title('Cluster', h('span.quiet', null, counted(sum(nodes, node => node.Allocations), 'allocation'))),
      totals(nodes),
      panel('Allocated on each node', [choices(page, 'measure', MEASURES), choices(page, 'group', GROUPINGS)],
        nodes.length ? [blocks, legend()] : empty('No node has joined yet. Start one with: orch agent -client')),
    ];
  });
}
