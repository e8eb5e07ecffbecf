// Variables. A value is in the page only once the user asks for it.
import { get, orNull, put, remove, statusOf, url } from '../api.js';
import { ask, changed, field } from '../dialog.js';
import { create, h } from '../dom.js';
import { count } from '../format.js';
import { go } from '../page.js';
import { button, facts, firstRows, panel, search, searcher, status, table, title, when } from '../parts.js';

/** @typedef {import('../page.js').Page} Page */

/** @param {string} path @param {string} namespace */
export const variablePath = (path, namespace) => url`/ui/variables/var/${path}@${namespace}`.replaceAll('%2F', '/');
/** @param {{Path: string, Namespace: string}} variable */
const routeOf = ({ Path, Namespace }) => url`/v1/var/${Path}?namespace=${Namespace}`.replaceAll('%2F', '/');

/** For `catch`. The agent refuses a check-and-set with the variable itself, which is not for an error message. @param {string} text */
const conflict = text => (/** @type {unknown} */ error) => {
  throw statusOf(error) === 409 ? changed(text) : error;
};

/** @param {string} value */
const valueField = value => h('label', null, 'Value', h('textarea', { name: 'value', rows: 4, spellcheck: 'false', autocomplete: 'off' },
  value));

/** @param {string} namespace */
const add = namespace => ask({
  title: 'New variable', text: 'More items can be added to it afterwards.', verb: 'Create', done: 'The variable is created.',
  fields: [field('Path', { name: 'path', required: true, placeholder: 'nomad/jobs/web' }),
    field('Namespace', { name: 'namespace', required: true, value: namespace }), field('Key', { name: 'key', required: true }),
      create(valueField(''))],
  check: signal => get('/v1/namespaces', signal).catch(orNull),
  act: async form => {
    const name = { Path: String(form.get('path')), Namespace: String(form.get('namespace')) };
    await put(`${routeOf(name)}&cas=0`, { Items: { [String(form.get('key'))]: form.get('value') } }).catch(error => {
      throw statusOf(error) === 409 ? new Error(`${name.Path} exists already.`) : error;
    });
    go(variablePath(name.Path, name.Namespace));
  },
});

/** @param {Page} page */
export function variablesView(page) {
  /** @type {Variable[]|undefined} */
  let seen;
  page.watch(() => '/v1/vars?namespace=*', (/** @type {Variable[]} */ answer) => (seen = answer));

  page.show('Variables', () => {
    if (!seen) return null;
    const all = seen, matches = searcher(page), found = all.filter(each => matches(each.Path, each.Namespace));
    return [
      title('Variables', h('span.quiet', null, count(found.length)),
        [search(page, 'Search paths'), button('New variable', () => add(all[0]?.Namespace ?? 'default'), 'primary')]),
      h('section.panel', null, firstRows(page, found, first => table(first, {
        'Path.name': each => h('a', { href: variablePath(each.Path, each.Namespace) }, each.Path),
        'Namespace.name': each => each.Namespace,
        Changed: each => when(each.ModifyTime),
      }, { key: routeOf, none: all.length ? 'No variable matches.' : 'There are no variables that this token may list.' }))),
    ];
  });
}

/** @param {Variable} variable */
function actionsOf(variable) {
  const route = `${routeOf(variable)}&cas=${variable.ModifyIndex}`, items = variable.Items ?? {};
  const outdated = `${variable.Path} has been changed or locked since you opened this.`;
  /** @param {AbortSignal} signal */
  async function check(signal) {
    /** @type {Variable} */
    const now = await get(routeOf(variable), signal);
    if (now.ModifyIndex !== variable.ModifyIndex) throw changed(outdated);
  }
  /** @param {Record<string, unknown>} Items */
  const write = Items => put(route, { Items }).catch(conflict(outdated));
  const text = 'Tasks whose templates read it are changed as their change_mode says.';
  return {
    /** @param {string} [key] */
    edit: key => ask({
      title: key ? `Change ${key}` : 'Add an item', text, verb: 'Save', done: `${variable.Path} is saved.`, check,
      fields: [!key && field('Key', { name: 'key', required: true }), create(valueField(key ? items[key] : ''))],
      act: async form => {
        const name = key ?? String(form.get('key'));
        if (!key && Object.hasOwn(items, name)) throw new Error(`It has an item ${name} already.`);
        return write({ ...items, [name]: form.get('value') });
      },
    }),
    /** @param {string} key */
    drop: key => ask({
      title: `Remove ${key}?`, text, verb: 'Remove', danger: true, done: `${key} is removed.`, check,
      act: () => write(Object.fromEntries(Object.entries(items).filter(([name]) => name !== key))),
    }),
    destroy: () => ask({
      title: `Delete ${variable.Path}?`, text: 'All of its items are lost.', verb: 'Delete', danger: true,
        done: `${variable.Path} is deleted.`, check,
      act: () => remove(route).then(() => go('/ui/variables'), conflict(outdated)),
    }),
  };
}

/** @param {Page} page @param {string} Path */
export function variableView(page, Path, Namespace = 'default') {
  /** @type {Variable|undefined} */
  let variable;
  let shown = false;
  page.watch(() => routeOf({ Path, Namespace }), (/** @type {Variable} */ answer) => (variable = answer));

  function toggle() {
    shown = !shown;
    page.redraw();
  }

  page.show(Path, () => {
    if (!variable) return null;
    const { edit, drop, destroy } = actionsOf(variable), items = Object.entries(variable.Items ?? {});
    return [
      title(Path, variable.Lock && status('waiting', 'locked'), button('Delete', destroy, 'danger')),
      facts({ Namespace, Created: when(variable.CreateTime), Changed: when(variable.ModifyTime) }),
      panel('Items', [button(shown ? 'Hide values' : 'Show values', toggle), button('Add an item', () => edit())], table(items, {
        'Key.name': ([key]) => key,
        'Value.code.prose.kept': ([, value]) => (shown ? value : '••••••••'),
        '.number.badges': ([key]) => [button('Change', () => edit(key), 'small'), items.length > 1 && button('Remove', () => drop(key),
          'small')],
      }, { key: ([key]) => key, none: 'It has none.' })),
    ];
  });
}
