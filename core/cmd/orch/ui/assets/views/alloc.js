// One allocation, with its tasks' use, checks, events and logs; and the table of several.
import { get, put, url } from '../api.js';
import { UsePanel, useOf } from '../charts.js';
import { Checks } from '../checks.js';
import { ask, changed } from '../dialog.js';
import { h } from '../dom.js';
import { clockTime, mhz, mib, sum } from '../format.js';
import { Log } from '../log.js';
import { allocLink, button, choices, chosen, facts, jobLink, nodeLink, panel, status, table, tabs, title, when } from '../parts.js';
import { completeWord } from './jobs.js';

const STREAMS = ['stdout', 'stderr'];
/** The events that tell why a task is not running. */
const TROUBLE = /Fail|Error|Unhealthy/i;

/** @param {AllocStub} alloc */
const isLive = alloc => ['pending', 'running'].includes(alloc.ClientStatus);

/** One that was stopped while it was unhealthy is `complete` to the API. @param {AllocStub} alloc */
export function allocStatus(alloc) {
  const unhealthy = alloc.DeploymentStatus?.Healthy === false, stopped = alloc.DesiredStatus !== 'run';
  const interrupted = stopped && Object.values(alloc.TaskStates ?? {}).some(task => task.Events?.some(event => event.Type === 'Killing'));
  const ended = alloc.DesiredStatus === 'evict' ? 'preempted' : interrupted ? 'stopped' : completeWord(alloc.JobType);
  return [
    unhealthy && alloc.ClientStatus !== 'failed' && status('unhealthy'),
    status(alloc.ClientStatus === 'complete' ? ended : isLive(alloc) && stopped ? 'stopping' : alloc.ClientStatus),
    alloc.DeploymentStatus?.Canary && status('canary'),
  ];
}

/** The last thing that went wrong with one of its tasks, if any is not well. @param {AllocStub} alloc */
export function lastTrouble(alloc) {
  const unwell = ['failed', 'pending'].includes(alloc.ClientStatus) || (alloc.DeploymentStatus && !alloc.DeploymentStatus.Healthy);
  const tasks = Object.entries(alloc.TaskStates ?? {});
  const events = tasks.flatMap(([task, { Events }]) => {
    // How a task ends once it has been told to is no fault.
    const killed = (Events ?? []).findIndex(event => event.Type === 'Killing' && alloc.DesiredStatus !== 'run');
    return (Events ?? []).slice(0, killed < 0 ? undefined : killed).map(event => ({ task, ...event }));
  }).sort((a, b) => b.Time - a.Time);
  const found = unwell && (events.find(event => event.Type === 'Terminated' && (event.ExitCode || event.Signal))
    ?? events.find(event => TROUBLE.test(event.Type)));
  return found ? `${tasks.length > 1 ? `${found.task}: ` : ''}${found.DisplayMessage}` : '';
}

/** @param {AllocStub[]} allocs @param {'job'|'node'} beside */
export const allocTable = (allocs, beside, none = 'None.') => table(allocs, {
  ID: alloc => allocLink(alloc.ID),
  ...(beside === 'job' ? { 'Job.name': (/** @type {AllocStub} */ alloc) => jobLink(alloc.JobID, alloc.Namespace) }
    : { 'Node.name': (/** @type {AllocStub} */ alloc) => nodeLink(alloc.NodeID, alloc.NodeName) }),
  'Group.wide.name': alloc => alloc.Name.slice(alloc.JobID.length + 1),
  'Status.badges': alloc => [allocStatus(alloc), lastTrouble(alloc) && h('small.quiet.clipped', { title: lastTrouble(alloc) },
    lastTrouble(alloc))],
  'Version.number.wide': alloc => alloc.JobVersion,
  'Restarts.number.wide': alloc => sum(Object.values(alloc.TaskStates ?? {}), task => task.Restarts),
  'Changed.wide': alloc => when(alloc.ModifyTime),
}, { key: alloc => alloc.ID, none });

/** @param {Alloc} alloc */
function actions(alloc) {
  /** @param {AbortSignal} signal */
  async function check(signal) {
    /** @type {Alloc} */
    const now = await get(url`/v1/allocation/${alloc.ID}`, signal);
    if (!isLive(now) || now.DesiredStatus !== 'run') throw changed(`${alloc.Name} has ended or been stopped since you opened this.`);
  }
  return isLive(alloc) && alloc.DesiredStatus === 'run' && [
    button('Restart', () => ask({
      title: `Restart ${alloc.Name}?`, text: 'Its running tasks start again on the same node.', verb: 'Restart', check,
      done: 'Its tasks are restarting.', act: () => put(url`/v1/client/allocation/${alloc.ID}/restart?namespace=${alloc.Namespace}`),
    })),
    button('Stop', () => ask({
      title: `Stop ${alloc.Name}?`, text: 'Another allocation takes its place.', verb: 'Stop', danger: true, check,
      done: 'It is stopping.', act: () => put(url`/v1/allocation/${alloc.ID}/stop?namespace=${alloc.Namespace}`),
    }), 'danger'),
  ];
}

