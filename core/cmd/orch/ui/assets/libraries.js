// Loads the libraries that are built into the program, each when a view first needs it.

/** @type {Map<string, Promise<any>>} */
const loading = new Map();
/** A browser remembers that a module failed to load, so each attempt has an address of its own. */
let attempts = 0;

/** @param {string} href */
const loadStyles = href => new Promise((onload, onerror) =>
  document.head.prepend(Object.assign(document.createElement('link'), { rel: 'stylesheet', href, onload, onerror })));

/** Gives a module's exports. One that has none sets a global instead. @param {string} name */
export function library(name) {
  const href = new URL(`libraries/${name}${attempts ? `?${attempts}` : ''}`, import.meta.url).href;
  const promise = loading.get(name) ?? (name.endsWith('.css') ? loadStyles(href) : import(href)).catch(() => {
    attempts++;
    loading.delete(name);
    throw new Error(`${name} could not be loaded. If the agent has been upgraded, reload the page.`);
  });
  loading.set(name, promise);
  return promise;
}
