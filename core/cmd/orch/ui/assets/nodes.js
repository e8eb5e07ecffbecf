// The list of nodes, with how full each is.
import { h } from './dom.js';
import { byText, count, share } from './format.js';
import { bar, choices, chosen, firstRows, nodeLink, search, searcher, status, table, title } from './parts.js';

/** @typedef {import('./page.js').Page} Page */

/** Gives `take` every node, by name, now and after each change. @param {Page} page @param {(nodes: NodeUsage[]) => void} take */
export function watchUsage(page, take) {
  page.watch(() => '/v1/nodes/usage', (/** @type {{Columns: string[], Rows: unknown[][]}} */ { Columns, Rows }) => {
    const nodes = Rows.map(row => {
      /** @type {Record<string, unknown>} */
      const node = {};
      Columns.forEach((name, at) => (node[name] = row[at]));
      return /** @type {NodeUsage} */ (node);
    });
    take(nodes.sort((a, b) => byText(a.Name, b.Name)));
  });
}

/** @type {Record<string, (node: NodeUsage) => number>} */
export const FULLNESS = {
  CPU: node => share(node.UsedCPU, node.CPU),
  Memory: node => share(node.UsedMemoryMB, node.MemoryMB),
  Disk: node => share(node.UsedDiskMB, node.DiskMB),
};

/** @type {Map<string, (node: NodeUsage) => number>} */
const ORDERS = new Map([...Object.entries(FULLNESS), ['Allocations', node => node.Allocations]]);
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
      h('section.panel', null, firstRows(page, found, first => table(first, {
        Name: node => nodeLink(node.ID, node.Name),
        State: node => status(node.State),
        'Datacenter.wide': node => node.Datacenter,
        'Pool.wide': node => node.NodePool,
        'Allocations.number.wide': node => count(node.Allocations),
        CPU: node => bar('CPU', node.UsedCPU, node.CPU),
        Memory: node => bar('Memory', node.UsedMemoryMB, node.MemoryMB),
        'Disk.wide': node => bar('Disk', node.UsedDiskMB, node.DiskMB),
      }, { key: node => node.ID, none, heading }))),
    ];
  });
}
