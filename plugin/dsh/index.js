// The DeepSeek Harness (DSH) plugin. Schemas, validation, policy and rendering are glovebox's.
// Nothing here may throw during `apply`, which would end DSH's boot: faults are told on the call.
import { setTimeout as sleep } from 'node:timers/promises'
import { call, sessionOf } from './call.js'
import { Child, META } from './child.js'
import { faultOf, nameOf, TOOLS, wantsShell } from './config.js'
import { guardFiles } from './files.js'
import { confineShell } from './shell.js'
import { followConversions } from './uploads.js'

export const name = 'dsh-glovebox'
export const inject = ['tools']

/** How long boot waits for a binary that does not answer. One that works starts no sandbox to list its tools. */
const BOOT_WAIT_MS = 2000

/** @typedef {{name: string, description: string, inputSchema: object, outputSchema: object}} Listed */

/**
 * @param {any} ctx
 * @param {import('./config.js').Config | null} [given]
 * @returns {Promise<void>}
 */
export async function apply(ctx, given) {
  const config = given ?? {}
  const fault = faultOf(config)
  const wanted = TOOLS.filter((tool) => nameOf(config, tool))
  if (wanted.length === 0 && !wantsShell(config)) return

  /** @type {Child | undefined} */
  let child
  let unloaded = false
  ctx.effect(() => () => {
    unloaded = true
    return child?.close()
  })

  /** @returns {Child} */
  function running() {
    if (fault) throw new Error(`the glovebox plugin's config is wrong: ${fault}`)
    if (unloaded) throw new Error('the glovebox plugin was unloaded')
    if (!child || child.ended) {
      child = new Child(config, { log: (text) => ctx.logger.warn('%s', text), toolsChanged: () => void list() })
      listing = list()
    }
    return child
  }

  /** @type {Promise<void> | undefined} */
  let listing
  let hasListed = false
  /** @returns {Promise<void>} */
  const list = async () => {
    const listed = await child?.request('tools/list', {}).catch(() => {}) // the next call tells why
    hasListed ||= listed !== undefined
    for (const tool of listed?.tools ?? []) if (wanted.includes(tool.name)) register(tool)
  }

  /** @type {Map<string, string>} glovebox's text for each recent value, of which `render` gets only a copy. */
  const texts = new Map()
  /** @type {Map<string, {definition: object, schemas: string, remove: () => void} | null>} null if a name was taken. */
  const registered = new Map()

  /** @param {Listed} listed */
  function register({ name: tool, description: listed, inputSchema, outputSchema }) {
    const earlier = registered.get(tool)
    if (unloaded || earlier === null) return
    const toolName = String(nameOf(config, tool))
    const http = nameOf(config, 'http_request')
    const description = listed.replace('; use http_request', http ? `; use ${http}` : '')
    const schemas = JSON.stringify([inputSchema, outputSchema])
    // Later versions of DSH refuse a call if its definition was replaced after the model saw it.
    if (earlier?.schemas === schemas) return void Reflect.set(earlier.definition, 'description', description)
    earlier?.remove()
    try {
      const definition = {
        name: toolName,
        description,
        parameters: inputSchema,
        output: {
          schema: outputSchema,
          render: (/** @type {unknown} */ _args, /** @type {object} */ value) =>
            [{ type: 'text', text: texts.get(JSON.stringify(value)) ?? JSON.stringify(value) }],
        },
        async execute(/** @type {unknown} */ args, /** @type {object} */ exec) {
          const { value, text } = await call(ctx, running(), { tool, toolName }, args, exec)
          const key = JSON.stringify(value)
          texts.set(key, text)
          setTimeout(() => texts.delete(key), 5000).unref()
          return value
        },
      }
      registered.set(tool, { definition, schemas, remove: ctx.tools.register(definition) })
    } catch (error) {
      registered.set(tool, null)
      console.error(`glovebox: ${toolName} is left out: ${/** @type {Error} */ (error).message}. ` +
        'Remove the plugin that has the name, or rename this tool under "tools".')
    }
  }

  // A session's first program then finds its sandbox waiting.
  ctx.on('agent/created', async (/** @type {{agent: any}} */ { agent }) => {
    try {
      if (!wanted.includes('python') && !wanted.includes('exec')) return
      void child?.request('glovebox/warm', { _meta: { [META]: sessionOf(ctx, agent).scope } }).catch(() => {})
    } catch {
      // The first call tells why.
    }
  })

  followConversions(ctx)
  if (wantsShell(config)) {
    confineShell(ctx, config, running)
    guardFiles(ctx, running)
  }

  try {
    running()
    await Promise.race([listing, sleep(BOOT_WAIT_MS, undefined, { ref: false })])
  } catch {
    // The first call tells why.
  }
  // A tool that a working glovebox does not list has been left out by its own config.
  for (const tool of hasListed ? [] : wanted) {
    const description = `glovebox's ${tool} tool, which could not start. ` +
      'Call it with no arguments to try again and learn the cause.'
    const inputSchema = { type: 'object', properties: {} }
    register({ name: tool, description, inputSchema, outputSchema: { type: 'object' } })
  }
}
