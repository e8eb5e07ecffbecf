// Runs a job file, new or edited, after showing what that would change.
import { get, messageOf, orNull, put, url } from './api.js';
import { toast } from './dialog.js';
import { h } from './dom.js';
import { counted } from './format.js';
import { go } from './page.js';
import { button, jobPath, panel, title } from './parts.js';

/** @typedef {{Source: string, Format: string, Variables?: string, VariableFlags?: Record<string, string>|null}} Submission */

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

/** The file that a job came from, if it is known. @param {Job} job @returns {Promise<Submission|null>} */
export async function sourceOf(job) {
  /** @type {Submission|null} */
  const found = await get(url`/v1/job/${job.ID}/submission?namespace=${job.Namespace}&version=${job.Version}`).catch(orNull);
  return found && { Source: found.Source, Format: found.Format, Variables: found.Variables, VariableFlags: found.VariableFlags };
}

/** The API's JSON as a job. HCL, also in its JSON form, is for the agent to read. @param {string} text @returns {Job|null} */
function apiJob(text) {
  const parsed = text.trimStart().startsWith('{') ? JSON.parse(text) : {};
  return parsed.Job ?? (parsed.ID ? parsed : null);
}

/** @param {Diff} diff @param {string} kind @param {number} depth @returns {Child} */
function diffLines(diff, kind, depth) {
  if (diff.Type === 'None' && depth > 1) return null;
  const [mark, look] = { Added: ['+', '.added'], Deleted: ['−', '.deleted'], Edited: ['~', ''] }[diff.Type] ?? [' ', '.quiet'];
  const updates = Object.entries(diff.Updates ?? {}).filter(([, number]) => number).map(([what, number]) => `${number} ${what}`);
  const values = kind ? '' : `: ${[diff.Old, diff.New].filter(Boolean).map(value => JSON.stringify(value)).join(' → ')}`;
  const edited = diff.Type === 'Edited' || kind === 'block';
  return [
    h(`div${look}`, null, `${'  '.repeat(depth)}${mark} ${kind && kind !== 'block' ? `${kind} ` : ''}${diff.ID ?? diff.Name}${values}`,
      updates.length > 0 && ` (${updates.join(', ')})`),
    edited && diff.Fields?.filter(each => each.Type !== 'None').map(each => diffLines(each, '', depth + 1)),
    edited && diff.Objects?.filter(each => each.Type !== 'None').map(each => diffLines(each, 'block', depth + 1)),
    diff.TaskGroups?.map(each => diffLines(each, 'group', depth + 1)),
    diff.Tasks?.map(each => diffLines(each, 'task', depth + 1)),
  ];
}

/** @param {string} label @param {number} rows */
const editor = (label, rows) =>
  Object.assign(document.createElement('textarea'), { ariaLabel: label, rows, spellcheck: false, wrap: 'off' });

/** @param {import('./page.js').Page} page */
export function runView(page) {
  const source = editor('Job file', 22), variables = editor('Variables', 3);
  const edited = page.choice('job'), namespace = page.choice('namespace', 'default');
  /** The values that the job was given with -var. They are not HCL, and win over the others. @type {Map<string, HTMLTextAreaElement>} */
  const flags = new Map();
  /** @type {Job|undefined} */
  let original;
  /** @type {{job: Job, submission: Submission, plan: Plan, notices: string[]}|undefined} */
  let planned;
  let problem = '', busy = false, changes = 0;
  variables.placeholder = 'name = "value"';
  source.oninput = variables.oninput = changed;

  function changed() {
    changes++;
    planned = undefined;
    page.redraw();
  }

  /** @param {() => Promise<void>} work */
  async function attempt(work) {
    if (busy) return;
    busy = true;
    problem = await work().then(() => '', messageOf);
    busy = false;
    page.redraw();
  }

  async function load() {
    /** @type {Job} */
    const job = await get(url`/v1/job/${edited}?namespace=${namespace}`);
    const submission = await sourceOf(job);
    source.value = submission?.Source ?? JSON.stringify({ Job: { ...job, Stop: false } }, null, 2);
    variables.value = submission?.Variables ?? '';
    for (const [name, value] of Object.entries(submission?.VariableFlags ?? {}))
      flags.set(name, Object.assign(editor(`-var ${name}`, 1), { value, oninput: changed }));
    original = job;
  }

  /** An edited job stays where it is: -namespace or -region may have overruled its file. @param {Job} job */
  function settlePlace(job) {
    const named = job.Namespace;
    job.Namespace = original?.Namespace ?? (named || namespace);
    if (original) job.Region = original.Region;
    if (!named || named === job.Namespace) return [];
    return [`The file names the namespace ${named}, but the job is in ${job.Namespace} and stays there.`];
  }

  async function plan() {
    planned = undefined;
    if (edited && !original) throw new Error(`${edited} could not be read, so it cannot be edited.`);
    const before = changes, given = apiJob(source.value);
    const values = { Variables: variables.value, VariableFlags: Object.fromEntries([...flags].map(([name, { value }]) => [name, value])) };
    const submission = { Source: source.value, Format: given ? 'json' : 'hcl2', ...values };
    /** @type {Job} */
    const job = given ?? await put(url`/v1/jobs/parse?namespace=${namespace}`, { JobHCL: source.value, ...values });
    const notices = settlePlace(job);
    /** @type {Plan} */
    const answer = await put(url`/v1/job/${job.ID}/plan?namespace=${job.Namespace}`, { Job: job, Diff: true });
    if (original && job.ID !== original.ID) {
      if (answer.JobModifyIndex) throw new Error(`The file now names ${job.ID}, which is another job. To change that one, edit it.`);
      notices.push(`This makes a new job, and ${original.ID} stays as it is.`);
    }
    if (changes === before) planned = { job, submission, plan: answer, notices };
  }

  async function run() {
    if (!planned) return;
    const { job, submission, plan: { JobModifyIndex } } = planned;
    await put(url`/v1/jobs?namespace=${job.Namespace}`, { Job: job, Submission: submission, EnforceIndex: true, JobModifyIndex });
    toast(`${job.ID} is registered.`);
    go(jobPath(job.ID, job.Namespace));
  }

  if (edited) void attempt(load);
  else source.value = EXAMPLE;

  page.show('Run a job', () => [
    title(edited ? `Edit ${edited}` : 'Run a job'),
    h('div.halves', null,
      h('div', null, panel('Job file', h('span.quiet', null, 'HCL or JSON'), source), panel('Variables', null, variables),
        [...flags].map(([name, value]) => panel(`-var ${name}`, button('Remove', () => {
          flags.delete(name);
          changed();
        }, 'small'), value))),
      panel('What would change', [button('Plan', () => attempt(plan), planned ? '' : 'primary'),
        planned && button('Run', () => attempt(run), 'primary')],
      h('div', { role: 'alert' }, problem && h('p.problem.code', null, problem)),
      planned ? [
        h('div.diff', null, h('div.quiet', null, `In the namespace ${planned.job.Namespace}`), diffLines(planned.plan.Diff, 'job', 0)),
        planned.notices.map(notice => h('p.notice', null, notice)),
        planned.plan.Warnings && h('p.notice', null, planned.plan.Warnings),
        Object.entries(planned.plan.FailedTGAllocs ?? {}).map(([group, { CoalescedFailures }]) =>
          h('p.notice', null, `${counted(CoalescedFailures + 1, 'allocation')} of ${group} would have to wait.`)),
      ] : !problem && h('p.empty', null, 'Plan first. Nothing changes until you run it.'))),
  ]);
}
