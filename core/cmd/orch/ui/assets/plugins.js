// Plugins and their health: over all nodes, and on the agent that serves the page.
import { get, orNull } from './api.js';
import { h } from './dom.js';
import { byText } from './format.js';
import { breakdown, nodeLink, panel, status, table, title } from './parts.js';

/** @param {AgentPlugin} plugin */
const stateOf = plugin => (!plugin.Enabled ? 'disabled' : plugin.Healthy ? 'healthy' : plugin.Version ? 'unhealthy' : 'failed');

/** @param {{Kind: string, Name: string}} a @param {{Kind: string, Name: string}} b */
const byKind = (a, b) => byText(a.Kind, b.Kind) || byText(a.Name, b.Name);

/** @param {import('./page.js').Page} page */
export function pluginsView(page) {
  /** @type {{tallies: PluginTally[], own: AgentPlugin[]|null}|undefined} */
  let seen;
  page.watch(() => '/v1/nodes/plugins', async (/** @type {PluginTally[]} */ tallies, signal) => {
    seen = { tallies, own: await get('/v1/agent/plugins', signal).catch(orNull) };
  }, '10s');

  page.show('Plugins', () => seen && [
    title('Plugins'),
    panel('On the nodes that are up', null, table(seen.tallies.sort(byKind), {
      Plugin: each => each.Name,
      'Kind.wide': each => each.Kind,
      Nodes: each => breakdown({ healthy: each.Healthy, unhealthy: each.Unhealthy, 'not detected': each.Undetected }),
      'Problems.prose': each => each.Problems.map(({ NodeID, NodeName, Text }) => h('div', null, nodeLink(NodeID, NodeName), `: ${Text}`)),
    }, { none: 'No node is up.' })),
    panel('On this agent', null, table(seen.own?.sort(byKind) ?? [], {
      Plugin: each => each.Name,
      'Kind.wide': each => each.Kind,
      'Version.wide': each => each.Version,
      State: each => status(stateOf(each)),
      'About.prose': each => [each.Summary, h('div.quiet', null, each.Error || each.Note)],
    }, { none: seen.own ? 'It has none.' : 'They cannot be read with this token.' })),
  ]);
}
