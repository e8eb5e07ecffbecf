// The end of a task's log, as it grows.
import { messageOf, send } from './api.js';
import { create, h, render } from './dom.js';
import { sleep } from './page.js';

const FIRST_BYTES = 64 << 10;
const KEPT_CHARACTERS = 256 << 10;
const RETRY_MS = 2000;
/** However fast a task writes, it is drawn only this often. */
const DRAW_MS = 100;
// eslint-disable-next-line no-control-regex -- A terminal's colours and moves mean nothing here.
const ESCAPES = /\x1b\[[0-9;?]*[A-Za-z]/g;

export class Log {
  #text = document.createElement('pre');
  #note = create(h('div'));
  element = create(h('div', null, this.#note, this.#text));
  #path = '';
  #ended = false;
  #unseen = '';
  #received = 0;
  #timer = 0;
  #run = new AbortController();
  /** @type {AbortSignal|undefined} */
  #seen;

  /** @param {import('./page.js').Page} page */
  constructor(page) {
    Object.assign(this.#text, { className: 'log', tabIndex: 0, ariaLabel: 'Log' });
    page.whileSeen(async signal => {
      this.#seen = signal;
      signal.addEventListener('abort', () => this.#run.abort());
      this.#restart();
    });
  }

  /** @param {string} path @param {boolean} ended the task will write no more */
  follow(path, ended) {
    const same = path === this.#path;
    this.#path = path;
    this.#ended = ended;
    if (!same) this.#restart();
  }

  #restart() {
    this.#run.abort();
    this.#run = new AbortController();
    if (this.#path && this.#seen?.aborted === false) void this.#read(this.#run.signal);
  }

  /** @param {AbortSignal} signal */
  async #read(signal) {
    this.#text.textContent = this.#unseen = '';
    while (!signal.aborted) {
      try {
        const { body } = await send(`${this.#path}&follow=true&until_ended=true&plain=true&origin=end&offset=${FIRST_BYTES}`, { signal });
        this.#text.textContent = this.#unseen = '';
        this.#received = 0;
        render(this.#note, null);
        const reader = body?.getReader(), decoder = new TextDecoder();
        for (let part; (part = await reader?.read()) && !part.done;) {
          this.#count(part.value.length);
          this.#add(decoder.decode(part.value, { stream: true }));
        }
        await sleep(RETRY_MS, signal);
        if (this.#ended) return;
      } catch (error) {
        if (!signal.aborted) render(this.#note, h('p.notice', null, messageOf(error)));
        await sleep(RETRY_MS, signal);
      }
    }
  }

  /** With this much, the start may be missing: it was not asked for, or has been dropped. @param {number} bytes */
  #count(bytes) {
    const wasWhole = this.#received < FIRST_BYTES;
    this.#received += bytes;
    if (wasWhole && this.#received >= FIRST_BYTES) {
      render(this.#note, h('p.notice', null, 'Only the end of a long log is shown here. "orch alloc logs" prints all that is kept.'));
    }
  }

  /** @param {string} text */
  #add(text) {
    this.#unseen = (this.#unseen + text).slice(-KEPT_CHARACTERS);
    if (!this.#timer) this.#timer = setTimeout(() => this.#draw(), DRAW_MS);
  }

  /** It stays at the end unless the reader has scrolled away. */
  #draw() {
    const box = this.#text, atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
    if (this.#unseen) box.append(this.#unseen.replace(ESCAPES, ''));
    this.#unseen = '';
    this.#timer = 0;
    for (let size = box.textContent.length; size > KEPT_CHARACTERS && box.firstChild; box.firstChild.remove()) {
      size -= box.firstChild.textContent?.length ?? 0;
    }
    if (atEnd) box.scrollTop = box.scrollHeight;
  }
}