/** @param {Alloc} alloc */
export const taskNames = ({ Job, TaskGroup }) => Job.TaskGroups.find(group => group.Name === TaskGroup)?.Tasks.map(task => task.Name) ?? [];

/** What all views of an allocation begin with. @param {Alloc} alloc @param {string} current */
export function allocHead(alloc, current) {
  const { Resources } = alloc, path = url`/ui/allocations/${alloc.ID}`;
  return [
    title(alloc.Name, allocStatus(alloc), actions(alloc)),
    facts({
      ID: h('span.code', null, alloc.ID), Job: jobLink(alloc.JobID, alloc.Namespace), Version: alloc.JobVersion,
      Node: nodeLink(alloc.NodeID, alloc.NodeName), Resources: `${mhz(Resources.CPU)}, ${mib(Resources.MemoryMB)}`,
      Ports: alloc.AllocatedResources.Shared.Ports?.map(port => `${port.Label} ${port.HostIP}:${port.Value}`).join(', '),
      Created: when(alloc.CreateTime), Replaces: alloc.PreviousAllocation && allocLink(alloc.PreviousAllocation),
      'Replaced by': alloc.NextAllocation && allocLink(alloc.NextAllocation), 'Stopped because': alloc.DesiredDescription,
    }),
    tabs({ Overview: path, Files: `${path}/fs`, Terminal: `${path}/terminal` }, current),
  ];
}

/** @param {Alloc} alloc @param {string} task @param {AbortSignal} signal */
async function readUse(alloc, task, signal) {
  /** @type {{Tasks: Record<string, {ResourceUsage: ResourceUsage}>}} */
  const { Tasks } = await get(url`/v1/client/allocation/${alloc.ID}/stats?namespace=${alloc.Namespace}&task=${task}`, signal);
  if (!Tasks[task]) throw new Error('its driver gives no figures.');
  const { cpu, memory } = useOf(Tasks[task].ResourceUsage), { CPU, MemoryMB } = alloc.TaskResources[task];
  return { cpu: { used: cpu, reserved: CPU }, memory: { used: memory, reserved: MemoryMB } };
}

/** @param {import('../page.js').Page} page @param {string} id */
export function allocView(page, id) {
  /** @type {Alloc|undefined} */
  let seen;
  const log = new Log(page), use = new UsePanel(page), checks = new Checks(page);
  page.watch(() => url`/v1/allocation/${id}`, (/** @type {Alloc} */ answer) => (seen = answer));

  page.show(`Allocation ${id.slice(0, 8)}`, () => {
    if (!seen) return null;
    const alloc = seen, tasks = taskNames(alloc), task = chosen(page, 'task', tasks), state = alloc.TaskStates?.[task];
    const stream = chosen(page, 'stream', STREAMS), group = alloc.Job.TaskGroups.find(each => each.Name === alloc.TaskGroup);
    log.follow(url`/v1/client/fs/logs/${id}?namespace=${alloc.Namespace}&task=${task}&type=${stream}`,
      `${id.slice(0, 8)}.${task}.${stream}.log`, state?.State === 'dead');
    const hasChecks = [group, ...group?.Tasks ?? []].some(each => each?.Services?.some(service => service.Checks?.length));
    checks.follow(hasChecks ? [alloc] : []);
    const results = checks.draw(alloc);
    return [
      allocHead(alloc, 'Overview'),
      lastTrouble(alloc) && h('p.problem', null, lastTrouble(alloc)),
      results.length > 0 && panel('Checks', null, results),
      tasks.length > 1 && h('div.title', null, h('b', null, 'Task'), choices(page, 'task', tasks)),
      panel('Log', [choices(page, 'stream', STREAMS), log.tools()], log.element),
      use.draw(`Real use of ${task}`, state?.State === 'running' && isLive(alloc) && (signal => readUse(alloc, task, signal))),
      panel(`Events of ${task}`, state && status(state.Failed ? 'failed' : state.State), table([...state?.Events ?? []].reverse(), {
        'Time.wraps': event => clockTime(event.Time),
        'Event.wide': event => event.Type,
        'Description.prose': event => event.DisplayMessage,
      }, { none: 'Its node has not reported yet.' })),
    ];
  });
}
