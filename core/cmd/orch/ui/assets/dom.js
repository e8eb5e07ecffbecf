// Describes elements, and changes the document to match. A string only ever becomes a text node or an attribute's value.
// Elements are changed in place, so that focus, selection and scrolling outlast a live update.

/**
 * @param {string} selector a tag, and perhaps classes: "td.number"
 * @param {Props|null} [props] attributes, `on...` handlers, `--custom` properties, and a `key` for a row that may move
 * @param {...Child} children
 * @returns {Shape}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split('.');
  return { tag, props: { class: classes.join(' ') || null, ...props }, children: flatten(children) };
}

/** @param {Child} child @returns {Shape['children']} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (child === false || child === null || child === undefined || child === '') return [];
  return [typeof child === 'number' ? String(child) : /** @type {Shape|Element|string} */ (child)];
}

/** @type {WeakMap<Node, Shape>} */
const shapes = new WeakMap();
/** Those that were given as elements, and so are never made into another. @type {WeakSet<Node>} */
const owned = new WeakSet();

const SVG_TAGS = ['svg', 'path'];

/** @param {HTMLElement} element @param {Shape} shape */
function update(element, shape) {
  const before = shapes.get(element)?.props ?? {};
  for (const name of Object.keys({ ...before, ...shape.props })) {
    const value = shape.props[name] ?? false;
    if (value === before[name] || name === 'key') continue;
    if (name.startsWith('on')) Reflect.set(element, name, value || null);
    else if (name.startsWith('--')) element.style.setProperty(name, String(value));
    else if (value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? '' : String(value));
  }
  shapes.set(element, shape);
  render(element, shape.children);
  // The attribute is only a field's first value.
  if ('value' in shape.props && shape.props.value !== before.value && Reflect.get(element, 'value') !== String(shape.props.value))
    Reflect.set(element, 'value', shape.props.value);
  return element;
}

/** @param {Shape} shape */
export const create = shape => update(SVG_TAGS.includes(shape.tag)
  ? /** @type {HTMLElement} */ (/** @type {Element} */ (document.createElementNS('http://www.w3.org/2000/svg', shape.tag)))
  : document.createElement(shape.tag), shape);

/** @param {Shape} shape */
const identity = ({ tag, props }) => `${tag} ${props.key ?? ''}`;

/** Makes these the children of `parent`. @param {Element} parent @param {Child} children */
export function render(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    const shape = shapes.get(node);
    const name = shape && !owned.has(node) ? identity(shape) : node.nodeName;
    if (!spare.get(name)?.push(node)) spare.set(name, [node]);
  }
  const wanted = flatten(children).map(child => {
    if (child instanceof Element) {
      owned.add(child);
      return child;
    }
    if (typeof child !== 'string') {
      const old = spare.get(identity(child))?.shift();
      return old ? update(/** @type {HTMLElement} */ (old), child) : create(child);
    }
    const text = spare.get('#text')?.shift() ?? document.createTextNode(child);
    if (text.nodeValue !== child) text.nodeValue = child;
    return text;
  });
  const kept = new Set(wanted);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** One of the elements of index.html. @param {string} id */
export const fixed = id => /** @type {HTMLElement} */ (document.getElementById(id));

/** What is in the field that an event came from. @param {Event} event */
export const valueOf = event => /** @type {HTMLInputElement} */ (event.target).value;
