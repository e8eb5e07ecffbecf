// Runs a job file, new or edited, after showing what that would change.
import { get, messageOf, orNull, put, statusOf, url } from '../api.js';
import { failureOf, field, toast } from '../dialog.js';
import { Editor } from '../editor.js';
import { h, valueOf } from '../dom.js';
import { go } from '../page.js';
import { button, empty, jobPath, panel, select, title } from '../parts.js';
import { sourceOf } from './job-actions.js';
import { makePlan, planBody } from './plan.js';

/** @typedef {import('./plan.js').Draft} Draft */

const EXAMPLE = `job "hello" {
  type = "batch"

  group "hello" {
    task "hello" {
      driver = "raw_exec"

      config {
        command = "/bin/echo"
        args    = ["Hello from orch"]
      }
    }
  }
}
`;

/** @param {string} id @param {string} namespace @param {boolean} asJson @returns {Promise<Draft>} */
async function draftOfJob(id, namespace, asJson) {
  /** @type {Job} */
  const job = await get(url`/v1/job/${id}?namespace=${namespace}`);
  const file = (asJson ? null : await sourceOf(job)) ?? { Source: JSON.stringify({ Job: { ...job, Stop: false } }, null, 2),
    Format: 'json' };
  const { ID, Namespace, Region, Version, JobModifyIndex } = job;
  return {
    source: file.Source, variables: file.Variables ?? '', flags: { ...file.VariableFlags }, namespace,
    base: { ID, Namespace, Region, Version, JobModifyIndex, file },
  };
}

