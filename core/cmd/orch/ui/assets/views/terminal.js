// A terminal in a task. It is xterm.js, on the websocket of `alloc exec`.
import { bytesOf, messageOf, send, token, url } from '../api.js';
import { create, h, valueOf } from '../dom.js';
import { library } from '../libraries.js';
import { button, choices, chosen, empty, panel } from '../parts.js';
import { allocHead, taskNames } from './alloc.js';

const SHELL = '/bin/sh';
const MESSAGE_BYTES = 32 << 10;

/** A command's words, as a shell would split them at spaces and quotes. @param {string} command */
const wordsOf = command =>
  (command.match(/(?:[^\s"']+|"[^"]*"|'[^']*')+/g) ?? []).map(word => word.replace(/"([^"]*)"|'([^']*)'/g, '$1$2'));

/**
 * xterm.js writes style elements and attributes, which the page's policy forbids. Until the signal ends, it gets elements
 * that set the same styles through the object model, so that the policy can stay as it is.
 * @param {AbortSignal} signal
 */
function lendStyles(signal) {
  /** @param {string} tag */
  function createElement(tag) {
    const element = Document.prototype.createElement.call(document, tag === 'style' ? 'template' : tag);
    if (tag === 'style') {
      const sheet = new CSSStyleSheet();
      document.adoptedStyleSheets.push(sheet);
      Object.defineProperty(element, 'textContent', { set: sheet.replaceSync.bind(sheet) });
    } else if (tag === 'span') {
      element.setAttribute = (name, value) =>
        (name === 'style' ? void (element.style.cssText = value) : Element.prototype.setAttribute.call(element, name, value));
    }
    return element;
  }
  Reflect.set(document, 'createElement', createElement);
  signal.addEventListener('abort', () => {
    Reflect.deleteProperty(document, 'createElement');
    document.adoptedStyleSheets = [];
  });
}

/** @param {HTMLElement} box @param {AbortSignal} signal it is disposed of when this ends @returns {Promise<any>} */
async function openTerminal(box, signal) {
  await Promise.all(['xterm.js', 'xterm-fit.js', 'xterm.css'].map(library));
  signal.throwIfAborted();
  const Terminal = Reflect.get(window, 'Terminal'), FitAddon = Reflect.get(window, 'FitAddon')?.FitAddon;
  if (!Terminal) throw new Error('This orch was built without xterm.js, so it has no terminal. Use "orch alloc exec".');
  lendStyles(signal);
  const style = getComputedStyle(box), fit = new FitAddon();
  const terminal = new Terminal({
    fontFamily: style.getPropertyValue('--mono'), fontSize: 13, scrollback: 10000,
    theme: { background: style.getPropertyValue('--terminal') },
    // What a task prints stays text, also if it is marked as a link.
    linkHandler: { activate() {} },
  });
  terminal.loadAddon(fit);
  terminal.open(box);
  fit.fit();
  const observer = new ResizeObserver(() => requestAnimationFrame(() => signal.aborted || fit.fit()));
  observer.observe(box);
  signal.addEventListener('abort', () => {
    observer.disconnect();
    terminal.dispose();
  });
  return terminal;
}

/**
 * Joins a terminal to a command.
 * @param {any} terminal @param {string} path @param {AbortSignal} signal @param {() => void} opened
 * @returns {Promise<string>} how it ended
 */
function attach(terminal, path, signal, opened) {
  const address = `${location.origin.replace('http', 'ws')}${path}&tty=true&tty_height=${terminal.rows}&tty_width=${terminal.cols}`;
  // A websocket can have no header of its own, and an address may be logged.
  const socket = new WebSocket(address, token() ? ['orch', `token.${token()}`] : []);
  /** @param {object} message */
  const post = message => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
  terminal.onResize((/** @type {{rows: number, cols: number}} */ { rows, cols }) => post({ tty_size: { height: rows, width: cols } }));
  terminal.onData((/** @type {string} */ text) => {
    const bytes = new TextEncoder().encode(text);
    for (let at = 0; at < bytes.length; at += MESSAGE_BYTES)
      post({ stdin: { data: btoa(String.fromCharCode(...bytes.subarray(at, at + MESSAGE_BYTES))) } });
  });
  signal.addEventListener('abort', () => socket.close());
  socket.binaryType = 'arraybuffer';
  return new Promise(resolve => {
    let ending = '';
    socket.onopen = () => {
      ending = 'The connection was lost.';
      opened();
    };
    socket.onmessage = ({ data }) => {
      const { stdout, stderr, exited, result } = JSON.parse(typeof data === 'string' ? data : new TextDecoder().decode(data));
      for (const output of [stdout, stderr]) if (output?.data) terminal.write(bytesOf(output.data));
      if (exited) ending = `The command ended with status ${result.exit_code}.`;
    };
    // A browser does not tell why a websocket was refused. A plain request gets the same reason.
    socket.onclose = () => resolve(ending || send(path, { signal }).then(() => '', error =>
      messageOf(error).replace('this route needs a websocket', 'The websocket did not open. A proxy on the way may not pass them on.')));
  });
}

/** @param {import('../page.js').Page} page @param {string} id */
export function terminalView(page, id) {
  /** @type {Alloc|undefined} */
  let seen;
  /** @type {{box: HTMLElement, run: AbortController, state: 'connecting'|'open'|'ended', ending: string}|undefined} */
  let session;
  // The command is not in the address, so that a link cannot suggest one.
  let command = SHELL;
  page.watch(() => url`/v1/allocation/${id}`, (/** @type {Alloc} */ answer) => (seen = answer));
  page.signal.addEventListener('abort', () => session?.run.abort());

  /** @param {Alloc} alloc @param {string} task */
  async function connect(alloc, task) {
    session?.run.abort();
    /** @type {NonNullable<typeof session>} */
    const own = session = { box: create(h('div.screen')), run: new AbortController(), state: 'connecting', ending: '' };
    page.redraw();
    try {
      const terminal = await openTerminal(own.box, own.run.signal);
      const path = url`/v1/client/allocation/${id}/exec?namespace=${alloc.Namespace}&task=${task}`
        + url`&command=${JSON.stringify(wordsOf(command))}`;
      own.ending = await attach(terminal, path, own.run.signal, () => {
        own.state = 'open';
        page.redraw();
        terminal.focus();
      });
    } catch (error) {
      own.ending = messageOf(error);
    }
    own.state = 'ended';
    page.redraw();
  }

  function disconnect() {
    session?.run.abort();
    session = undefined;
    page.redraw();
  }

  page.show(`Terminal in ${id.slice(0, 8)}`, () => {
    if (!seen) return null;
    const alloc = seen, tasks = taskNames(alloc), task = chosen(page, 'task', tasks), active = session && session.state !== 'ended';
    /** @param {SubmitEvent} event */
    const onsubmit = event => {
      event.preventDefault();
      void connect(alloc, task);
    };
    return [
      allocHead(alloc, 'Terminal'),
      panel(`Terminal in ${task}`, active ? [h('span.quiet', null, session?.state === 'open' ? command : 'Connecting…'),
        button('Disconnect', disconnect)]
        : [tasks.length > 1 && choices(page, 'task', tasks), h('form.actions', { onsubmit },
          h('input.code', { 'aria-label': 'Command', value: command, required: true, oninput: (/** @type {Event} */ event) =>
            (command = valueOf(event)) }),
          h('button.primary', null, 'Connect'))],
      h('div', { role: 'alert' }, session?.ending && h('p.notice', null, session.ending)),
      session ? h('div.terminal', null, session.box) : empty('The command runs beside the task, and ends when you leave this view.')),
    ];
  });
}
