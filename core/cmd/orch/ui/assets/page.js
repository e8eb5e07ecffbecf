// What a view is given: a place to draw, and blocking queries that end when the user leaves it.
//
// A browser allows six connections to one agent, over all its tabs. So a view holds two at most, and a hidden tab none.
import { bodyOf, messageOf, send, statusOf } from './api.js';
import { fixed, h, render } from './dom.js';

const SHORTEST_REST_MS = 250;
const RETRY_MS = 2000;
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

/** @param {string} path */
export function go(path) {
  history.pushState(null, '', path);
  dispatchEvent(new PopStateEvent('popstate'));
}

export class Page {
  #leaving = new AbortController();
  /** @type {Set<() => void>} */
  #restarts = new Set();
  /** @type {Map<unknown, unknown>} */
  #errors = new Map();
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
    const [error] = this.#errors.values();
    const status = statusOf(error);
    const final = status === 403 || status === 404;
    render(fixed('trouble'), Boolean(error) && !final && h('p', null, messageOf(error), ' Trying again…'));
    render(fixed('view'), final ? refusal(status, messageOf(error)) : this.#draw() || h('p.loading', null, 'Loading…'));
  }

  /** A choice of the user's, which the address keeps. @param {string} name @param {string} [otherwise] */
  choice(name, otherwise = '') {
    return this.#query.get(name) ?? otherwise;
  }

  /** @param {string} name @param {string} value */
  choose(name, value) {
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
   * Runs `work` while the view is seen, and anew after each reload.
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
  }

  /**
   * Gives `take` the answer now and whenever it changes, and then redraws.
   * @template T
   * @param {() => string} path
   * @param {(answer: T, signal: AbortSignal, more: boolean) => unknown} take may read more; `more`: there is a next page
   * @param {string} [wait] how long until it is read anyway, for what has no index, such as ages
   */
  watch(path, take, wait = '30s') {
    this.whileSeen(async signal => {
      let index = '0';
      while (!signal.aborted) {
        let rest = RETRY_MS;
        try {
          const response = await send(`${path()}${path().includes('?') ? '&' : '?'}index=${index}&wait=${wait}`, { signal });
          const began = performance.now();
          await take(await bodyOf(response), signal, Boolean(response.headers.get('X-Nomad-NextToken')));
          index = response.headers.get('X-Nomad-Index') ?? '0';
          this.#errors.delete(path);
          this.redraw();
          rest = Math.max(SHORTEST_REST_MS, REST_FACTOR * (performance.now() - began));
        } catch (error) {
          if (signal.aborted) return;
          index = '0';
          this.#errors.set(path, error);
          this.redraw();
        }
        await sleep(rest, signal);
      }
    });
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