/** @param {import('../page.js').Page} page */
export function runView(page) {
  const edited = page.choice('job'), home = page.choice('namespace'), storageKey = url`orch.draft.${home}.${edited}`;
  /** @type {{draft: Draft, editor: Editor, namespaces: string[]}|undefined} */
  let open;
  /** @type {import('./plan.js').Planned|undefined} */
  let planned;
  let problem = '', doing = '', changes = 0, kept = false, overrules = false, keepsCounts = true;

  /** A draft lasts as long as the tab. */
  function changed() {
    if (!open) return;
    open.draft.source = open.editor.text;
    changes++;
    planned = undefined;
    try {
      sessionStorage.setItem(storageKey, JSON.stringify(open.draft));
      kept = true;
    } catch {
      problem = 'This is too large for the browser to keep, so a reload would lose your edits.';
    }
    page.redraw();
  }

  /** @param {string} what @param {() => Promise<void>} work */
  async function attempt(what, work) {
    if (doing) return;
    doing = what;
    page.redraw();
    problem = await work().then(() => '', messageOf);
    doing = '';
    open?.editor.markLines([...problem.matchAll(/^input\.hcl:(\d+)/gm)].map(match => Number(match[1])));
    page.redraw();
  }

  async function load(asJson = false) {
    /** @type {Draft|null} */
    const stored = JSON.parse(sessionStorage.getItem(storageKey) ?? 'null');
    /** @type {[Editor, {Name: string}[]|null, Draft|null]} */
    const [editor, spaces, found] = await Promise.all([open?.editor ?? Editor.open('Job file', changed),
      get('/v1/namespaces').catch(orNull),
      stored ?? (edited ? draftOfJob(edited, home || 'default', asJson) : null)]);
    const namespaces = spaces?.map(each => each.Name) ?? [];
    const draft = found ?? { source: EXAMPLE, variables: '', flags: {},
      namespace: home || (namespaces.includes('default') ? '' : namespaces[0] ?? '') };
    editor.text = draft.source;
    open = { draft, editor, namespaces };
    kept = Boolean(stored);
    planned = undefined;
  }

  /** @param {boolean} asJson */
  const startAgain = asJson => attempt('Loading…', () => {
    sessionStorage.removeItem(storageKey);
    return load(asJson);
  });

  const plan = () => attempt('Planning…', async () => {
    const before = changes;
    planned = undefined;
    overrules = false;
    const answer = open && await makePlan(structuredClone(open.draft), keepsCounts);
    if (changes === before) planned = answer;
  });

  const run = () => attempt('Sent, and waiting for the answer…', async () => {
    if (!planned) return;
    const { job, submission, plan: { JobModifyIndex } } = planned;
    await put(url`/v1/jobs?namespace=${job.Namespace}`, { Job: job, Submission: submission, EnforceIndex: true,
      JobModifyIndex }).catch(error => {
      const outdated = statusOf(error) === 409 && messageOf(error).includes('modify index');
      if (outdated) planned = undefined;
      throw new Error(outdated ? `${job.ID} has changed since this plan, so nothing was run. Plan again.` : failureOf(error));
    });
    sessionStorage.removeItem(storageKey);
    toast(`${job.ID} is registered.`);
    if (!page.signal.aborted) go(jobPath(job.ID, job.Namespace));
  });

  /** @param {string} label @param {number} rows @param {string} value @param {(text: string) => void} take */
  const values = (label, rows, value, take) => h('textarea', {
    'aria-label': label, rows, value, spellcheck: 'false', wrap: 'off', placeholder: label === 'Variables' && 'name = "value"',
    oninput: (/** @type {Event} */ event) => {
      take(valueOf(event));
      changed();
    },
  });

  /** @param {NonNullable<typeof open>} parts */
  const inputs = ({ draft, editor }) => h('div', null,
    panel('Job file', [h('span.quiet', null, kept ? 'Your edits are kept in this tab' : 'HCL or JSON'),
      kept ? button('Discard edits', () => startAgain(false), 'small')
        : draft.base?.file.Format === 'hcl2' && button('Edit as JSON', () => startAgain(true), 'small')], editor.element),
    panel('Variables', null, values('Variables', 3, draft.variables, text => (draft.variables = text))),
    Object.entries(draft.flags).map(([name, value]) => panel(`-var ${name}`, button('Remove', () => {
      delete draft.flags[name];
      changed();
    }, 'small'), values(`-var ${name}`, 1, value, text => (draft.flags[name] = text)))));

  /** @param {import('./plan.js').Planned} answer */
  const questions = ({ conflict, scaled }) => [
    conflict && h('div.problem', null, h('p', null, conflict), field('Run mine all the same', {
      type: 'checkbox', checked: overrules, onchange: () => {
        overrules = !overrules;
        page.redraw();
      },
    })),
    scaled && h('div.notice', null, h('p', null, scaled), field('Keep the present counts', {
      type: 'checkbox', checked: keepsCounts, onchange: () => {
        keepsCounts = !keepsCounts;
        void plan();
      },
    })),
  ];

  void attempt('Loading…', load);
  page.show(edited ? `Edit ${edited}` : 'Run a job', () => {
    const alert = h('div', { role: 'alert' }, problem && h('p.problem.code', null, problem));
    if (!open) return problem && [title(edited ? `Edit ${edited}` : 'Run a job'), alert];
    const { draft, namespaces } = open;
    const options = Object.fromEntries([['', 'The file\'s, or default'], ...[...namespaces, draft.namespace].filter(Boolean).map(name =>
      [name, name])]);
    return [
      title(edited ? `Edit ${edited}` : 'Run a job', null, !edited && h('label.check', null, 'Namespace',
        select('Namespace', options, draft.namespace, name => {
        draft.namespace = name;
        changed();
      }))),
      h('div.halves', null, inputs(open), panel('What would change', [button('Plan', plan, planned ? '' : 'primary'),
        planned && h('button.primary', { type: 'button', onclick: run, disabled: Boolean(doing || (planned.conflict && !overrules)) },
          'Run')],
      alert, doing && h('p.notice.late', null, doing),
      planned ? [questions(planned), planBody(planned)] : !problem && !doing && empty('Plan first. Nothing changes until you run it.'))),
    ];
  });
}
