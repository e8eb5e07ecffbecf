// Asks before a change, and says how it went.
import { messageOf } from './api.js';
import { create, fixed, h, render } from './dom.js';

const TOAST_MS = 6000;
let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  render(fixed('toast'), h('p', null, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(fixed('toast'), null), TOAST_MS);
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

/**
 * A refusal is shown in the dialog, which stays open with what was typed.
 * @param {{title: string, text: string, verb: string, danger?: boolean, fields?: Child,
 *   act: (form: FormData) => Promise<unknown>, done: string}} question
 */
export function ask({ title, text, verb, danger, fields, act, done }) {
  const problem = create(h('div', { role: 'alert' }));
  let busy = false;
  openDialog(title, dialog => h('form', {
    onsubmit: async (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      if (busy) return;
      busy = true;
      try {
        await act(new FormData(/** @type {HTMLFormElement} */ (event.target)));
        dialog.close();
        toast(done);
      } catch (error) {
        render(problem, h('p.problem', null, messageOf(error)));
      }
      busy = false;
    },
  }, h('p.quiet', null, text), fields, problem, h('div.actions', null,
    h('button', { type: 'button', onclick: () => dialog.close() }, 'Cancel'),
    h(danger ? 'button.primary.danger' : 'button.primary', null, verb))));
}
