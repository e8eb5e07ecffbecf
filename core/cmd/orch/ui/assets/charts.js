// Live charts of what is really used, beside what is reserved. Agents keep no past figures, so a chart starts with its view.
import { messageOf, within } from './api.js';
import { create, h } from './dom.js';
import { clockTime, mhz, mib } from './format.js';
import { library } from './libraries.js';
import { panel } from './parts.js';

const SAMPLE_MS = 2000;
const ANSWER_MS = 10000;
const SHORTEST_SPAN_MS = 60000, LONGEST_SPAN_MS = 600000;

/** @typedef {{used: number, reserved: number}} Reading */
/** @typedef {{cpu: Reading, memory: Reading, note?: string}} Sample in MHz and MiB */

/** What a task or an allocation uses, in MHz and MiB. Not every driver measures the same. @param {ResourceUsage} usage */
export const useOf = ({ CpuStats, MemoryStats }) =>
  ({ cpu: CpuStats.TotalTicks, memory: (MemoryStats.RSS || MemoryStats.Usage) / 2 ** 20 });

class UseChart {
  #canvas = create(h('canvas', { role: 'img' }));
  #box = create(h('div.plot', null, this.#canvas));
  /** A gap has no reading. @type {{time: number, reading?: Reading}[]} */
  #points = [];
  /** @type {any} */
  #chart;

  /** @param {string} label @param {(value: number) => string} unit */
  constructor(label, unit) {
    this.label = label;
    this.unit = unit;
    this.#canvas.ariaLabel = `${label} used and reserved, over time`;
  }

  /** @param {Reading} [reading] */
  add(reading) {
    const time = Date.now(), last = this.#points.at(-1);
    if (last && time - last.time > ANSWER_MS + SAMPLE_MS) this.#points.push({ time: last.time + 1 });
    this.#points = [...this.#points.filter(point => point.time > time - LONGEST_SPAN_MS), { time, reading }];
  }

  clear() {
    this.#points = [];
    this.#chart?.destroy();
    this.#chart = undefined;
  }

  /** @param {any} Chart */
  paint(Chart) {
    if (!this.#canvas.isConnected || !this.#points.length) return;
    const style = getComputedStyle(this.#canvas), start = this.#points[0].time, end = this.#points[this.#points.length - 1].time;
    const [used, reserved, line, color] = ['level3', 'warn', 'line', 'quiet'].map(name => style.getPropertyValue(`--${name}`));
    /** @param {keyof Reading} label @param {object} look */
    const series = (label, look) => ({
      label, borderWidth: 1.5, pointRadius: this.#points.length > 1 ? 0 : 2, ...look,
      data: this.#points.map(({ time, reading }) => ({ x: time, y: reading?.[label] ?? null })),
    });
    /** @param {number} ms */
    const time = ms => clockTime(ms * 1e6);
    this.#chart ??= new Chart(this.#canvas, { type: 'line' });
    this.#chart.data.datasets = [series('used', { borderColor: used, backgroundColor: `${used}33`, fill: true }),
      series('reserved', { borderColor: reserved, backgroundColor: reserved, borderDash: [5, 4] })];
    this.#chart.options = {
      animation: false, maintainAspectRatio: false, interaction: { mode: 'index', intersect: false },
      scales: {
        x: { type: 'linear', min: start, max: Math.max(end, start + SHORTEST_SPAN_MS),
          grid: { display: false, borderColor: line }, ticks: { color, count: 3, maxRotation: 0, align: 'inner', callback: time } },
        y: { min: 0, grace: '5%', grid: { color: line, drawBorder: false }, ticks: { color, maxTicksLimit: 4, callback: this.unit } },
      },
      plugins: {
        legend: { display: false },
        tooltip: { callbacks: {
          title: (/** @type {any[]} */ [item]) => time(item.parsed.x),
          label: (/** @type {any} */ item) => `${this.unit(item.parsed.y)} ${item.dataset.label}`,
        } },
      },
    };
    this.#chart.update();
    this.#chart.resize();
  }

  draw() {
    const reading = this.#points.at(-1)?.reading;
    return h('figure', { key: this.label }, h('figcaption', null, h('b', null, this.label), reading && [
      h('span.used', null, `${this.unit(reading.used)} used`), h('span.reserved', null, `${this.unit(reading.reserved)} reserved`),
    ]), this.#box);
  }
}

export class UsePanel {
  #cpu = new UseChart('CPU', mhz);
  #memory = new UseChart('Memory', mib);
  /** @type {((signal: AbortSignal) => Promise<Sample>)|undefined} */
  #read;
  #subject = '';
  #note = '';
  #measured = false;
  #restart;

  /** @param {import('./page.js').Page} page */
  constructor(page) {
    page.signal.addEventListener('abort', () => this.#clear());
    this.#restart = page.poll(async signal => {
      if (!this.#read) return;
      try {
        const sample = await this.#read(within(signal, ANSWER_MS));
        if (signal.aborted) return;
        this.#add(sample);
        this.#measured = true;
        this.#note = sample.note ?? '';
        page.redraw();
        await library('chart.js');
      } catch (error) {
        if (signal.aborted) return;
        this.#add();
        this.#note = `Nothing is measured now: ${messageOf(error).replace('The agent', 'its node')}`;
      }
      const Chart = Reflect.get(window, 'Chart');
      if (Chart && !signal.aborted) for (const chart of [this.#cpu, this.#memory]) chart.paint(Chart);
    }, SAMPLE_MS);
  }

  /** @param {Sample} [sample] */
  #add(sample) {
    this.#cpu.add(sample?.cpu);
    this.#memory.add(sample?.memory);
  }

  #clear() {
    this.#cpu.clear();
    this.#memory.clear();
    this.#measured = false;
    this.#note = '';
  }

  /**
   * @param {string} subject the charts start anew when this changes
   * @param {false|((signal: AbortSignal) => Promise<Sample>)} read false while there is nothing to measure
   */
  draw(subject, read) {
    const next = read ? subject : '';
    this.#read = read || undefined;
    if (next !== this.#subject) {
      this.#subject = next;
      this.#clear();
      this.#restart();
    }
    return read && panel(subject, null, this.#note && h('p.notice', null, this.#note),
      (this.#measured || !this.#note) && h('div.charts', null, this.#cpu.draw(), this.#memory.draw()));
  }
}
