// The devices of all nodes: how many units of each model are taken, and which are not healthy.
import { rowsOf } from '../api.js';
import { h } from '../dom.js';
import { byText, count, grouped, sum } from '../format.js';
import { bar, empty, firstRows, meter, nodeLink, search, searcher, status, table, title } from '../parts.js';

/**
 * One model on one node.
 * @typedef {{ID: string, Name: string, Up: boolean, Device: string, Units: number, Used: number, Unhealthy: number, Problem: string}} Row
 */

/** @param {[string, Row[]]} model */
function total([name, rows]) {
  const up = rows.filter(row => row.Up), unhealthy = sum(up, row => row.Unhealthy), away = sum(rows, row => (row.Up ? 0 : row.Units));
  return meter(name, sum(up, row => row.Used), sum(up, row => row.Units), count,
    [unhealthy && `${count(unhealthy)} unhealthy`, away && `${count(away)} more on nodes that are down`].filter(Boolean).join(', '));
}

/** @param {import('../page.js').Page} page */
export function devicesView(page) {
  /** @type {Row[]|undefined} */
  let rows;
  page.watch(() => '/v1/nodes/devices', (/** @type {Columns} */ answer) => {
    rows = /** @type {Row[]} */ (rowsOf(answer)).sort((a, b) => b.Unhealthy - a.Unhealthy || byText(a.Name, b.Name));
  });

  page.show('Devices', () => {
    if (!rows) return null;
    const matches = searcher(page), found = rows.filter(row => matches(row.Name, row.Device));
    return [
      title('Devices', null, search(page, 'Search devices')),
      rows.length > 0 && h('section.panel.meters', null, grouped(rows, row => row.Device).map(total)),
      h('section.panel', null, rows.length ? firstRows(page, found, first => table(first, {
        'Node.name': row => nodeLink(row.ID, row.Name),
        'Device.name': row => row.Device,
        'Units.number.wide': row => `${count(row.Used)} of ${count(row.Units)}`,
        'Allocated.wide': row => bar('Allocated', row.Used, row.Units),
        'Health.badges': row => (!row.Up ? status('down') : !row.Unhealthy ? status('healthy')
          : [status('unhealthy', `${count(row.Unhealthy)} unhealthy`), h('small.quiet.clipped', { title: row.Problem }, row.Problem)]),
      }, { key: row => `${row.ID}/${row.Device}`, none: 'No device matches.' })) : empty('No node has a GPU or another device.')),
    ];
  });
}
