// The results of allocations' health checks, with their output. Only an allocation's node has those.
import { get, messageOf, url, within } from './api.js';
import { h } from './dom.js';
import { status } from './parts.js';

const EVERY_MS = 2000;
const ANSWER_MS = 10000;

export class Checks {
  /** By allocation. @type {Map<string, CheckResult[]|string>} */
  #results = new Map();
  /** @type {string[]} */
  #paths = [];
  #restart;

  /** @param {import('./page.js').Page} page */
  constructor(page) {
    // One at a time, so that nodes that do not answer cannot use up the browser's connections.
    this.#restart = page.poll(async signal => {
      for (const path of this.#paths) {
        const result = await get(path, within(signal, ANSWER_MS)).then(Object.values, messageOf);
        if (signal.aborted) return;
        this.#results.set(path, result);
      }
    }, EVERY_MS);
  }

  /** @param {{ID: string, Namespace: string}} alloc */
  static #pathOf = ({ ID, Namespace }) => url`/v1/client/allocation/${ID}/checks?namespace=${Namespace}`;

  /** @param {{ID: string, Namespace: string}[]} allocs those to ask from now on */
  follow(allocs) {
    const before = this.#paths;
    this.#paths = [...new Set(allocs.map(Checks.#pathOf))];
    if (this.#paths.some(path => !before.includes(path))) this.#restart();
  }

  /**
   * Failures come first. It gives nothing for an allocation that is not followed, or has no such check.
   * @param {{ID: string, Namespace: string}} alloc @param {(check: CheckResult) => boolean} [wanted]
   */
  draw(alloc, wanted = () => true) {
    const path = Checks.#pathOf(alloc), result = this.#paths.includes(path) ? this.#results.get(path) : undefined;
    if (typeof result === 'string') return [h('p.check.quiet', null, `Its checks cannot be read: ${result}`)];
    return (result ?? []).filter(wanted).sort((a, b) => Number(a.Status === 'success') - Number(b.Status === 'success')).map(check =>
      h('div.check', { key: check.ID }, h('p', null, status(check.Status), h('b', null, check.Check), h('span.quiet', null, check.Service)),
        check.Output && h('pre.code', null, check.Output)));
  }
}
