// One tool call: the session goes out with it, and glovebox calls back for DSH's services.
import { META } from './child.js'
import { adopt } from './jobs.js'
import { noteUploads, uploadsOf } from './uploads.js'

/**
 * @typedef {{owner?: string, workspace?: string, folder?: string, mode?: string, write?: string[], read?: string[]}}
 *   Scope
 */

let calls = 0

/**
 * Describes an agent's session. Services are looked up each time, since they come and go.
 * @param {any} ctx
 * @param {any} [agent]
 * @returns {{policy: any, scope: Scope}}
 */
export function sessionOf(ctx, agent) {
  const policy = ctx.get('sandboxPolicy')?.resolve(agent ? { session: agent.session } : {})
  if (agent) noteUploads(ctx, agent)
  return { policy, scope: scopeOf(policy, agent?.id, agent?.session.header.cwd) }
}

/**
 * @param {any} policy DSH's sandbox policy, if it has one
 * @param {string} [owner] the session's id
 * @param {string} [folder]
 * @returns {Scope}
 */
export function scopeOf(policy, owner, folder) {
  const workspace = policy?.workspaceRoot ?? folder
  const read = uploadsOf(owner)
  return { owner, workspace, folder, mode: policy?.mode, write: policy?.additionalWritableRoots, read }
}

/**
 * @param {any} ctx
 * @param {Scope} scope
 * @returns {boolean} whether DSH says that its commands and files are on another machine, as they are over SSH
 */
function isRemote(ctx, { workspace }) {
  const fs = ctx.get('fs')
  return !!(workspace && fs?.processPathFromHostPath) && fs.processPathFromHostPath(workspace) === undefined
}

/**
 * Does what glovebox asks in the middle of a call.
 * @param {any} ctx
 * @param {any} exec
 * @param {{toolName: string, source: string, policy: any}} call
 * @param {{name: string, mode: string, reason?: string, path?: string, argv?: string[]}} step
 * @returns {Promise<object>}
 */
async function perform(ctx, exec, { toolName, source, policy }, step) {
  const { agent, callId, signal } = exec
  const granted = policy && { ...policy, mode: step.mode }
  if (step.name === 'approve') {
    return { approval: await ctx.get('approval').request({ agent, toolName, callId, reason: step.reason, signal }) }
  }
  if (step.name === 'confine') {
    // The mark keeps shell.js from handing the command back to glovebox.
    return { argv: (await ctx.get('sandbox').confine(step.argv, { ...granted, [META]: true })).argv }
  }

  const fs = ctx.get('fs')
  const target = await fs.resolve(step.path, { signal })
  const intent = await ctx.waterfall('fs/write-intent', target, exec, () => undefined)
  const { operation, version } = await fs.writeText(target, source, intent, signal, granted)
  ctx.emit('fs/observed', target, { kind: 'present', version }, exec)
  return { operation }
}

/**
 * @param {any} ctx
 * @param {import('./child.js').Child} child
 * @param {{tool: string, toolName: string}} names glovebox's name for the tool, and DSH's
 * @param {any} args
 * @param {any} exec
 * @returns {Promise<{value: object, text: string}>}
 */
export async function call(ctx, child, { tool, toolName }, args, exec) {
  const { agent, signal } = exec
  const moved = agent && await ctx.get('workingDirectory')?.ensure(agent, signal)
  const { policy, scope } = sessionOf(ctx, agent)
  if (isRemote(ctx, scope)) throw new Error("this session's files are on another host, which glovebox cannot reach")
  const jobs = ctx.get('jobs')
  const can = {
    approve: !!(agent && ctx.get('approval')),
    save: !!ctx.get('fs'),
    confine: !!(policy && ctx.get('sandbox')),
    jobs: !!jobs,
  }

  const id = ++calls
  /** @type {any} */
  let thrown
  child.steps.set(id, (step) => perform(ctx, exec, { toolName, source: args.code, policy }, step).catch((error) => {
    thrown = error
    return { error: String(error?.message || error), code: String(error?.code) }
  }))
  try {
    const from = { ...scope, folder: moved ?? scope.folder, call: id, can }
    const { structuredContent: value, content: [{ text }] } = await child.call(tool, args, from, signal)
    if (value.kind !== 'background') return { value, text }
    const jobId = await adopt(jobs, exec, tool, value.jobId, (name, input) => child.call(name, input, scope))
    return { value: { ...value, jobId }, text: text.replace(value.jobId, jobId) }
  } catch (error) {
    // DSH goes by the class and code of its own errors, so the words change and the object stays.
    if (thrown instanceof Error && Reflect.set(thrown, 'message', /** @type {Error} */ (error).message)) throw thrown
    throw error
  } finally {
    child.steps.delete(id)
  }
}
