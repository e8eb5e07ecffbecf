// One node: its capacity and where each figure came from, its drivers and its work.
import { allocTable } from './alloc.js';
import { put, url } from './api.js';
import { ask, field } from './dialog.js';
import { h } from './dom.js';
import { mhz, mib, sum } from './format.js';
import { button, facts, firstRows, meter, panel, status, table, title } from './parts.js';

const MINUTE_NS = 60e9;

/** @param {Alloc} alloc */
const holdsRoom = alloc => ['pending', 'running', 'unknown'].includes(alloc.ClientStatus);

/** @param {ClusterNode} node */
function actions(node) {
  const path = url`/v1/node/${node.ID}`, eligible = node.SchedulingEligibility === 'eligible';
  if (node.Drain) {
    return button('Cancel drain', () => ask({
      title: `Cancel the drain of ${node.Name}?`, text: 'What has not moved yet stays, and the node takes new work.',
      verb: 'Cancel drain', done: 'The drain is cancelled.', act: () => put(`${path}/drain`, { MarkEligible: true }),
    }));
  }
  const verb = eligible ? 'Make ineligible' : 'Make eligible';
  return [
    button(verb, () => ask({
      title: `${verb}: ${node.Name}`, verb, done: `${node.Name} is ${eligible ? 'in' : ''}eligible.`,
      text: eligible ? 'It takes no new work. What runs there is left alone.' : 'It takes new work again.',
      act: () => put(`${path}/eligibility`, { Eligibility: eligible ? 'ineligible' : 'eligible' }),
    })),
    button('Drain', () => ask({
      title: `Drain ${node.Name}?`, text: 'Its work moves to other nodes. What is left at the deadline is stopped.',
      verb: 'Drain', danger: true, done: `${node.Name} is draining.`,
      fields: [
        field('Deadline in minutes (0 is at once)', { name: 'minutes', type: 'number', min: 0, max: 100000, value: 60, required: true }),
        field('Leave system jobs running', { name: 'system', type: 'checkbox' }),
      ],
      act: form => put(`${path}/drain`, {
        DrainSpec: { Deadline: Number(form.get('minutes')) * MINUTE_NS || -1, IgnoreSystemJobs: form.has('system') },
      }),
    }), 'danger'),
  ];
}

/** @param {ClusterNode} node @param {Alloc[]} allocs those that hold room */
function capacity(node, allocs) {
  /**
   * @param {string} label @param {(all: NodeResources) => number} ofNode @param {keyof Amounts} key
   * @param {(value: number) => string} unit
   */
  const one = (label, ofNode, key, unit) => {
    const total = ofNode(node.NodeResources), reserved = ofNode(node.ReservedResources);
    return meter(label, sum(allocs, alloc => alloc.Resources[key]), Math.max(total - reserved, 0), unit,
      reserved > 0 && `${unit(reserved)} more is reserved`);
  };
  return h('section.panel.meters', null, one('CPU', all => all.Cpu.CpuShares, 'CPU', mhz),
    one('Memory', all => all.Memory.MemoryMB, 'MemoryMB', mib), one('Disk', all => all.Disk.DiskMB, 'DiskMB', mib));
}

/** @param {Probe[]} probes */
const sources = probes => panel('Where each figure came from', null,
  probes.map(({ Name, Error, Override, Warnings }) => [
    Error && h('p.problem', null, `The ${Name} probe failed: ${Error}`, Override && `. To override it, set ${Override}`),
    Warnings?.map(text => h('p.notice', null, `The ${Name} probe warns: ${text}`)),
  ]),
  table(probes.flatMap(probe => (probe.Facts ?? []).map(fact => ({ probe: probe.Name, ...fact }))), {
    'Probe.wide': fact => fact.probe,
    Figure: fact => fact.Name,
    Value: fact => h('span.code.clipped', { title: fact.Value }, fact.Value),
    Origin: fact => status(fact.Origin),
    'Source.prose': fact => fact.Source,
  }, { none: 'No probe gave a figure.' }));

/** @param {string} name @param {Record<string, string>|null} pairs */
const folded = (name, pairs) => h('details.panel', { key: name }, h('summary', null, name),
  table(Object.entries(pairs ?? {}), { Key: ([key]) => key, 'Value.code.prose': ([, value]) => value }, { none: 'None.' }));

/** @param {import('./page.js').Page} page @param {string} id */
export function nodeView(page, id) {
  /** @type {ClusterNode|undefined} */
  let node;
  /** @type {Alloc[]|undefined} */
  let allocs;
  page.watch(() => url`/v1/node/${id}`, (/** @type {ClusterNode} */ answer) => (node = answer));
  page.watch(() => url`/v1/node/${id}/allocations?reverse=true`, (/** @type {Alloc[]} */ answer) =>
    (allocs = answer.sort((a, b) => Number(holdsRoom(b)) - Number(holdsRoom(a)))));

  page.show('Node', () => node && allocs && [
    title(node.Name, [status(node.Status), node.Drain ? status('draining')
      : node.SchedulingEligibility !== 'eligible' && status('ineligible')], actions(node)),
    facts({ ID: h('span.code', null, node.ID), Address: node.Address, Datacenter: node.Datacenter, Pool: node.NodePool,
      Class: node.NodeClass, Version: node.Version }),
    node.StatusDescription && h('p.notice', null, node.StatusDescription),
    capacity(node, allocs.filter(holdsRoom)),
    panel('Allocations', null, firstRows(page, allocs, first => allocTable(first, 'job'))),
    panel('Drivers', null, table(Object.entries(node.Drivers ?? {}), {
      Driver: ([name]) => name,
      Health: ([, driver]) => status(!driver.Detected ? 'not detected' : driver.Healthy ? 'healthy' : 'unhealthy'),
      'Message.prose': ([, driver]) => driver.HealthDescription,
    }, { none: 'None, so this node can run nothing.' })),
    sources(node.Probes ?? []),
    folded('Attributes', node.Attributes),
    folded('Meta', node.Meta),
  ]);
}
