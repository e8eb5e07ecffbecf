// One node: its capacity and where each figure came from, its real use, its drivers, devices and volumes, and its work.
import { get, url } from '../api.js';
import { UsePanel } from '../charts.js';
import { h } from '../dom.js';
import { clockTime, count, counted, mhz, mib, nsOf } from '../format.js';
import { facts, firstRows, meter, moment, panel, status, table, title } from '../parts.js';
import { allocTable } from './alloc.js';
import { drainPanel, explainDrain, nodeActions } from './drain.js';

const EXPLAIN_MS = 3000;

/** @param {AllocStub} alloc */
const holdsRoom = alloc => ['pending', 'running', 'unknown'].includes(alloc.ClientStatus);

/** @param {NodeDevice} device */
const modelOf = ({ Vendor, Type, Name }) => `${Vendor}/${Type}/${Name}`;

/** The sums are the server's, and include work that the token may not see. @param {ClusterNode} node */
function capacity(node) {
  /**
   * @param {string} label @param {(all: NodeResources) => number} ofNode @param {keyof Amounts} key
   * @param {(value: number) => string} unit
   */
  const one = (label, ofNode, key, unit) => {
    const total = ofNode(node.NodeResources), reserved = ofNode(node.ReservedResources);
    return meter(label, node.Allocated[key], Math.max(total - reserved, 0), unit,
      reserved > 0 && `${unit(reserved)} more is kept for the host`);
  };
  return h('section.panel.meters', null, one('CPU', all => all.Cpu.CpuShares, 'CPU', mhz),
    one('Memory', all => all.Memory.MemoryMB, 'MemoryMB', mib), one('Disk', all => all.Disk.DiskMB, 'DiskMB', mib),
    node.NodeResources.Devices?.map(device => meter(modelOf(device), node.Allocated.Devices[modelOf(device)]?.length ?? 0, device.Count,
      count)));
}

/** @param {ClusterNode} node */
function units(node) {
  const all = (node.NodeResources.Devices ?? []).flatMap(device => device.Instances.map(unit => ({ model: modelOf(device), ...unit })));
  return all.length > 0 && panel('Devices', null, table(all, {
    'Unit.code.name': unit => unit.ID,
    'Device.wide': unit => unit.model,
    'State.badges': unit => [status(unit.Healthy ? 'healthy' : 'unhealthy'),
      node.Allocated.Devices[unit.model]?.includes(unit.ID) && status('deploying', 'allocated')],
    'Message.prose': unit => unit.HealthDescription,
  }, { none: '' }));
}

/** @param {ClusterNode} node */
const volumes = ({ HostVolumes }) => Object.keys(HostVolumes ?? {}).length > 0 && panel('Volumes', null,
  table(Object.entries(HostVolumes ?? {}), {
  'Volume.name': ([name]) => name,
  Access: ([, volume]) => (volume.ReadOnly ? 'read-only' : 'writable'),
  'Path.code.prose': ([, volume]) => volume.Path,
}, { none: '' }));

/** @param {ClusterNode} node @param {AbortSignal} signal */
async function readUse({ ID, Allocated }, signal) {
  /** @type {{CPUTicksConsumed: number, Memory: {Used: number}}} */
  const { CPUTicksConsumed, Memory } = await get(url`/v1/client/stats?node_id=${ID}`, signal);
  return { cpu: { used: CPUTicksConsumed, reserved: Allocated.CPU },
    memory: { used: Memory.Used / 2 ** 20, reserved: Allocated.MemoryMB } };
}

/** @param {Probe[]} probes */
const sources = probes => panel('Where each figure came from', null,
  probes.map(({ Name, Error, Override, Warnings }) => [
    Error && h('p.problem', null, `The ${Name} probe failed: ${Error}`, Override && `. To override it, set ${Override}`),
    Warnings?.map(text => h('p.notice', null, `The ${Name} probe warns: ${text}`)),
  ]),
  table(probes.flatMap(probe => (probe.Facts ?? []).map(fact => ({ probe: probe.Name, ...fact }))), {
    'Probe.wide': fact => fact.probe,
    'Figure.name': fact => fact.Name,
    'Value.name': fact => h('span.code.clipped', { title: fact.Value }, fact.Value),
    Origin: fact => status(fact.Origin),
    'Source.prose.wide': fact => fact.Source,
  }, { none: 'No probe gave a figure.' }));

