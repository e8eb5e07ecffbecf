// An editor for job files, with line numbers and colours. It is CodeMirror.
import { create, h } from './dom.js';
import { library } from './libraries.js';

/** HCL, which covers JSON too. */
const RULES = {
  start: [
    { regex: /(#|\/\/).*/, token: 'comment' },
    { regex: /\/\*/, token: 'comment', next: 'comment' },
    { regex: /"(?:[^\\"]|\\.)*"?/, token: 'string' },
    { regex: /(?:true|false|null|\d+(?:\.\d+)?)\b/, token: 'number' },
    { regex: /[\w-]+(?=\s*(?:"[^"]*"\s*)*\{)/, token: 'keyword' },
    { regex: /[\w-]+/, token: null },
  ],
  comment: [{ regex: /.*?\*\//, token: 'comment', next: 'start' }, { regex: /.+/, token: 'comment' }],
};

export class Editor {
  element = create(h('div.editor'));
  /** @type {any} */
  #mirror;

  /** @param {string} label @param {() => void} changed is called for the user's changes */
  static async open(label, changed) {
    await Promise.all([library('codemirror.js'), library('codemirror.css')]);
    await library('codemirror-simple.js');
    const editor = new Editor(), CodeMirror = Reflect.get(window, 'CodeMirror');
    CodeMirror.defineSimpleMode('hcl', RULES);
    // Tab moves the focus, as it does everywhere else.
    const mirror = editor.#mirror = CodeMirror(editor.element, {
      mode: 'hcl', theme: 'orch', lineNumbers: true, screenReaderLabel: label, tabSize: 2, extraKeys: { Tab: false, 'Shift-Tab': false },
    });
    mirror.on('change', (/** @type {unknown} */ _, /** @type {{origin: string}} */ { origin }) => origin === 'setValue' || changed());
    // It measures itself, which it cannot until it is in the document.
    new ResizeObserver(() => requestAnimationFrame(() => mirror.refresh())).observe(editor.element);
    return editor;
  }

  /** @returns {string} */
  get text() {
    return this.#mirror.getValue();
  }

  set text(text) {
    this.#mirror.setValue(text);
    this.#mirror.clearHistory();
  }

  /** Marks these lines, counted from 1, as wrong, and no others. @param {number[]} numbers */
  markLines(numbers) {
    this.#mirror.operation(() => {
      this.#mirror.eachLine((/** @type {unknown} */ line) => void this.#mirror.removeLineClass(line, 'background', 'wrong'));
      const lines = numbers.map(number => Math.min(number, this.#mirror.lineCount()) - 1);
      for (const line of lines) this.#mirror.addLineClass(line, 'background', 'wrong');
      if (lines.length) this.#mirror.scrollIntoView({ line: lines[0], ch: 0 }, 60);
    });
  }
}
