// Finds out whether the page is still live. A blocking query cannot tell a quiet cluster from an agent that has frozen.
import { get, messageOf, statusOf } from './api.js';
import { clockTime } from './format.js';

const PROBE_MS = 2000;
/** An answer that takes this long is reported, and still awaited. */
const LATE_MS = 2500;
const GIVE_UP_MS = 20000;

let trouble = '';
let answeredMs = Date.now();
/** @type {string|undefined} */
let leader;

/** What is wrong, as a sentence, or ''. */
export const connectionTrouble = () => trouble;

/** @param {(resumed: boolean) => void} changed `resumed`: what was asked before may never be answered, so ask again */
export function watchConnection(changed) {
  /** @param {string} text */
  function report(text) {
    if (text === trouble) return;
    trouble = text;
    changed(!text);
  }
  const silence = () => report(`The agent has not answered since ${clockTime(answeredMs * 1e6)}.`);

  async function probe() {
    const timer = setTimeout(silence, LATE_MS);
    try {
      /** @type {string} */
      const present = await get('/v1/status/leader', AbortSignal.timeout(GIVE_UP_MS));
      answeredMs = Date.now();
      if (present && leader && present !== leader) changed(true);
      leader = present;
      report(present ? '' : 'The cluster has no leader.');
    } catch (error) {
      // A refusal is an answer too, and the view says what it means.
      if (!statusOf(error)) silence();
      else report(statusOf(error) < 500 ? '' : `${messageOf(error)}.`);
    }
    clearTimeout(timer);
  }

  async function repeat() {
    if (!document.hidden) await probe();
    setTimeout(repeat, PROBE_MS);
  }
  setTimeout(repeat, PROBE_MS);
}
