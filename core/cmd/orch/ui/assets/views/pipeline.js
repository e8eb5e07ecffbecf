// A job's groups as a graph, each to the right of those that it comes after.
import { h } from '../dom.js';
import { count } from '../format.js';
import { panel, status, toneOf } from '../parts.js';

/** In pixels. */
const STEP = { width: 164, height: 58, across: 212, down: 72 };

/** How many steps lie before each group on its longest way. @param {Group[]} groups */
function depthsOf(groups) {
  const depths = new Map(groups.map(group => [group.Name, 0]));
  // The server refuses circles, so this ends.
  for (let moved = true; moved;) {
    moved = false;
    for (const { Name, After } of groups) {
      const depth = Math.max(0, ...(After ?? []).map(name => (depths.get(name) ?? 0) + 1));
      moved ||= depth !== depths.get(Name);
      depths.set(Name, depth);
    }
  }
  return depths;
}

/**
 * The tone, and what to say.
 * @param {Job} job @param {Group} group @param {Counts} counts @param {string} [verdict] @returns {[string, string]}
 */
function stateOf(job, { Count }, counts, verdict) {
  if (counts.Running + counts.Starting > 0) return ['deploying', 'running'];
  if (verdict === 'failed') return ['failed', 'failed'];
  if (job.Stop) return ['stopped', 'stopped'];
  if (verdict === 'after') return ['idle', job.Status === 'dead' ? 'not run' : 'not yet'];
  if (verdict === 'delayed') return ['delayed', 'will retry'];
  return counts.Queued || counts.Complete < Count ? ['waiting', 'waiting'] : ['succeeded', 'done'];
}

/** @param {Job} job @param {Summary|null} summary null for a parent, which runs nothing itself @param {Why|null} why */
export function pipeline(job, summary, why) {
  const groups = job.TaskGroups;
  if (!groups.some(group => group.After?.length)) return null;
  const depths = depthsOf(groups), verdicts = new Map(why?.Groups?.map(group => [group.Name, group.Verdict]));
  /** @type {number[]} */
  const heights = [];
  const places = new Map(groups.map(({ Name }) => {
    const depth = depths.get(Name) ?? 0, row = heights[depth] ?? 0;
    heights[depth] = row + 1;
    return [Name, { x: depth * STEP.across, y: row * STEP.down }];
  }));
  /** @param {string} name */
  const placeOf = name => places.get(name) ?? { x: 0, y: 0 };

  /** One that passes columns runs in the gap below its row, and so behind no step. @param {string} from @param {string} to */
  function arrow(from, to) {
    const start = placeOf(from), end = placeOf(to), gap = STEP.across - STEP.width;
    const x = start.x + STEP.width, y = start.y + STEP.height / 2, endY = end.y + STEP.height / 2;
    const lane = start.y + (STEP.height + STEP.down) / 2;
    /** @param {number} x1 @param {number} y1 @param {number} y2 */
    const bend = (x1, y1, y2) => `C${x1 + gap / 2} ${y1} ${x1 + gap / 2} ${y2} ${x1 + gap} ${y2}`;
    const way = end.x - x > gap ? `${bend(x, y, lane)}H${end.x - gap}${bend(end.x - gap, lane, endY)}` : bend(x, y, endY);
    return h('path', { d: `M${x} ${y}${way}m-6 -4l6 4l-6 4` });
  }

  /** @param {Group} group */
  function step(group) {
    const counts = summary?.Summary[group.Name], { x, y } = placeOf(group.Name);
    const [tone, text] = counts ? stateOf(job, group, counts, verdicts.get(group.Name)) : ['idle', ''];
    const done = text === 'done' ? group.Count : Math.min(counts?.Complete ?? 0, group.Count);
    return h(`div.step.${toneOf(tone)}`, {
      key: group.Name, '--x': `${x}px`, '--y': `${y}px`, '--width': `${STEP.width}px`, '--height': `${STEP.height}px`,
      title: group.After?.length ? `${group.Name}, after ${group.After.join(', ')}` : group.Name,
    }, h('b', null, group.Name), h('span', null, text && status(tone, text), h('small.quiet', null,
      counts ? `${count(done)} of ${count(group.Count)}` : `× ${count(group.Count)}`)));
  }

  return panel('Pipeline', null, h('div.scrolls', null, h('div.pipeline', null,
    h('svg', { width: (heights.length - 1) * STEP.across + STEP.width + 14, height: Math.max(...heights) * STEP.down,
      'aria-hidden': 'true' },
      groups.map(group => group.After?.map(name => arrow(name, group.Name)))),
    groups.map(step))));
}
