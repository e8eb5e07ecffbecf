// What a view is given: a place to draw, and queries that end when the user leaves it.
//
// A browser allows six connections to one agent, over all its tabs. So a view keeps two open at most, and a hidden tab none.
import { bodyOf, messageOf, send, statusOf, within } from './api.js';
import { connectionTrouble } from './connection.js';
import { fixed, h, render } from './dom.js';

const SHORTEST_REST_MS = 250;
const RETRY_MS = 2000;
/** Longer than any query waits. */
const ROUND_MS = 60000;
/** After an update that took some time, a view pauses for this many times as long. */
const REST_FACTOR = 4;

/** @param {number} ms @param {AbortSignal} signal @returns {Promise<void>} */
export function sleep(ms, signal) {
  return new Promise(resolve => {
    const timer = setTimeout(done, signal.aborted ? 0 : ms);
    function done() {
      clearTimeout(timer);
      signal.removeEventListener('abort', done);
      resolve();
    }
    signal.addEventListener('abort', done);
  });
}

/** @param {string} path @param {'pushState'|'replaceState'} [how] */
export function go(path, how = 'pushState') {
  history[how](null, '', path);
  dispatchEvent(new PopStateEvent('popstate'));
}

export class Page {
  #leaving = new AbortController();
  /** @type {Set<() => void>} */
  #restarts = new Set();
  /** By query. @type {Map<unknown, unknown>} */
  #errors = new Map();
  /** What was refused stays hidden until it is given again, whatever else goes wrong. @type {Map<unknown, unknown>} */
  #refusals = new Map();
  /** @type {() => Child} */
  #draw = () => null;
  #query = new URLSearchParams(location.search);

  constructor() {
    document.addEventListener('visibilitychange', () => this.reload(), { signal: this.signal });
  }

  get signal() {
    return this.#leaving.signal;
  }

  leave() {
    this.#leaving.abort();
    this.reload();
  }

  /** @param {string} title @param {() => Child} draw gives nothing until it has what it needs */
  show(title, draw) {
    document.title = `${title} · orch`;
    this.#draw = draw;
    this.redraw();
  }

  redraw() {
    if (this.signal.aborted) return;
    const [error] = this.#errors.values(), [refused] = this.#refusals.values();
    const trouble = connectionTrouble() || (error ? messageOf(error).replace(/\.?$/, '.') : '');
    render(fixed('trouble'), trouble && h('p', null, h('b', null, 'Not live. '), trouble, ' Trying again…'));
    fixed('view').classList.toggle('stale', Boolean(trouble));
    render(fixed('view'), refused ? refusal(statusOf(refused), messageOf(refused)) : this.#draw() || h('p.loading', null, 'Loading…'));
  }

  /** A choice of the user's, which the address keeps. @param {string} name @param {string} [otherwise] */
  choice(name, otherwise = '') {
    return this.#query.get(name) ?? otherwise;
  }

  /** Any choice goes back to a list's first page. @param {string} name @param {string} value */
  choose(name, value) {
    this.#query.delete('from');
    if (value) this.#query.set(name, value);
    else this.#query.delete(name);
    history.replaceState(null, '', `${location.pathname}?${this.#query}`.replace(/\?$/, ''));
    this.redraw();
  }

  /** Starts all that the view watches again, at once. */
  reload() {
    for (const restart of [...this.#restarts]) restart();
  }

  /**
   * Runs `work` while the view is seen, and anew after each reload, or a call of the function that this returns.
   * @param {(signal: AbortSignal) => Promise<void>} work
   */
  whileSeen(work) {
    let run = new AbortController();
    const restart = () => {
      run.abort();
      run = new AbortController();
      if (!document.hidden && !this.signal.aborted) void work(run.signal);
    };
    this.#restarts.add(restart);
    restart();
    return restart;
  }

  /**
   * Repeats a round of queries, and redraws after each.
   * @param {(signal: AbortSignal, fresh: boolean) => Promise<number>} round `fresh`: the first, or the first after an error.
   *   It gives the time at which its own work began.
   * @param {number} restMs
   */
  #repeat(round, restMs) {
    return this.whileSeen(async signal => {
      for (let fresh = true; !signal.aborted;) {
        let rest = RETRY_MS;
        try {
          const began = await round(within(signal, ROUND_MS), fresh);
          if (signal.aborted) return;
          fresh = false;
          this.#errors.delete(round);
          this.#refusals.delete(round);
          this.redraw();
          rest = Math.max(restMs, REST_FACTOR * (performance.now() - began));
        } catch (error) {
          if (signal.aborted) return;
          fresh = true;
          this.#errors.delete(round);
          ([403, 404].includes(statusOf(error)) ? this.#refusals : this.#errors).set(round, error);
          this.redraw();
        }
        await sleep(rest, signal);
      }
    });
  }

  /**
   * Gives `take` the answer now and whenever it changes.
   * @template T
   * @param {() => string} path
   * @param {(answer: T, signal: AbortSignal, next: string|null) => unknown} take may read more; `next`: the next page's token
   * @param {string} [wait] how long until it is read anyway, for what has no index, such as ages
   */
  watch(path, take, wait = '30s') {
    let index = '0';
    return this.#repeat(async (signal, fresh) => {
      const response = await send(`${path()}${path().includes('?') ? '&' : '?'}index=${fresh ? 0 : index}&wait=${wait}`, { signal });
      const began = performance.now();
      await take(await bodyOf(response), signal, response.headers.get('X-Nomad-NextToken'));
      index = response.headers.get('X-Nomad-Index') ?? '0';
      return began;
    }, SHORTEST_REST_MS);
  }

  /** The same for routes that do not block. @param {(signal: AbortSignal) => Promise<unknown>} read @param {number} everyMs */
  poll(read, everyMs) {
    return this.#repeat(async signal => {
      const began = performance.now();
      await read(signal);
      return began;
    }, everyMs);
  }
}

/** @param {number} status @param {string} message */
export function refusal(status, message) {
  const back = encodeURIComponent(location.pathname + location.search);
  if (status === 403 && message.includes('Without ACLs'))
    return h('section.alone', null, h('h1', null, 'This agent does not trust your user'), h('p.quiet', null, message));
  return h('section.alone', null,
    h('h1', null, status === 403 ? 'This needs a token that allows it' : 'Not found'),
    h('p.quiet', null, message),
    status === 403 ? h('a.button.primary', { href: `/ui/sign-in?back=${back}` }, 'Sign in')
      : h('a.button', { href: '/ui/jobs' }, 'See all jobs'));
}
