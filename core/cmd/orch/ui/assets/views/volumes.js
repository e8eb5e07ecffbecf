// Host volumes: those that were created through the API, and those of the nodes' configuration.
import { get, orNull, rowsOf, url } from '../api.js';
import { h } from '../dom.js';
import { byText, bytes } from '../format.js';
import { facts, firstRows, nodeLink, panel, search, searcher, status, table, title, when } from '../parts.js';
import { allocTable } from './alloc.js';

/** @typedef {import('../page.js').Page} Page */
/** @typedef {{ID: string, Name: string, Up: boolean, Volume: string, Path: string, ReadOnly: boolean, Dynamic: boolean}} NodeVolume */

const EVERY_MS = 2000;

/** @param {string} id @param {string} namespace */
export const volumePath = (id, namespace) => url`/ui/volumes/${id}@${namespace}`;

/** @param {Page} page */
export function volumesView(page) {
  /** Each is null if the token may not read it. @type {{created: HostVolume[]|null, onNodes: NodeVolume[]|null}|undefined} */
  let seen;
  page.poll(async signal => {
    /** @type {[HostVolume[]|null, Columns|null]} */
    const [created, columns] = await Promise.all([get('/v1/volumes?type=host&namespace=*', signal).catch(orNull),
      get('/v1/nodes/volumes', signal).catch(orNull)]);
    /** @type {NodeVolume[]|null} */
    const onNodes = columns && rowsOf(columns);
    seen = { created, onNodes: onNodes && onNodes.sort((a, b) => byText(a.Volume, b.Volume) || byText(a.Name, b.Name)) };
  }, EVERY_MS);

  page.show('Volumes', () => {
    if (!seen) return null;
    const { created, onNodes } = seen, matches = searcher(page), names = new Map(onNodes?.map(each => [each.ID, each.Name]));
    /** @param {unknown[]|null} all */
    const none = all => (!all ? 'They cannot be read with this token.' : page.choice('q') ? 'None matches.' : 'There are none.');
    return [
      title('Volumes', null, search(page, 'Search volumes')),
      panel('Created with "orch volume"', null,
        firstRows(page, (created ?? []).filter(each => matches(each.Name, each.Namespace, each.ID)), first => table(first, {
          'Volume.name': each => h('a', { href: volumePath(each.ID, each.Namespace) }, each.Name),
          State: each => status(each.State),
          'Node.name': each => nodeLink(each.NodeID, names.get(each.NodeID) ?? ''),
          'Namespace.wide': each => each.Namespace,
          'Plugin.wide': each => each.PluginID,
          'Capacity.number.wide': each => each.CapacityBytes > 0 && bytes(each.CapacityBytes),
        }, { key: each => each.ID, none: none(created) }))),
      panel('In the nodes\' configuration', null, firstRows(page, (onNodes ?? [])
        .filter(each => !each.Dynamic && matches(each.Volume, each.Name, each.Path)),
          first => table(first, {
        'Volume.name': each => each.Volume,
        'Node.name': each => nodeLink(each.ID, each.Name),
        'State.badges': each => [status(each.Up ? 'ready' : 'down'), each.ReadOnly && status('read-only')],
        'Path.code.wide.name': each => each.Path,
      }, { key: each => `${each.ID}/${each.Volume}`, none: none(onNodes) }))),
    ];
  });
}

/** @param {Page} page @param {string} id */
export function volumeView(page, id, namespace = 'default') {
  /** @type {HostVolume|undefined} */
  let volume;
  page.poll(async signal => (volume = await get(url`/v1/volume/host/${id}?namespace=${namespace}`, signal)), EVERY_MS);

  page.show('Volume', () => volume && [
    title(volume.Name, status(volume.State)),
    facts({ ID: h('span.code', null, volume.ID), Namespace: volume.Namespace, Node: nodeLink(volume.NodeID, ''), Plugin: volume.PluginID,
      Path: volume.HostPath && h('span.code', null, volume.HostPath), Capacity: volume.CapacityBytes > 0 && bytes(volume.CapacityBytes),
      Access: volume.RequestedCapabilities?.map(each => each.AccessMode).join(', '), Created: when(volume.CreateTime) }),
    volume.StateDescription && h('p.notice', null, volume.StateDescription),
    panel('Used by', null, allocTable(volume.Allocations ?? [], 'job', 'No allocation uses it.')),
  ]);
}
