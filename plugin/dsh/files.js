// Keeps DSH's file tools, which run in its own process, away from the paths that glovebox hides or protects.
import { realpath } from 'node:fs/promises'
import { isAbsolute, resolve } from 'node:path'
import { sessionOf } from './call.js'
import { META } from './child.js'

const WRITING_TOOLS = ['write', 'edit', 'str_replace_editor', 'apply_patch']
const SEARCH_TOOLS = ['grep', 'glob']

/** The arguments that name files. DSH keeps gaining tools that open them, so no list of tools would stay whole. */
const PATH_ARGUMENT = /path|file|^input$/i

/** A line of apply_patch's input that names a file. */
const PATCH_PATH = /^\s*\*\*\* (?:\w+ File|Move to):(.*)$/gm

/**
 * @param {unknown} value a call's arguments, or a part of them
 * @param {string} [name] that part's name
 * @returns {string[]} the paths that it names
 */
function pathsIn(value, name = '') {
  if (Array.isArray(value)) return value.flatMap((item) => pathsIn(item, name))
  if (value && typeof value === 'object') return Object.entries(value).flatMap(([key, item]) => pathsIn(item, key))
  if (typeof value !== 'string' || !PATH_ARGUMENT.test(name) || name === 'file_text') return []
  const patched = [...value.matchAll(PATCH_PATH)].map(([, path]) => path.trim())
  return name === 'input' && patched.length > 0 ? patched : [value]
}

/** @type {(path: string) => Promise<string>} glovebox resolves what exists of a path that is not there yet. */
const followLinks = (path) => realpath(path).catch(() => path)

/**
 * A search opens `link/..` as the system does, but DSH reports its matches as if the two parts cancelled out.
 * @param {string} folder
 * @param {string} path
 * @returns {Promise<void>}
 */
async function refuseAmbiguous(folder, path) {
  const opened = await realpath(isAbsolute(path) ? path : `${folder}/${path}`).catch(() => undefined)
  if (opened && opened !== await followLinks(resolve(folder, path))) {
    throw new Error(`${JSON.stringify(path)} has ".." after a link; name the folder itself`)
  }
}

/**
 * @param {any} ctx
 * @param {() => import('./child.js').Child} running
 */
export function guardFiles(ctx, running) {
  // This event wraps the tool itself, so a long search is filtered before DSH saves it to a spill file.
  ctx.on('tools/execute', async (/** @type {any} */ exec, /** @type {() => Promise<any>} */ next) => {
    const searches = SEARCH_TOOLS.includes(exec.name)
    const named = pathsIn(exec.arguments)
    if (!searches && named.length === 0) return next()
    const { scope } = sessionOf(ctx, exec.agent)
    const moved = exec.agent && await ctx.get('workingDirectory')?.ensure(exec.agent, exec.signal)
    const folder = await followLinks(moved ?? scope.folder ?? process.cwd())

    const writing = WRITING_TOOLS.includes(exec.name) && exec.arguments.command !== 'view'
    /** @type {(paths: string[]) => Promise<Map<string, string>>} The reason for each that is refused. */
    const refusedAmong = async (paths) => {
      const distinct = [...new Set(paths)]
      const real = await Promise.all(distinct.map((path) => followLinks(resolve(folder, path))))
      const request = { paths: real, writing, _meta: { [META]: scope } }
      const { refusals } = await running().request('glovebox/open', request, exec.signal)
      return new Map(distinct.flatMap((path, i) => refusals[i] ? [[path, refusals[i]]] : []))
    }

    for (const [path, reason] of await refusedAmong(named)) throw new Error(`${JSON.stringify(path)}: ${reason}`)
    if (!searches) return next()

    await Promise.all(named.map((path) => refuseAmbiguous(folder, path)))
    const result = await next()
    if (result.isError) return result
    const key = exec.name === 'grep' ? 'matches' : 'paths'
    /** @type {(string | {path: string})[]} */
    const found = result.value[key]
    const paths = found.map((entry) => typeof entry === 'string' ? entry : entry.path)
    const hidden = await refusedAmong(paths)
    if (hidden.size === 0) return result
    // DSH renders the value again.
    return { isError: false, value: { ...result.value, [key]: found.filter((_, i) => !hidden.has(paths[i])) } }
  })
}
