// Asks before a change, makes sure that it still applies, and says how it went.
import { ApiError, messageOf, statusOf } from './api.js';
import { create, fixed, h, render } from './dom.js';

/** @typedef {'asking'|'checking'|'sent'|'outdated'} Stage */

const TOAST_MS = 6000;
let toastTimer = 0;

/** @param {string} text @param {boolean} [stays] until the next one, or a click */
export function toast(text, stays) {
  const clear = () => render(fixed('toast'), null);
  render(fixed('toast'), h('p', { onclick: clear }, text));
  clearTimeout(toastTimer);
  if (!stays) toastTimer = setTimeout(clear, TOAST_MS);
}

/** @param {string} label @param {Props} props */
export const field = (label, props) => (props.type === 'checkbox'
  ? h('label.check', null, h('input', props), label) : h('label', null, label, h('input', props)));

/** @param {string} title @param {(dialog: HTMLDialogElement) => Child} body */
export function openDialog(title, body) {
  const dialog = /** @type {HTMLDialogElement} */ (create(h('dialog', { 'aria-label': title, onclose: () => dialog.remove() })));
  render(dialog, [h('h2', null, title), body(dialog)]);
  document.body.append(dialog);
  dialog.showModal();
  dialog.querySelector('input')?.select();
}

/** For a question's `check` to throw. @param {string} text */
export const changed = text => new ApiError(409, text);

/** What to say of a write that failed. @param {unknown} error */
export const failureOf = error => (error instanceof ApiError && [0, 502].includes(error.status)
  ? 'No answer came, so this may or may not have been done. Look before you try again.' : messageOf(error));

/**
 * `check` reads the thing again, and throws if it is no longer what the question was about. Only then does `act` send the
 * change, so nothing is sent to an agent that does not answer, and Cancel holds until then. A refusal is shown in the
 * dialog, which stays open with what was typed.
 * @template T
 * @param {{title: string, text: Child, verb: string, danger?: boolean, fields?: Child, done: string,
 *   check: (signal: AbortSignal) => Promise<T>, act: (form: FormData, present: T) => Promise<unknown>}} question
 */
export function ask({ title, text, verb, danger, fields, check, act, done }) {
  const foot = create(h('div.foot')), closed = new AbortController();
  /** @type {Stage} */
  let stage = 'asking';

  openDialog(title, dialog => {
    /** @param {Stage} next @param {string} [problem] */
    function enter(next, problem) {
      stage = next;
      render(foot, [
        h('div', { role: 'alert' }, problem && h('p.problem', null, problem),
          stage === 'checking' && h('p.notice.late', null, 'Waiting for the agent. Nothing has been sent yet.'),
          stage === 'sent' && h('p.notice.late', null, 'Sent, and waiting for the answer. Closing this does not take it back.')),
        h('div.actions', null,
          h('button', { type: 'button', onclick: () => dialog.close() }, ['sent', 'outdated'].includes(stage) ? 'Close' : 'Cancel'),
          h(danger ? 'button.primary.danger' : 'button.primary', { disabled: stage !== 'asking' }, verb)),
      ]);
    }

    /** @param {FormData} form */
    async function confirm(form) {
      try {
        enter('checking');
        const present = await check(closed.signal);
        if (!dialog.open) return;
        enter('sent');
        await act(form, present);
        enter('asking');
        dialog.close();
        toast(done);
      } catch (error) {
        const sent = stage === 'sent', problem = sent ? failureOf(error) : `${messageOf(error).replace(/\.?$/, '.')} Nothing was sent.`;
        enter([404, 409].includes(statusOf(error)) ? 'outdated' : 'asking', problem);
        if (sent && !dialog.open) toast(`${title} ${problem}`, true);
      }
    }

    dialog.addEventListener('close', () => {
      closed.abort();
      if (stage === 'sent') toast(`${title} That was sent, and has no answer yet.`, true);
    });
    enter('asking');
    return h('form', {
      onsubmit: (/** @type {SubmitEvent} */ event) => {
        event.preventDefault();
        if (stage === 'asking') void confirm(new FormData(/** @type {HTMLFormElement} */ (event.target)));
      },
    }, h('p.quiet', null, text), fields, foot);
  });
}
