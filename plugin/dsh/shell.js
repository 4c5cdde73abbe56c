// Puts DSH's own shell in glovebox. Its bash tool, jobs, hooks and persistent shell all ask the service `sandbox`
// to wrap their command, and this answers with `glovebox exec`. cmd/glovebox/dsh.go is the other end.
import { accessSync, constants } from 'node:fs'
import { basename, delimiter, isAbsolute, join } from 'node:path'
import { scopeOf, sessionOf } from './call.js'
import { cannotStart, defaultCommand, META, START_IN } from './child.js'

/** @typedef {import('./config.js').Config} Config */

/**
 * Code Mode's runtimes need the host's descriptors, and PowerShell needs Windows, so these stay under DSH's own
 * sandbox. Anything else may be the user's shell, whatever its name.
 * @param {string} program
 * @returns {boolean}
 */
const staysWithDSH = (program) => program === process.execPath || /^(node|python[\d.]*)$/.test(basename(program)) ||
  (process.platform === 'win32' && basename(program) !== 'bash')

/**
 * DSH adds its denial marker and its offer of an escalation when a failed command's stderr has one of these. The second
 * is for backends on which glovebox cannot see a refused write.
 */
const DENIAL_SIGNATURES = ['[sandbox: file access denied', 'read-only file system']

const ADVICE = "Unless the mode is danger-full-access, shell commands on the user's own machine run in a glovebox " +
  'sandbox; those on another execution host do not. In it they see the workspace and system folders but not the ' +
  "user's home folder, and only the network that the user has allowed. /tmp and background processes end with the " +
  'shell, so keep files in the workspace.'

/**
 * DSH starts the wrapper in the workspace, where a relative entry in PATH would find a file that a command planted.
 * @param {string} command
 * @returns {string} its full path
 */
function locate(command) {
  const folders = (process.env.PATH ?? '').split(delimiter).filter((folder) => isAbsolute(folder))
  for (const path of isAbsolute(command) ? [command] : folders.map((folder) => join(folder, command))) {
    try {
      accessSync(path, constants.X_OK)
      return path
    } catch {
      // A later folder may have it.
    }
  }
  throw new Error(cannotStart(`${command} was not found`))
}

/**
 * @param {Config} config
 * @param {string[]} argv
 * @param {any} policy
 * @returns {object} what DSH's `confine` returns
 */
function wrap({ command = defaultCommand(), args = [] }, [shell, ...rest], policy) {
  const session = JSON.stringify({ ...scopeOf(policy, policy.sessionId), startIn: START_IN })
  return {
    // The shell goes by its name alone, since an image need not keep it where the host does.
    argv: [locate(command), 'exec', '--dsh', session, ...args, '--', basename(shell), ...rest],
    // DSH means file writes by this, and glovebox runs nothing where it cannot confine those.
    enforcement: 'full',
    denialSignatures: DENIAL_SIGNATURES,
    // A rule would replace glovebox's account of a failure, and its fix, with advice to install bubblewrap.
    runnerFailureRules: [],
  }
}

/**
 * @param {any} ctx
 * @param {Config} config
 * @param {() => import('./child.js').Child} running throws if the config is wrong
 */
export function confineShell(ctx, config, running) {
  let wrapping = false
  // A second provider of the service would end DSH's boot, so the method of the first is replaced.
  ctx.inject(['sandbox'], (/** @type {any} */ inner) => inner.effect(() => {
    const sandbox = inner.get('sandbox')
    const original = sandbox.confine
    sandbox.confine = (/** @type {string[]} */ argv, /** @type {any} */ policy, /** @type {unknown[]} */ ...more) => {
      if (policy?.[META] || staysWithDSH(argv[0])) {
        if (!policy?.[META]) ctx.logger.warn('%s', `${basename(argv[0])} runs in DSH's own sandbox, not in glovebox`)
        return original.call(sandbox, argv, policy, ...more)
      }
      running()
      return wrap(config, argv, policy)
    }
    wrapping = true
    return () => {
      wrapping = false
      sandbox.confine = original
    }
  }))

  ctx.inject(['systemPrompt'], (/** @type {any} */ inner) => {
    inner.systemPrompt.section({ name: 'glovebox:shell', order: 106, text: ADVICE })
  })

  // Under danger-full-access DSH wraps nothing, so the operator's ceiling has to be held here.
  ctx.on('tools/execute', async (/** @type {any} */ exec, /** @type {() => Promise<object>} */ next) => {
    if (exec.name !== 'bash' && exec.name !== 'terminal_open') return next()
    if (!wrapping) throw new Error("this profile has no sandbox service, which glovebox's shell option needs")
    const { scope } = sessionOf(ctx, exec.agent)
    if ([scope.mode, exec.arguments?.sandbox_permissions].includes('danger-full-access')) {
      await running().request('glovebox/unconfined', { _meta: { [META]: scope } }, exec.signal)
    }
    return next()
  })
}
