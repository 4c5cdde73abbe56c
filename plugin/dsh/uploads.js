// The files outside the workspace whose paths DSH gives a model: what the user uploaded, and converted documents.
// DSH keeps every conversation's in one folder, so each file is shown on its own, and only to its conversation.
import { existsSync, realpathSync } from 'node:fs'

/** @type {Map<string | undefined, Set<string>>} The paths, by the session's id. */
const given = new Map()

/** @type {(agent: any, path: unknown) => void} */
function add(agent, path) {
  if (typeof path === 'string') given.set(agent.id, (given.get(agent.id) ?? new Set()).add(path))
}

/** @type {(owner?: string) => string[]} */
export const uploadsOf = (owner) => [...given.get(owner) ?? []]
  .filter((path) => existsSync(path)).map((path) => realpathSync(path))

/**
 * @param {any} ctx
 * @param {any} agent
 */
export function noteUploads(ctx, agent) {
  const store = ctx.get('attachments')
  if (!store?.fileHostPath) return // This version of DSH gives a model no such paths.
  for (const { content } of agent.session.deriveMessages()) {
    for (const { type, attachment } of content) {
      if (type === 'file') add(agent, store.fileHostPath(attachment))
      if (type === 'image') add(agent, store.imageHostPath?.(attachment))
    }
  }
}

/** @param {any} ctx */
export function followConversions(ctx) {
  ctx.on('tools/execute', async (/** @type {any} */ exec, /** @type {() => Promise<any>} */ next) => {
    const result = await next()
    if (exec.agent && /^(document|office)_(convert|recalculate)$/.test(exec.name)) add(exec.agent, result.value?.file)
    return result
  })
}
