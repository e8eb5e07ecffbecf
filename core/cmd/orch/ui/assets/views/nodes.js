// The list of nodes, with how full each is.
import { rowsOf } from '../api.js';
import { h } from '../dom.js';
import { age, byText, clockTime, count, share } from '../format.js';
import { bar, choices, chosen, firstRows, nodeLink, search, searcher, status, table, title } from '../parts.js';

/** @typedef {import('../page.js').Page} Page */

/** Gives `take` every node, by name, now and after each change. @param {Page} page @param {(nodes: NodeUsage[]) => void} take */
export function watchUsage(page, take) {
  page.watch(() => '/v1/nodes/usage', (/** @type {Columns} */ answer) =>
    take(/** @type {NodeUsage[]} */ (rowsOf(answer)).sort((a, b) => byText(a.Name, b.Name))));
}

/** @type {Record<string, (node: NodeUsage) => number>} */
export const FULLNESS = {
  CPU: node => share(node.UsedCPU, node.CPU),
  Memory: node => share(node.UsedMemoryMB, node.MemoryMB),
  Disk: node => share(node.UsedDiskMB, node.DiskMB),
};

/** @param {NodeUsage} node */
export const fullest = node => Math.max(FULLNESS.CPU(node), FULLNESS.Memory(node), FULLNESS.Disk(node));

/** @param {NodeUsage} node */
export const isDown = node => node.State === 'down' || node.State === 'disconnected';

/** @param {NodeUsage} node */
const timeNote = node => (isDown(node) ? `since ${clockTime(node.Time * 1e9)}`
  : node.State === 'draining' && (node.Time ? `ends ${age(node.Time * 1e9)}` : 'no deadline'));

/** @param {NodeUsage[]} nodes @param {string} none @param {(name: string) => Child} [heading] */
export const nodeTable = (nodes, none, heading) => table(nodes, {
  'Name.name': node => nodeLink(node.ID, node.Name),
  'State.badges': node => [status(node.State), timeNote(node) && h('small.quiet', null, timeNote(node))],
  'Datacenter.wide.name': node => node.Datacenter,
  'Pool.wide.name': node => node.NodePool,
  'Allocations.number.wide': node => count(node.Allocations),
  CPU: node => bar('CPU', node.UsedCPU, node.CPU),
  Memory: node => bar('Memory', node.UsedMemoryMB, node.MemoryMB),
  'Disk.wide': node => bar('Disk', node.UsedDiskMB, node.DiskMB),
}, { key: node => node.ID, none, heading });

/** @type {Map<string, (node: NodeUsage) => number>} */
const ORDERS = new Map([...Object.entries(FULLNESS), ['Allocations', node => node.Allocations], ['Fullest', fullest]]);
const STATES = ['all', 'ready', 'draining', 'ineligible', 'down'];

/** @param {Page} page */
export function nodesView(page) {
  /** @type {NodeUsage[]|undefined} */
  let nodes;
  watchUsage(page, answer => (nodes = answer));

  /** @param {string} name */
  const heading = name => (name === 'Name' || ORDERS.has(name) ? h('button.order', {
    'aria-pressed': String(page.choice('order', 'Name') === name), title: `Order by ${name}`,
    onclick: () => page.choose('order', name),
  }, name) : name);

  page.show('Nodes', () => {
    if (!nodes) return null;
    const state = chosen(page, 'state', STATES), matches = searcher(page), order = ORDERS.get(page.choice('order'));
    const found = nodes.filter(node => ['all', node.State.replace('disconnected', 'down')].includes(state)
      && matches(node.Name, node.ID, node.Datacenter, node.NodePool));
    if (order) found.sort((a, b) => order(b) - order(a));
    const none = nodes.length ? 'No node matches.' : 'No node has joined yet.';
    return [
      title('Nodes', h('span.quiet', null, count(found.length)), [search(page, 'Search nodes'), choices(page, 'state', STATES)]),
      h('section.panel', null, firstRows(page, found, first => nodeTable(first, none, heading))),
    ];
  });
}
