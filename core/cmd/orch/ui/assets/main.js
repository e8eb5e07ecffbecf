// The frame of the page: its addresses, its navigation and its keys.
import { messageOf, token } from './api.js';
import { watchConnection } from './connection.js';
import { openDialog, toast } from './dialog.js';
import { fixed, h, render } from './dom.js';
import { Page, go, refusal } from './page.js';
import { button } from './parts.js';
import { redeemOneTimeToken, signInView } from './views/sign-in.js';

const TABS = [
  { name: 'Cluster', path: '/ui/', key: 'c' },
  { name: 'Jobs', path: '/ui/jobs', key: 'j' },
  { name: 'Waiting', path: '/ui/waiting', key: 'w' },
  { name: 'History', path: '/ui/history', key: 'h' },
  { name: 'Services', path: '/ui/services', key: 'e' },
  { name: 'Variables', path: '/ui/variables', key: 'v' },
  { name: 'Nodes', path: '/ui/clients', key: 'n' },
  { name: 'Volumes', path: '/ui/volumes', key: 'o' },
  { name: 'Devices', path: '/ui/devices', key: 'd' },
  { name: 'Quotas', path: '/ui/quotas', key: 'q' },
  { name: 'Plugins', path: '/ui/plugins', key: 'p' },
];
const PLACES = [...TABS, { name: 'Run a job', path: '/ui/run', key: 'r' }, { name: 'Search everything', path: '/ui/search', key: 's' }];

/** @typedef {(page: Page, ...parts: string[]) => void} View */

/**
 * The first that matches counts. Those of jobs, allocations and nodes are the addresses that Nomad's command line prints.
 * @type {[RegExp, string, () => Promise<View>][]}
 */
const VIEWS = [
  [/^$/, 'Cluster', async () => (await import('./views/cluster.js')).clusterView],
  [/^jobs$/, 'Jobs', async () => (await import('./views/jobs.js')).jobsView],
  [/^jobs\/([^/@]+)(?:@([^/]+))?\/versions$/, 'Jobs', async () => (await import('./views/versions.js')).versionsView],
  [/^jobs\/([^/@]+)(?:@([^/]+))?(?:\/.*)?$/, 'Jobs', async () => (await import('./views/job.js')).jobView],
  [/^allocations\/([^/]+)\/fs$/, 'Jobs', async () => (await import('./views/files.js')).filesView],
  [/^allocations\/([^/]+)\/terminal$/, 'Jobs', async () => (await import('./views/terminal.js')).terminalView],
  [/^allocations\/([^/]+)(?:\/.*)?$/, 'Jobs', async () => (await import('./views/alloc.js')).allocView],
  [/^run$/, 'Jobs', async () => (await import('./views/run.js')).runView],
  [/^waiting$/, 'Waiting', async () => (await import('./views/waiting.js')).waitingView],
  [/^history$/, 'History', async () => (await import('./views/history.js')).historyView],
  [/^services$/, 'Services', async () => (await import('./views/services.js')).servicesView],
  [/^services\/([^/@]+)(?:@([^/]+))?$/, 'Services', async () => (await import('./views/services.js')).serviceView],
  [/^variables$/, 'Variables', async () => (await import('./views/variables.js')).variablesView],
  [/^variables\/var\/([^@]+)(?:@([^/]+))?$/, 'Variables', async () => (await import('./views/variables.js')).variableView],
  [/^clients$/, 'Nodes', async () => (await import('./views/nodes.js')).nodesView],
  [/^clients\/([^/]+)$/, 'Nodes', async () => (await import('./views/node.js')).nodeView],
  [/^volumes$/, 'Volumes', async () => (await import('./views/volumes.js')).volumesView],
  [/^volumes\/([^/@]+)(?:@([^/]+))?$/, 'Volumes', async () => (await import('./views/volumes.js')).volumeView],
  [/^devices$/, 'Devices', async () => (await import('./views/devices.js')).devicesView],
  [/^quotas$/, 'Quotas', async () => (await import('./views/quotas.js')).quotasView],
  [/^plugins$/, 'Plugins', async () => (await import('./views/plugins.js')).pluginsView],
  [/^plugins\/([^/]+)$/, 'Plugins', async () => (await import('./views/plugins.js')).pluginView],
  [/^search$/, '', async () => (await import('./views/search.js')).searchView],
  [/^(?:sign-in|settings\/tokens)$/, '', async () => signInView],
];

/** To load every module takes longer than to draw a view, so the others are loaded this long after the first. */
const OTHER_VIEWS_MS = 1000;
/** By the function that loads each. @type {Map<() => Promise<View>, View>} */
const views = new Map();
/** @param {() => Promise<View>} load */
const fetchView = async load => views.set(load, await load());

