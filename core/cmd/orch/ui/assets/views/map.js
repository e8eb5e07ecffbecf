// A square for each node, in the colour of how full it is. It is a canvas, because there may be tens of thousands.
import { url } from '../api.js';
import { create, h, render } from '../dom.js';
import { counted, percent } from '../format.js';
import { go } from '../page.js';
import { FULLNESS, isDown } from './nodes.js';

export const LEVELS = 8;

/** 0 is empty, the next four are quarters, and the last three share the top tenth. @param {number} part */
const levelOf = part => (part <= 0 ? 0 : part < 0.9 ? 1 + Math.floor(part * 4) : part < 0.95 ? 5 : part < 0.99 ? 6 : 7);

/** The side of a square with its gap, such that all of a cluster's fit on about one screen. @param {number} nodes */
export function pitchFor(nodes) {
  const area = Math.min(innerWidth, 1280) * (nodes > 2000 ? 400 : 260);
  return Math.max(5, Math.min(40, Math.floor(Math.sqrt(area / Math.max(nodes, 1)))));
}

export class NodeMap {
  #canvas = /** @type {HTMLCanvasElement} */ (create(h('canvas', { tabindex: 0, role: 'application' })));
  #tip = create(h('div.tip', { 'aria-live': 'polite' }));
  element = create(h('div.map', null, this.#canvas, this.#tip));
  /** @type {NodeUsage[]} */
  #nodes = [];
  #fullness = FULLNESS.Memory;
  #pitch = 1;
  #columns = 1;
  #at = -1;

  /** @param {string} label @param {AbortSignal} signal */
  constructor(label, signal) {
    const canvas = this.#canvas;
    canvas.ariaLabel = `Nodes of ${label}. The arrow keys choose one, and Enter opens it.`;
    canvas.onpointermove = event => this.#select(this.#under(event));
    canvas.onpointerleave = canvas.onblur = () => this.#select(-1);
    canvas.onfocus = () => this.#select(Math.max(this.#at, 0));
    canvas.onclick = event => this.#open(this.#under(event));
    canvas.onkeydown = event => {
      const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.#columns, ArrowDown: this.#columns }[event.key];
      if (event.key === 'Enter') this.#open(this.#at);
      if (!step) return;
      event.preventDefault();
      if (this.#nodes[this.#at + step]) this.#select(this.#at + step);
    };
    let width = 0;
    const observer = new ResizeObserver(([{ contentRect }]) => {
      if (width !== contentRect.width) requestAnimationFrame(() => this.#paint());
      width = contentRect.width;
    });
    observer.observe(this.element);
    signal.addEventListener('abort', () => observer.disconnect());
  }

  /** @param {NodeUsage[]} nodes @param {(node: NodeUsage) => number} fullness @param {number} pitch */
  set(nodes, fullness, pitch) {
    this.#nodes = nodes;
    this.#fullness = fullness;
    this.#pitch = pitch;
    this.#paint();
    return this.element;
  }

  /** @param {MouseEvent} event */
  #under({ offsetX, offsetY }) {
    return Math.floor(offsetY / this.#pitch) * this.#columns + Math.floor(offsetX / this.#pitch);
  }

  /** @param {number} at */
  #open(at) {
    if (this.#nodes[at]) go(url`/ui/clients/${this.#nodes[at].ID}`);
  }

  /** @param {number} at */
  #select(at) {
    const node = this.#nodes[at];
    this.#at = node ? at : -1;
    this.#canvas.classList.toggle('points', Boolean(node));
    const x = (at % this.#columns) * this.#pitch;
    this.#tip.classList.toggle('left', x + this.element.getBoundingClientRect().left > innerWidth / 2);
    this.#tip.style.setProperty('--x', `${x}px`);
    this.#tip.style.setProperty('--y', `${Math.floor(at / this.#columns) * this.#pitch}px`);
    this.#tip.style.setProperty('--side', `${this.#pitch - this.#gap}px`);
    render(this.#tip, node && h('p', null, h('b', null, node.Name),
      h('span', null, `${node.State}, ${counted(node.Allocations, 'allocation')}`),
      h('span', null, Object.entries(FULLNESS).map(([name, of]) => `${name} ${percent(of(node))}`).join(' · '))));
  }

  get #gap() {
    return Math.ceil(this.#pitch / 10);
  }

  #paint() {
    const canvas = this.#canvas, pitch = this.#pitch, side = pitch - this.#gap, pen = canvas.getContext('2d');
    if (!pen || !this.element.clientWidth) return;
    const columns = this.#columns = Math.max(1, Math.floor(this.element.clientWidth / pitch));
    const width = columns * pitch, height = Math.ceil(this.#nodes.length / columns) * pitch;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    canvas.style.width = `${width}px`;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const [bad, idle, panel, ...levels] = ['bad', 'idle', 'panel', ...Array.from({ length: LEVELS }, (_, at) => `level${at}`)]
      .map(name => style.getPropertyValue(`--${name}`));
    // Changing the colour costs more than filling a square.
    let present = '';
    /** @param {string} colour @param {number} x @param {number} y @param {number} size */
    const square = (colour, x, y, size) => {
      if (colour !== present) pen.fillStyle = present = colour;
      pen.fillRect(x, y, size, size);
    };
    this.#nodes.forEach((node, at) => {
      const x = (at % columns) * pitch, y = Math.floor(at / columns) * pitch;
      square(isDown(node) ? bad : node.State === 'ready' ? levels[levelOf(this.#fullness(node))] : idle, x, y, side);
      // What takes no work is hollow, so that colour is not the only sign.
      if (node.State !== 'ready') square(panel, x + side / 4, y + side / 4, side / 2);
    });
    this.#select(this.#at);
  }
}
