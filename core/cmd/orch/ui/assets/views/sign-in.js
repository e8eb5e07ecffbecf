// Takes a token, once the agent has said that it knows it, or gets one by way of an OIDC provider.
import { bodyOf, get, messageOf, put, send, setToken, token } from '../api.js';
import { field, toast } from '../dialog.js';
import { h } from '../dom.js';
import { go } from '../page.js';
import { button, facts } from '../parts.js';

/** @typedef {{Name: string, AccessorID: string, Type: string, Policies: string[]|null, ExpirationTime: string|null}} Token */

const FLOW_KEY = 'orch.sign-in';
/** Nomad's, so that a provider's list of allowed addresses need not change. */
const REDIRECT_PATH = '/ui/settings/tokens';

/** @param {string} method @param {string} back */
async function visitProvider(method, back) {
  const flow = {
    AuthMethodName: method,
    RedirectURI: location.origin + REDIRECT_PATH,
    ClientNonce: crypto.getRandomValues(new Uint32Array(4)).join('-'),
  };
  /** @type {{AuthURL: string}} */
  const { AuthURL } = await put('/v1/acl/oidc/auth-url', flow);
  sessionStorage.setItem(FLOW_KEY, JSON.stringify({ flow, back }));
  location.assign(AuthURL);
}

/** @param {URLSearchParams} query what the provider sent back @returns {Promise<{secret: string, back: string}>} */
async function finishVisit(query) {
  const { flow, back } = JSON.parse(sessionStorage.getItem(FLOW_KEY) ?? '{}');
  sessionStorage.removeItem(FLOW_KEY);
  if (!flow) throw new Error('This tab has begun no sign-in.');
  if (query.has('error')) throw new Error(`The provider refused: ${query.get('error_description') ?? query.get('error')}`);
  /** @type {{SecretID: string}} */
  const { SecretID } = await put('/v1/acl/oidc/complete-auth',
    { ...flow, State: query.get('state'), Code: query.get('code'), Iss: query.get('iss') });
  return { secret: SecretID, back };
}

/** Trades the one-time token that `orch ui -authenticate` puts in the address, if there is one, for a lasting one. */
export async function redeemOneTimeToken() {
  const address = new URL(location.href), OneTimeSecretID = address.searchParams.get('ott');
  if (!OneTimeSecretID) return;
  address.searchParams.delete('ott');
  history.replaceState(null, '', address);
  /** @type {{Token: Token & {SecretID: string}}} */
  const { Token } = await bodyOf(await send('/v1/acl/token/onetime/exchange',
    { method: 'PUT', body: { OneTimeSecretID }, secret: '' }));
  keep(Token.SecretID, Token);
}

/** @param {string} secret @param {Token} described */
function keep(secret, { Name }) {
  setToken(secret);
  toast(Name ? `Signed in as ${Name}.` : 'Signed in.');
}

/** @param {string} secret @returns {Promise<Token>} */
async function describe(secret) {
  if (!/^[!-~]+$/.test(secret)) throw new Error('That is not a token\'s secret.');
  return bodyOf(await send('/v1/acl/token/self', { secret }));
}

/** @param {import('../page.js').Page} page */
export function signInView(page) {
  /** @type {Token|undefined} */
  let known;
  let problem = '';
  /** @type {{Name: string, Type: string}[]} */
  let methods = [];

  /** @param {unknown} error */
  function refuse(error) {
    problem = messageOf(error);
    page.redraw();
  }

  /** @param {{secret: string, back: string}} result */
  async function accept({ secret, back }) {
    keep(secret, await describe(secret));
    go(back.startsWith('/ui/') ? back : '/ui/');
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const secret = String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get('secret')).trim();
    accept({ secret, back: page.choice('back') }).catch(refuse);
  }

  function signOut() {
    setToken('');
    go('/ui/sign-in');
  }

  const query = new URLSearchParams(location.search);
  if (query.has('state')) {
    history.replaceState(null, '', '/ui/sign-in');
    finishVisit(query).then(accept).catch(refuse);
  }
  // Without ACLs there is no list, and then no button.
  get('/v1/acl/auth-methods').then(all => {
    methods = /** @type {typeof methods} */ (all).filter(method => method.Type === 'OIDC');
    if (methods.length) page.redraw();
  }, () => {});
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
    h('div.actions', null, methods.map(({ Name }) =>
      button(`Sign in with ${Name}`, () => visitProvider(Name, page.choice('back')).catch(refuse)))),
    field('Secret ID', { name: 'secret', type: 'password', autocomplete: 'off', required: true }),
    h('div', { role: 'alert' }, problem && h('p.problem', null, problem)),
    h('div.actions', null, token() && button('Sign out', signOut), h('button.primary', null, 'Sign in'))));
  document.querySelector('input')?.focus();
}
