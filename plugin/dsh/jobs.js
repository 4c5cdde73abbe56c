// Puts a glovebox job in DSH's registry, where the built-in job tools find it.
import { META } from './child.js'

const POLL_MS = 200

/** The characters of each stream that wait for a reader. glovebox names a spill file before there are as many. */
const MAX_HELD = 20_000

/** @typedef {(tool: string, args: object) => Promise<any>} Call */
/** @typedef {(text: string, options: {channel: 'stdout' | 'stderr'}) => void} Append */
/** @typedef {{stdout?: string, stderr?: string}} Spills */

const CHANNELS = /** @type {const} */ (['stdout', 'stderr'])

/**
 * @param {string} text
 * @param {string} more
 * @returns {string} both, with `more` on a line of its own
 */
const below = (text, more) => text && more && !text.endsWith('\n') ? `${text}\n${more}` : text + more

/**
 * Passes on a job's output until it ends.
 * @param {Call} call
 * @param {string} id
 * @param {Append} append
 * @param {Spills} spills
 * @returns {Promise<{status: string, detail: string}>}
 */
async function follow(call, id, append, spills) {
  let last = ''
  try {
    for (;;) {
      const answer = await call('job_output', { job_id: id, wait: true, timeout_ms: POLL_MS })
      const { structuredContent: read, _meta: { [META]: feed } } = answer
      for (const channel of CHANNELS) {
        spills[channel] = read[channel].spillPath
        if (feed[channel]) append(feed[channel], { channel })
      }
      last = feed.stderr.at(-1) ?? last
      if (feed.notes) append(below(last, feed.notes).slice(last.length), { channel: 'stderr' })
      if (feed.end) return feed.end
    }
  } catch (error) {
    return { status: 'failed', detail: /** @type {Error} */ (error).message }
  }
}

/**
 * Holds output for the registry of DSH before 0.1.7, which keeps none itself.
 * @param {Spills} spills
 * @returns {{append: Append, readOutput: () => string}}
 */
function holder(spills) {
  const held = { stdout: '', stderr: '' }
  /** @type {(channel: 'stdout' | 'stderr') => string} */
  const take = (channel) => {
    const text = held[channel]
    held[channel] = ''
    if (text.length <= MAX_HELD) return text
    const spill = spills[channel] ?? '(unavailable)'
    return `[earlier output dropped; full output: ${spill}]\n${text.slice(1).toWellFormed()}`
  }
  return {
    append(text, { channel }) {
      held[channel] = (held[channel] + text).slice(-MAX_HELD - 1) // one more tells of a loss
    },
    readOutput: () => below(take('stdout'), held.stderr && `[stderr]\n${take('stderr')}`),
  }
}

/**
 * @param {any} jobs DSH's registry
 * @param {{agent?: any, signal: AbortSignal}} exec
 * @param {string} kind the tool that started the job
 * @param {string} id glovebox's id for the job
 * @param {Call} call
 * @returns {Promise<string>} DSH's id for it
 */
export async function adopt(jobs, { agent, signal }, kind, id, call) {
  // It fails only when glovebox has gone, and the job with it.
  const kill = () => call('job_kill', { job_id: id }).catch(() => {})
  const cancel = () => void kill()
  /** @type {Spills} */
  const spills = {}
  try {
    const { structuredContent: list } = await call('job_list', {})
    const label = list.jobs.find((/** @type {{jobId: string}} */ job) => job.jobId === id).label || kind
    signal.throwIfAborted()
    if ('events' in jobs) {
      // These sources give no text, only the files that DSH names when it drops some.
      const output = CHANNELS.map((channel) => ({
        channel,
        read: () => ({ text: '', nextOffset: 0, lossy: false, spillPath: spills[channel] }),
      }))
      const run = (/** @type {{append: Append}} */ job) =>
        ({ cancel, done: follow(call, id, job.append.bind(job), spills) })
      return jobs.start({ kind, label, owner: agent?.id, output, run })
    }
    const { append, readOutput } = holder(spills)
    const run = () => ({ cancel, readOutput, done: follow(call, id, append, spills) })
    return jobs.start({ kind, label, owner: agent, run })
  } catch (error) {
    await kill()
    const { message } = /** @type {Error} */ (error)
    throw new Error(`${message}; the program had started, and was stopped`, { cause: error })
  }
}
