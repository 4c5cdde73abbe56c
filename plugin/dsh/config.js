// The plugin's own settings, as the user wrote them in the profile's patch.
import { isAbsolute } from 'node:path'

/** @typedef {{command?: string, args?: string[], shell?: boolean, tools?: Record<string, string | boolean>}} Config */

/** The tools that DSH can be given. It has job tools of its own. */
export const TOOLS = ['python', 'http_request', 'exec', 'repl', 'undo', 'changes']

/** @type {(value: unknown) => boolean} */
const isTable = (value) => typeof value === 'object' && !Array.isArray(value)

/** @type {(value: unknown) => boolean} */
const isToolName = (value) => typeof value === 'string' && /^[\w-]{1,64}$/.test(value)

/** @type {(value: unknown) => boolean} */
const isCommand = (value) => typeof value === 'string' && (isAbsolute(value) || /^[\w.-]+$/.test(value))

/**
 * @param {Config} config
 * @returns {string | undefined} what is wrong with it
 */
export function faultOf(config) {
  const { command, args = [], shell = false, tools = {}, ...unknown } = config
  if (!isTable(config) || Object.keys(unknown).length > 0) {
    return `its keys are command, args, shell and tools, not ${JSON.stringify(unknown).slice(0, 100)}`
  }
  if (command !== undefined && !isCommand(command)) return 'command must be the full path of glovebox, with no ~'
  if (!Array.isArray(args) || args.some((arg) => typeof arg !== 'string')) {
    return 'args must be a list of strings, such as ["--pool", "4"]'
  }
  if (typeof shell !== 'boolean') return 'shell must be true or false'
  const renames = Object.entries(tools ?? {})
  const valid = renames.every(([tool, to]) => TOOLS.includes(tool) && (typeof to === 'boolean' || isToolName(to)))
  if (!isTable(tools) || !valid) {
    return `tools must give any of ${TOOLS.join(', ')} a name of letters, digits, _ and -, or true or false`
  }
  return undefined
}

/**
 * A wrong value counts as on, so that a slip stops commands rather than letting them run outside glovebox.
 * @param {Config} config
 * @returns {boolean}
 */
export const wantsShell = (config) => config.shell !== undefined && config.shell !== false

/**
 * @param {Config} config
 * @param {string} tool
 * @returns {string | false} DSH's name for the tool, or false if it is left out
 */
export function nameOf(config, tool) {
  // Someone who has turned python off does not want other ways to run programs, nor undo with nothing to undo.
  const runsPrograms = config.tools?.python !== false
  const forHistory = tool === 'undo' || tool === 'changes'
  const byDefault = runsPrograms || tool === 'http_request' || (forHistory && wantsShell(config))
  const to = config.tools?.[tool] ?? byDefault
  return to !== false && (isToolName(to) ? String(to) : tool)
}
