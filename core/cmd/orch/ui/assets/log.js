// A task's log as it grows: its end at first, and all of it on request.
import { bytesOf, download, messageOf, send } from './api.js';
import { toast } from './dialog.js';
import { create, h, render } from './dom.js';
import { sleep } from './page.js';
import { button } from './parts.js';

const FIRST_BYTES = 256 << 10;
const KEPT_CHARACTERS = { end: 4 << 20, whole: 64 << 20 };
/** The text is kept in blocks, of which the browser lays out only those that are in sight. */
const BLOCK_CHARACTERS = 8 << 10;
const RETRY_MS = 2000;
/** The node sends an empty frame several times a second. */
const SILENCE_MS = 5000;
/** However fast a task writes, it is drawn only this often. */
const DRAW_MS = 100;
// eslint-disable-next-line no-control-regex -- A terminal's colours and moves mean nothing here.
const ESCAPES = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** @typedef {{File?: string, Offset?: number, Data?: string, FileEvent?: string, Message?: string}} Frame */

/** The frames of a stream, which are JSON objects with nothing between them. @param {Response} response @returns {AsyncGenerator<Frame>} */
async function* framesOf({ body }) {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = '';
  for (let part; (part = await reader?.read()) && !part.done;) {
    text += part.value;
    for (let end = text.indexOf('}'); end >= 0; end = text.indexOf('}', end + 1)) {
      let frame;
      try {
        frame = JSON.parse(text.slice(0, end + 1));
      } catch {
        continue; // That brace is in a string.
      }
      yield frame;
      text = text.slice(end + 1);
      end = -1;
    }
  }
}

export class Log {
  #box = create(h('pre.log.unread', { tabindex: 0, 'aria-label': 'Log' }));
  #note = create(h('div'));
  element = create(h('div', null, this.#note, this.#box));
  #path = '';
  #name = '';
  #ended = false;
  #whole = false;
  /** Whether the start of the log is not shown. */
  #cut = false;
  #problem = '';
  #unseen = '';
  #size = 0;
  #timer = 0;
  #restart;

  /** @param {import('./page.js').Page} page */
  constructor(page) {
    this.#restart = page.whileSeen(signal => this.#read(signal));
  }

  /** @param {string} path @param {string} name for a download @param {boolean} ended the task will write no more */
  follow(path, name, ended) {
    const same = path === this.#path && (ended || !this.#ended);
    this.#path = path;
    this.#name = name;
    this.#ended = ended;
    if (same) return;
    this.#whole = false;
    this.#clear();
    this.#box.classList.add('unread');
    this.#restart();
  }

  tools() {
    return button('Download', () => download(`${this.#path}&plain=true`, this.#name).catch(error => toast(messageOf(error))));
  }

  #clear() {
    this.#box.textContent = this.#unseen = this.#problem = '';
    this.#size = 0;
    this.#cut = false;
    this.#drawNote();
  }

  /** @param {AbortSignal} signal */
  async #read(signal) {
    while (this.#path && !signal.aborted) {
      try {
        await this.#stream(signal);
        await sleep(RETRY_MS, signal);
        if (this.#ended) return;
      } catch (error) {
        if (!signal.aborted) this.#drawNote(messageOf(error));
        await sleep(RETRY_MS, signal);
      }
    }
  }

  /** @param {AbortSignal} signal */
  async #stream(signal) {
    const expect = () => setTimeout(() => signal.aborted || this.#drawNote('Its node does not answer, so this is not live.'), SILENCE_MS);
    const start = this.#whole ? '' : `&origin=end&offset=${FIRST_BYTES}`, decoder = new TextDecoder();
    let silence = expect(), first = true;
    try {
      const response = await send(`${this.#path}&follow=true&until_ended=true${start}`, { signal });
      this.#clear();
      this.#box.classList.remove('unread');
      for await (const { File, Offset, Data, FileEvent, Message } of framesOf(response)) {
        if (signal.aborted) return;
        clearTimeout(silence);
        silence = expect();
        if (this.#problem) this.#drawNote('');
        if (FileEvent) this.#add(`${this.#size || this.#unseen ? '\n' : ''}[orch: ${Message ?? FileEvent}]\n`);
        if (!Data) continue;
        const bytes = bytesOf(Data), text = decoder.decode(bytes, { stream: true });
        // A frame's offset is that of its end.
        const startsLate = first && !this.#whole && (Offset !== bytes.length || !File?.endsWith('.0'));
        this.#cut ||= startsLate;
        this.#add(startsLate && Offset !== bytes.length ? text.slice(text.indexOf('\n') + 1) || text : text);
        first = false;
      }
    } finally {
      clearTimeout(silence);
    }
  }

  #drawNote(problem = this.#problem) {
    this.#problem = problem;
    const showAll = () => {
      this.#whole = true;
      this.#restart();
    };
    render(this.#note, [problem && h('p.notice', null, problem), this.#cut && h('p.notice', null, ...this.#whole
      ? ['This log is too long to show whole. Download has all of it.']
      : ['Only the end of a long log is shown. ', button('Show all', showAll, 'small')])]);
  }

  /** @param {string} text */
  #add(text) {
    this.#unseen += text;
    if (!this.#timer) this.#timer = setTimeout(() => this.#draw(), this.#size ? DRAW_MS : 0);
  }

  /** It stays at the end unless the reader has scrolled away. */
  #draw() {
    const box = this.#box, atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
    const kept = KEPT_CHARACTERS[this.#whole ? 'whole' : 'end'];
    this.#cut ||= this.#size + this.#unseen.length > kept;
    const text = this.#unseen.slice(-kept).replace(ESCAPES, '');
    this.#unseen = '';
    this.#timer = 0;
    for (let at = 0; at < text.length;) {
      const end = text.indexOf('\n', at + BLOCK_CHARACTERS) + 1 || text.length;
      this.#append(text.slice(at, end));
      at = end;
    }
    for (; this.#size > kept && box.children.length > 1; box.children[0].remove()) this.#size -= box.children[0].textContent.length;
    this.#drawNote();
    if (atEnd) box.scrollTop = box.scrollHeight;
  }

  /** A block ends with a line, unless that is far too long. @param {string} text */
  #append(text) {
    const last = /** @type {HTMLElement|null} */ (this.#box.lastElementChild), before = last?.textContent ?? '';
    const hasRoom = before.length < BLOCK_CHARACTERS * (before.endsWith('\n') ? 1 : 16);
    const block = last && hasRoom ? last : this.#box.appendChild(document.createElement('div'));
    block.append(text);
    block.style.setProperty('--lines', String(block.textContent.split('\n').length - 1 || 1));
    this.#size += text.length;
  }
}
