// What a job's allocations really use, or those of its launches. The leader asks their nodes.
import { get, url } from '../api.js';
import { UsePanel } from '../charts.js';
import { h } from '../dom.js';
import { count, sum } from '../format.js';
import { button, panel } from '../parts.js';
import { launches } from './job-actions.js';

/** Each sample is a question to every node of the job, so a larger job is measured only on request. */
const MEASURED_UNASKED = 500;

/**
 * @typedef {Record<'Allocations'|'Unmeasured'|'UsedCPU'|'ReservedCPU'|'UsedMemoryBytes'|'ReservedMemoryMB', number>} UseTotal
 */

/** @param {Job} job @param {AbortSignal} signal @returns {Promise<import('../charts.js').Sample>} */
async function readUse({ ID, Namespace }, signal) {
  /** @type {{Total: UseTotal}} */
  const { Total } = await get(url`/v1/top?namespace=${Namespace}&job=${ID}&by=namespace`, signal);
  if (Total.Unmeasured === Total.Allocations) throw new Error(Total.Allocations ? 'no node gave figures.' : 'no allocation runs.');
  return {
    cpu: { used: Total.UsedCPU, reserved: Total.ReservedCPU },
    memory: { used: Total.UsedMemoryBytes / 2 ** 20, reserved: Total.ReservedMemoryMB },
    note: Total.Unmeasured ? `The use of ${count(Total.Unmeasured)} of its ${count(Total.Allocations)} allocations is left out, `
      + 'since their nodes gave no figures.' : '',
  };
}

/** Gives the function that draws the panel. @param {import('../page.js').Page} page */
export function jobUse(page) {
  const use = new UsePanel(page);
  let asked = false;

  function measure() {
    asked = true;
    page.redraw();
  }

  return (/** @type {Job} */ job, /** @type {Summary} */ summary) => {
    const [name, running] = launches(job) ? ['Real use of its launches', summary.Children.Running]
      : ['Real use', sum(Object.values(summary.Summary), counts => counts.Running)];
    const waits = running > MEASURED_UNASKED && !asked;
    return use.draw(name, running > 0 && !waits && (signal => readUse(job, signal)))
      || (waits && panel(name, [h('span.quiet', null, `It asks the nodes of ${count(running)} that run`),
        button('Measure', measure, 'small')]));
  };
}
