// One `glovebox serve --dsh` process, and as much of an MCP client as it needs.
// cmd/glovebox/internal/mcpserver/dsh.go is the other end.
import { spawn } from 'node:child_process'
import { createRequire } from 'node:module'
import { dirname } from 'node:path'

/** The entry of `_meta` that carries what MCP has no field for. */
export const META = 'sh.glovebox/dsh'

/** Where glovebox starts. In the workspace, a relative path in PATH or in a flag could name a program's file. */
export const START_IN = dirname(process.execPath)

/** glovebox exits on a longer message, and every job would end with it. */
const MAX_MESSAGE = 16 * 1024 * 1024 - 1024

/** @returns {string} the binary of this platform's package, or else a name to look for on PATH */
export function defaultCommand() {
  const file = process.platform === 'win32' ? 'glovebox.exe' : 'glovebox'
  try {
    return createRequire(import.meta.url).resolve(`dsh-glovebox-${process.platform}-${process.arch}/${file}`)
  } catch {
    return file
  }
}

/**
 * Keeps as text a number that JavaScript would change, and drops the sign of -0. DSH refuses -0 and Infinity.
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 * @returns {unknown}
 */
function exact(_key, value, context) {
  if (typeof value !== 'number') return value
  const rounded = !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? '')
  return rounded || !Number.isFinite(value) ? context?.source : value + 0
}

/**
 * @param {string} cause
 * @returns {string}
 */
export const cannotStart = (cause) =>
  `cannot start glovebox (${cause}); install it on PATH, or set "command" in the plugin's config to its full path`

export class Child {
  /** @type {Error | undefined} Why it takes no more requests. */
  ended
  /** @type {Map<number, (step: any) => Promise<object>>} What performs the steps of each call in progress. */
  steps = new Map()
  /** @type {Map<number, {resolve: (result: any) => void, reject: (error: unknown) => void}>} */
  #pending = new Map()
  #count = 0
  #process
  #exited
  #ready

  /**
   * @param {{command?: string, args?: string[]}} config
   * @param {{log: (text: string) => void, toolsChanged: () => void}} events
   */
  constructor({ command = defaultCommand(), args = [] }, events) {
    this.#process = spawn(command, ['serve', '--dsh', ...args], { cwd: START_IN, windowsHide: true })
    const { stdin, stdout, stderr } = this.#process
    let said = ''
    let line = ''
    stdin.on('error', () => {}) // 'close' gives the cause
    stderr.setEncoding('utf8').on('data', (text) => {
      said = (said + text).slice(-2000)
      events.log(text.trimEnd())
    })
    stdout.setEncoding('utf8').on('data', (/** @type {string} */ text) => {
      const parts = text.split('\n')
      parts[0] = line + parts[0]
      line = parts.pop() ?? ''
      try {
        for (const part of parts) this.#receive(JSON.parse(part, exact), events.toolsChanged)
      } catch {
        this.#end(`${command} does not speak MCP; check the plugin's "command"`)
        this.#process.kill()
      }
    })
    this.#process.on('error', (error) => this.#end(cannotStart(error.message)))
    this.#exited = new Promise((resolve) => this.#process.on('close', (code, signal) => {
      const ending = signal ?? `exit code ${code}`
      resolve(this.#end(`glovebox stopped (${ending}); the next call starts it again\n${said}`.trimEnd()))
    }))

    // The last version in which a server can ask its client something and wait.
    const hello = {
      protocolVersion: '2025-11-25',
      capabilities: { elicitation: { form: {} } },
      clientInfo: { name: 'dsh-glovebox', version: '1' },
    }
    this.#ready = this.#ask('initialize', hello)
      .then(() => this.#send({ method: 'notifications/initialized' }), () => {})
  }

  /**
   * @param {string} method
   * @param {object} params
   * @param {AbortSignal} [signal] cancels the request
   * @returns {Promise<any>}
   */
  request(method, params, signal) {
    return this.#ask(method, params, signal, this.#ready)
  }

  /**
   * Calls a tool, and throws if glovebox refused.
   * @param {string} name
   * @param {unknown} args
   * @param {object} scope
   * @param {AbortSignal} [signal]
   * @returns {Promise<any>}
   */
  async call(name, args, scope, signal) {
    const result = await this.request('tools/call', { name, arguments: args, _meta: { [META]: scope } }, signal)
    if (result.isError) throw new Error(result.content[0].text)
    return result
  }

  /**
   * glovebox ends every sandbox when its stdin closes. They end by themselves if it has to be killed.
   * @returns {Promise<void>}
   */
  async close() {
    this.#end('the glovebox plugin was unloaded')
    this.#process.stdin.end()
    const timer = setTimeout(() => this.#process.kill('SIGKILL'), 3000)
    await this.#exited
    clearTimeout(timer)
  }

  /**
   * @param {string} method
   * @param {object} params
   * @param {AbortSignal} [signal]
   * @param {Promise<void>} [after]
   * @returns {Promise<any>}
   */
  async #ask(method, params, signal, after = Promise.resolve()) {
    signal?.throwIfAborted()
    if (this.ended) throw this.ended
    const id = ++this.#count
    // A cancelled call is still answered: once its program is dead, or with a job that had just started.
    const cancel = () => {
      void after.then(() => this.#send({ method: 'notifications/cancelled', params: { requestId: id } }))
      setTimeout(() => this.#pending.get(id)?.reject(new Error('the call was aborted')), 5000).unref()
    }
    signal?.addEventListener('abort', cancel)
    try {
      return await new Promise((resolve, reject) => {
        this.#pending.set(id, { resolve, reject })
        after.then(() => this.#send({ id, method, params })).catch(reject)
      })
    } finally {
      this.#pending.delete(id)
      signal?.removeEventListener('abort', cancel)
    }
  }

  /** @param {object} message */
  #send(message) {
    const line = Buffer.from(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
    if (line.length > MAX_MESSAGE) {
      throw new Error('the call is over the limit of 16 MiB; keep data in a workspace file')
    }
    if (!this.ended) this.#process.stdin.write(line)
  }

  /**
   * @param {any} message
   * @param {() => void} toolsChanged
   */
  #receive({ id, method, params, result, error }, toolsChanged) {
    if (method === 'elicitation/create') void this.#perform(id, params._meta[META])
    else if (method === 'notifications/tools/list_changed') toolsChanged()
    else if (error) this.#pending.get(id)?.reject(new Error(error.message))
    else if (!method) this.#pending.get(id)?.resolve(result)
  }

  /**
   * @param {number} id
   * @param {{call: number}} step
   * @returns {Promise<void>}
   */
  async #perform(id, step) {
    const outcome = await this.steps.get(step.call)?.(step) ?? { error: 'the call has ended' }
    this.#send({ id, result: { action: 'accept', _meta: { [META]: outcome } } })
  }

  /** @param {string} reason */
  #end(reason) {
    this.ended ??= new Error(reason)
    for (const { reject } of this.#pending.values()) reject(this.ended)
  }
}
