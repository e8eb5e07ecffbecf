// One allocation, with its tasks' events and logs; and the table of several.
import { put, url } from './api.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { clockTime, mhz, mib, sum } from './format.js';
import { Log } from './log.js';
import { allocLink, button, choices, chosen, facts, jobLink, nodeLink, panel, status, table, title, when } from './parts.js';

const STREAMS = ['stdout', 'stderr'];

/** @param {AllocStub} alloc */
const isLive = alloc => ['pending', 'running'].includes(alloc.ClientStatus);

/** @param {AllocStub} alloc */
const allocStatus = alloc => [
  status(isLive(alloc) && alloc.DesiredStatus !== 'run' ? 'stopping' : alloc.ClientStatus),
  isLive(alloc) && alloc.DeploymentStatus?.Healthy === false && status('unhealthy'),
  isLive(alloc) && alloc.DeploymentStatus?.Canary && status('canary'),
];

/** @param {AllocStub[]} allocs @param {'job'|'node'} beside */
export const allocTable = (allocs, beside) => table(allocs, {
  ID: alloc => allocLink(alloc.ID),
  ...(beside === 'job' ? { 'Job.name': (/** @type {AllocStub} */ alloc) => jobLink(alloc.JobID, alloc.Namespace) }
    : { 'Node.name': (/** @type {AllocStub} */ alloc) => nodeLink(alloc.NodeID, alloc.NodeName) }),
  'Group.wide': alloc => alloc.Name.slice(alloc.JobID.length + 1),
  Status: allocStatus,
  'Version.number.wide': alloc => alloc.JobVersion,
  'Restarts.number.wide': alloc => sum(Object.values(alloc.TaskStates ?? {}), task => task.Restarts),
  'Changed.wide': alloc => when(alloc.ModifyTime),
}, { key: alloc => alloc.ID, none: 'None.' });

/** @param {Alloc} alloc */
const actions = alloc => isLive(alloc) && alloc.DesiredStatus === 'run' && [
  button('Restart', () => ask({
    title: `Restart ${alloc.Name}?`, text: 'Its running tasks start again on the same node.', verb: 'Restart',
    done: 'Its tasks are restarting.', act: () => put(url`/v1/client/allocation/${alloc.ID}/restart?namespace=${alloc.Namespace}`),
  })),
  button('Stop', () => ask({
    title: `Stop ${alloc.Name}?`, text: 'Another allocation takes its place.', verb: 'Stop', danger: true,
    done: 'It is stopping.', act: () => put(url`/v1/allocation/${alloc.ID}/stop?namespace=${alloc.Namespace}`),
  }), 'danger'),
];

/** @param {import('./page.js').Page} page @param {string} id */
export function allocView(page, id) {
  /** @type {Alloc|undefined} */
  let alloc;
  const log = new Log(page);
  page.watch(() => url`/v1/allocation/${id}`, (/** @type {Alloc} */ answer) => (alloc = answer));

  page.show(`Allocation ${id.slice(0, 8)}`, () => {
    if (!alloc) return null;
    const { Job, TaskGroup, TaskStates, Resources } = alloc;
    const tasks = Job.TaskGroups.find(group => group.Name === TaskGroup)?.Tasks.map(task => task.Name) ?? [];
    const task = chosen(page, 'task', tasks), state = TaskStates?.[task];
    log.follow(url`/v1/client/fs/logs/${id}?namespace=${alloc.Namespace}&task=${task}&type=${chosen(page, 'stream', STREAMS)}`,
      state?.State === 'dead');
    return [
      title(alloc.Name, allocStatus(alloc), actions(alloc)),
      facts({
        ID: h('span.code', null, id), Job: jobLink(alloc.JobID, alloc.Namespace), Version: alloc.JobVersion,
        Node: nodeLink(alloc.NodeID, alloc.NodeName), Resources: `${mhz(Resources.CPU)}, ${mib(Resources.MemoryMB)}`,
        Ports: alloc.AllocatedResources.Shared.Ports?.map(port => `${port.Label} ${port.HostIP}:${port.Value}`).join(', '),
        Created: when(alloc.CreateTime), Replaces: alloc.PreviousAllocation && allocLink(alloc.PreviousAllocation),
        'Replaced by': alloc.NextAllocation && allocLink(alloc.NextAllocation), 'Stopped because': alloc.DesiredDescription,
      }),
      panel('Log', [tasks.length > 1 && choices(page, 'task', tasks), choices(page, 'stream', STREAMS)], log.element),
      panel(`Events of ${task}`, state && status(state.Failed ? 'failed' : state.State), table([...state?.Events ?? []].reverse(), {
        Time: event => clockTime(event.Time),
        'Event.wide': event => event.Type,
        'Description.prose': event => event.DisplayMessage,
      }, { none: 'Its node has not reported yet.' })),
    ];
  });
}
