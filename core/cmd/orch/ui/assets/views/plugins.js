// Plugins and their health: over all nodes, and on the agent that serves the page.
import { get, orNull, rowsOf, url } from '../api.js';
import { h } from '../dom.js';
import { byText, count } from '../format.js';
import { breakdown, choices, chosen, firstRows, nodeLink, panel, search, searcher, status, table, title } from '../parts.js';

/** @typedef {{ID: string, Name: string, State: string, Text: string}} Finding */

const WORST_FIRST = ['unhealthy', 'not detected', 'not installed', 'healthy'];
const HEALTHS = ['not healthy', 'healthy', 'all'];

/** @param {PluginTally} tally */
function problems({ Name, Problems, Unhealthy, Undetected, Absent }) {
  const more = Unhealthy + Undetected + Absent - Problems.length;
  // Nodes often share a reason.
  const reasons = [...new Set(Problems.map(problem => problem.Text))];
  return [
    reasons.map(text => h('div', null, Problems.filter(problem => problem.Text === text)
      .map(({ NodeID, NodeName }, at) => [at > 0 && ', ', nodeLink(NodeID, NodeName)]), text && h('span.quiet', null, `: ${text}`))),
    more > 0 && h('a', { href: url`/ui/plugins/${Name}` }, Problems.length ? `and ${count(more)} more` : 'See which'),
  ];
}

/** @param {AgentPlugin} plugin */
const stateOf = plugin => (!plugin.Enabled ? 'disabled' : plugin.Healthy ? 'healthy' : plugin.Version ? 'unhealthy' : 'failed');

/** @param {{Kind: string, Name: string}} a @param {{Kind: string, Name: string}} b */
const byKind = (a, b) => byText(a.Kind, b.Kind) || byText(a.Name, b.Name);

/** @param {import('../page.js').Page} page */
export function pluginsView(page) {
  /** @type {{tallies: PluginTally[], own: AgentPlugin[]|null}|undefined} */
  let seen;
  page.watch(() => '/v1/nodes/plugins', async (/** @type {PluginTally[]} */ tallies, signal) => {
    seen = { tallies, own: await get('/v1/agent/plugins', signal).catch(orNull) };
  }, '10s');

  page.show('Plugins', () => seen && [
    title('Plugins'),
    panel('On the nodes that are up', null, table(seen.tallies.sort(byKind), {
      Plugin: each => h('a', { href: url`/ui/plugins/${each.Name}` }, each.Name),
      'Kind.wide': each => each.Kind,
      Nodes: each =>
        breakdown({ healthy: each.Healthy, unhealthy: each.Unhealthy, 'not detected': each.Undetected, 'not installed': each.Absent }),
      'Where it is not healthy.prose': problems,
    }, { none: 'No node is up.' })),
    panel('On this agent', null, table(seen.own?.sort((a, b) => Number(b.Enabled) - Number(a.Enabled) || byKind(a, b)) ?? [], {
      Plugin: each => each.Name,
      'Kind.wide': each => each.Kind,
      'Version.wide': each => each.Version,
      State: each => status(stateOf(each)),
      'About.prose': each => [each.Summary, h('div.quiet', null, each.Error || each.Note)],
    }, { none: seen.own ? 'It has none.' : 'They cannot be read with this token.' })),
  ]);
}

/** One plugin on each node that is up. @param {import('../page.js').Page} page @param {string} name */
export function pluginView(page, name) {
  /** @type {Finding[]|undefined} */
  let findings;
  page.watch(() => url`/v1/nodes/plugins?name=${name}`, (/** @type {Columns} */ answer) => {
    findings = /** @type {Finding[]} */ (rowsOf(answer))
      .sort((a, b) => WORST_FIRST.indexOf(a.State) - WORST_FIRST.indexOf(b.State) || byText(a.Name, b.Name));
  });

  page.show(name, () => {
    if (!findings) return null;
    const matches = searcher(page), all = findings.filter(each => matches(each.Name, each.State, each.Text));
    /** @type {Record<string, Finding[]>} */
    const lists = { all, healthy: all.filter(each => each.State === 'healthy'),
      'not healthy': all.filter(each => each.State !== 'healthy') };
    const counts = Object.fromEntries(HEALTHS.map(health => [health, lists[health].length]));
    return [
      title(name, h('span.quiet', null, 'on the nodes that are up'),
        [search(page, 'Search nodes, reasons'), choices(page, 'health', HEALTHS, undefined, counts)]),
      h('section.panel', null, firstRows(page, lists[chosen(page, 'health', HEALTHS)], first => table(first, {
        'Node.name': each => nodeLink(each.ID, each.Name),
        State: each => status(each.State),
        'Reason.prose': each => each.Text,
      }, { key: each => each.ID, none: 'No node matches.' }))),
    ];
  });
}
