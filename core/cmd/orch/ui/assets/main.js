// The frame of the page: its addresses, its navigation and its keys.
import { allocView } from './alloc.js';
import { token } from './api.js';
import { clusterView } from './cluster.js';
import { openDialog } from './dialog.js';
import { fixed, h, render } from './dom.js';
import { jobView } from './job.js';
import { jobsView } from './jobs.js';
import { nodeView } from './node.js';
import { nodesView } from './nodes.js';
import { Page, go, refusal } from './page.js';
import { button } from './parts.js';
import { pluginsView } from './plugins.js';
import { quotasView } from './quotas.js';
import { runView } from './run.js';
import { signInView } from './sign-in.js';
import { waitingView } from './waiting.js';

const TABS = [
  { name: 'Cluster', path: '/ui/', key: 'c' },
  { name: 'Jobs', path: '/ui/jobs', key: 'j' },
  { name: 'Nodes', path: '/ui/clients', key: 'n' },
  { name: 'Waiting', path: '/ui/waiting', key: 'w' },
  { name: 'Quotas', path: '/ui/quotas', key: 'q' },
  { name: 'Plugins', path: '/ui/plugins', key: 'p' },
];

/**
 * Those of jobs, allocations and nodes are the addresses that Nomad's command line prints.
 * @type {[RegExp, string, (page: Page, ...parts: string[]) => void][]}
 */
const VIEWS = [
  [/^$/, 'Cluster', clusterView],
  [/^jobs$/, 'Jobs', jobsView],
  [/^jobs\/([^/@]+)(?:@([^/]+))?(?:\/.*)?$/, 'Jobs', jobView],
  [/^allocations\/([^/]+)(?:\/.*)?$/, 'Jobs', allocView],
  [/^run$/, 'Jobs', runView],
  [/^clients$/, 'Nodes', nodesView],
  [/^clients\/([^/]+)$/, 'Nodes', nodeView],
  [/^waiting$/, 'Waiting', waitingView],
  [/^quotas$/, 'Quotas', quotasView],
  [/^plugins$/, 'Plugins', pluginsView],
  [/^(?:sign-in|settings\/tokens)$/, '', signInView],
];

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
  const keys = [...TABS.map(tab => [`g ${tab.key}`, tab.name]), ['g r', 'Run a job'], ['/', 'Search this list'],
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
    h('a.brand', { href: '/ui/' }, h('img', { src: '/ui/assets/icon.svg', alt: '' }), 'orch'),
    h('nav', null, TABS.map(({ name, path }) => h('a', { href: path, 'aria-current': name === current && 'page' }, name))),
    h('div.actions', null, button('Keys', showKeys, 'plain.wide'), button('Theme', switchTheme, 'plain'),
      h('a.button.plain', { href: '/ui/sign-in' }, token() ? 'Token' : 'Sign in')),
  ]);
}

function route() {
  page?.leave();
  page = new Page();
  document.querySelector('dialog')?.close();
  render(fixed('view'), null);
  const path = location.pathname.replace(/^\/ui\/?|\/$/g, '');
  const [pattern, tab, view] = VIEWS.find(([each]) => each.test(path)) ?? [];
  drawTop(tab ?? '');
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
  const typing = event.target instanceof Element && event.target.closest('input, textarea, dialog');
  if (event.key === 'Escape' && typing && !typing.closest('dialog')) fixed('view').focus({ preventScroll: true });
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const path = afterG && (event.key === 'r' ? '/ui/run' : TABS.find(tab => tab.key === event.key)?.path);
  afterG = event.key === 'g';
  if (path) go(path);
  else if (event.key === '/') /** @type {HTMLElement|null} */ (document.querySelector('[type=search]'))?.focus();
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

addEventListener('resize', () => page?.redraw());
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => page?.redraw());
document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? '';
route();