/** @param {string} name @param {Record<string, string>|null} pairs */
const folded = (name, pairs) => h('details.panel', { key: name }, h('summary', null, name),
  table(Object.entries(pairs ?? {}), { 'Key.name': ([key]) => key, 'Value.code.prose': ([, value]) => value }, { none: 'None.' }));

/** @param {import('../page.js').Page} page @param {string} id */
export function nodeView(page, id) {
  /** @type {ClusterNode|undefined} */
  let described;
  /** @type {{allocs: Alloc[], Allocated: ClusterNode['Allocated']}|undefined} */
  let work;
  /** @type {Map<string, Why|null>} */
  let answers = new Map();
  const use = new UsePanel(page), path = url`/v1/node/${id}`;
  const explain = page.poll(async signal => {
    if (described?.Drain && work) answers = await explainDrain(work.allocs.filter(holdsRoom), signal);
  }, EXPLAIN_MS);
  page.watch(() => path, (/** @type {ClusterNode} */ answer) => {
    described = answer;
    explain();
  });
  // A change to the node's sums wakes only the query for its allocations.
  page.watch(() => `${path}/allocations?reverse=true`, async (/** @type {Alloc[]} */ allocs, signal) => {
    /** @type {ClusterNode} */
    const { Allocated } = await get(path, signal);
    work = { Allocated, allocs: allocs.sort((a, b) => Number(holdsRoom(b)) - Number(holdsRoom(a))) };
    if (!answers.size) explain();
  });

  page.show('Node', () => {
    if (!described || !work) return null;
    const { allocs, Allocated } = work, node = { ...described, Allocated }, hidden = Allocated.HiddenAllocations;
    const up = node.Status === 'ready', since = up ? 'Up since' : node.Status === 'initializing' ? 'Starting since' : 'Down since';
    const hiddenNote = `${counted(hidden, 'allocation')} here ${hidden === 1 ? 'is' : 'are'} hidden`;
    return [
      title(node.Name, [status(node.Status), node.Drain ? status('draining')
        : node.SchedulingEligibility !== 'eligible' && status('ineligible')], nodeActions(node)),
      facts({ ID: h('span.code', null, node.ID), Address: node.Address, Datacenter: node.Datacenter, Pool: node.NodePool,
        Class: node.NodeClass, Version: node.Version, [since]: moment(node.StatusUpdatedAt * 1e9),
        'Last drain': !node.Drain && node.LastDrain && [`${node.LastDrain.Status} at `, moment(nsOf(node.LastDrain.UpdatedAt))] }),
      node.StatusDescription && h('p.notice', null, node.StatusDescription),
      capacity(node),
      drainPanel(node, allocs.filter(holdsRoom), answers),
      panel('Allocations', null, hidden > 0 && h('p.notice', null, hiddenNote,
        ', in namespaces that this token may not read. The totals above are those of all.'),
        (allocs.length > 0 || !hidden) && firstRows(page, allocs, first => allocTable(first, 'job'))),
      use.draw('Real use of the whole host', up && (signal => readUse(node, signal))),
      panel('Drivers', !up && h('span.quiet', null, 'As it last reported them'), table(Object.entries(node.Drivers ?? {}), {
        Driver: ([name]) => name,
        Health: ([, driver]) => status(!driver.Detected ? 'not detected' : driver.Healthy ? 'healthy' : 'unhealthy'),
        'Message.prose': ([, driver]) => driver.HealthDescription,
      }, { none: 'None, so this node can run nothing.' })),
      units(node),
      volumes(node),
      panel('Events', null, table([...node.Events ?? []].reverse(), {
        'Time.wraps': event => clockTime(nsOf(event.Timestamp)),
        'Subsystem.wide': event => event.Subsystem,
        'Message.prose': event => event.Message,
      }, { none: 'None.' })),
      sources(node.Probes ?? []),
      folded('Attributes', node.Attributes),
      folded('Meta', node.Meta),
    ];
  });
}