const THEME_KEY = 'orch.theme';
/** @type {Page|undefined} */
let page;

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.theme = dark ? 'light' : 'dark';
  localStorage.setItem(THEME_KEY, root.theme);
  page?.redraw();
}

function showKeys() {
  const keys = [...PLACES.map(place => [`g ${place.key}`, place.name]), ['/', 'Search this list, or else everything'],
    ['j k', 'Next and previous row'], ['← → ↑ ↓', 'Move on the map'], ['Enter', 'Open'], ['?', 'These keys']];
  openDialog('Keys', dialog => [
    h('dl.keys', null, keys.map(([key, what]) =>
      [h('dt', null, key.split(' ').map(each => h('kbd', null, each))), h('dd', null, what)])),
    h('div.actions', null, button('Close', () => dialog.close())),
  ]);
}

/** @param {string} current */
function drawTop(current) {
  render(fixed('top'), [
    h('a.brand', { href: '/ui/' }, h('img', { src: new URL('icon.svg', import.meta.url), alt: '' }), 'orch'),
    h('nav', null, TABS.map(({ name, path }) => h('a', { href: path, 'aria-current': name === current && 'page' }, name))),
    h('div.actions', null, h('a.button.plain', { href: '/ui/search' }, 'Search'),
      button('Keys', showKeys, 'plain.wide'), button('Theme', switchTheme, 'plain'),
      h('a.button.plain', { href: '/ui/sign-in' }, token() ? 'Token' : 'Sign in')),
  ]);
}

const notLoaded = () => h('section.alone', null, h('h1', null, 'This view could not be loaded'),
  h('p.quiet', null, 'The agent did not answer, or has been upgraded.'), button('Reload', () => location.reload(), 'primary'));

function route() {
  page?.leave();
  page = new Page();
  document.querySelector('dialog')?.close();
  render(fixed('view'), null);
  const path = location.pathname.replace(/^\/ui\/?|\/$/g, '');
  const [pattern, tab, load] = VIEWS.find(([each]) => each.test(path)) ?? [];
  const view = load && views.get(load), { signal } = page;
  drawTop(tab ?? '');
  if (load && !view) {
    page.redraw();
    fetchView(load).then(() => signal.aborted || route(), () => signal.aborted || page?.show('Not loaded', notLoaded));
    return;
  }
  try {
    const parts = pattern?.exec(path)?.slice(1).filter(Boolean).map(decodeURIComponent);
    if (parts) return view?.(page, ...parts);
  } catch (error) {
    if (!(error instanceof URIError)) throw error;
  }
  page.show('Not found', () => refusal(404, `There is nothing at ${location.pathname}.`));
}

/** @param {number} step */
function focusRow(step) {
  const rows = [...fixed('view').querySelectorAll('tbody tr')].filter(row => row.querySelector('a'));
  const at = rows.findIndex(row => row.contains(document.activeElement));
  rows[Math.max(0, at + step)]?.querySelector('a')?.focus();
}

let afterG = false;
addEventListener('keydown', event => {
  const typing = event.target instanceof Element && event.target.closest('input, textarea, select, dialog');
  if (event.key === 'Escape' && typing && !typing.closest('dialog, .terminal')) {
    // The browser would empty a search field.
    event.preventDefault();
    fixed('view').focus({ preventScroll: true });
  }
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const path = afterG && PLACES.find(place => place.key === event.key)?.path;
  /** @type {HTMLElement|null} */
  const field = document.querySelector('[type=search]');
  afterG = event.key === 'g';
  if (path) go(path);
  else if (event.key === '/' && field) field.focus();
  else if (event.key === '/') go('/ui/search');
  else if (event.key === 'j' || event.key === 'k') focusRow(event.key === 'j' ? 1 : -1);
  else if (event.key === '?') showKeys();
  else return;
  event.preventDefault();
});

addEventListener('click', event => {
  const link = event.target instanceof Element && event.target.closest('a');
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
});

addEventListener('popstate', () => {
  scrollTo(0, 0);
  fixed('view').focus({ preventScroll: true });
  route();
});

// A page that the browser kept for Back has old figures, and may have had another token.
addEventListener('pageshow', event => event.persisted && route());
watchConnection(resumed => {
  if (resumed) page?.reload();
  page?.redraw();
});
addEventListener('resize', () => page?.redraw());
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => page?.redraw());
document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? '';
redeemOneTimeToken().catch(error => toast(messageOf(error), true)).then(route);
setTimeout(() => Promise.allSettled(VIEWS.map(([, , load]) => fetchView(load))), OTHER_VIEWS_MS);
