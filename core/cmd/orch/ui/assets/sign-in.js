// Takes a token, once the agent has said that it knows it.
import { bodyOf, messageOf, send, setToken, token } from './api.js';
import { field, toast } from './dialog.js';
import { h } from './dom.js';
import { go } from './page.js';
import { button, facts } from './parts.js';

/** @typedef {{Name: string, AccessorID: string, Type: string, Policies: string[]|null, ExpirationTime: string|null}} Token */

/** @param {string} secret @returns {Promise<Token>} */
async function describe(secret) {
  if (!/^[!-~]+$/.test(secret)) throw new Error('That is not a token\'s secret.');
  return bodyOf(await send('/v1/acl/token/self', { secret }));
}

/** @param {import('./page.js').Page} page */
export function signInView(page) {
  /** @type {Token|undefined} */
  let known;
  let problem = '';

  /** @param {unknown} error */
  function refuse(error) {
    problem = messageOf(error);
    page.redraw();
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const secret = String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get('secret')).trim();
    describe(secret).then(({ Name }) => {
      setToken(secret);
      toast(Name ? `Signed in as ${Name}.` : 'Signed in.');
      go(page.choice('back').startsWith('/ui/') ? page.choice('back') : '/ui/');
    }, refuse);
  }

  function signOut() {
    setToken('');
    go('/ui/sign-in');
  }

  if (token()) {
    describe(token()).then(answer => {
      known = answer;
      page.redraw();
    }, refuse);
  }
  page.show('Sign in', () => h('form.alone', { onsubmit },
    h('h1', null, token() ? 'Your token' : 'Sign in'),
    known && facts({ Name: known.Name, Type: known.Type, Policies: known.Policies?.join(', '), Expires: known.ExpirationTime }),
    h('p.quiet', null, 'The token is kept in this tab only, and is sent only to this agent.'),
    field('Secret ID', { name: 'secret', type: 'password', autocomplete: 'off', required: true }),
    h('div', { role: 'alert' }, problem && h('p.problem', null, problem)),
    h('div.actions', null, token() && button('Sign out', signOut), h('button.primary', null, 'Sign in'))));
  document.querySelector('input')?.focus();
}
