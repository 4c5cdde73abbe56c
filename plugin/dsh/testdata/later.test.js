// The plugin and the real glovebox, under a fake of DSH 0.2, which these tests cannot install.
// The fake follows that version's type declarations; it proves nothing about DSH itself.
import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { apply } from '../index.js'

const native = { command: process.env.GLOVEBOX, args: ['--backend', 'native', '--pool', '0'] }

async function boot(t, config, services = {}) {
  const root = mkdtempSync(join(process.cwd(), 'session'))
  const tools = new Map()
  const started = []
  const all = {
    sandboxPolicy: { resolve: () => ({ mode: 'workspace-write', workspaceRoot: root }) },
    jobs: {
      events: {},
      start(spec) {
        const job = { spec, stdout: '', stderr: '', append(text, { channel }) { this[channel] += text } }
        job.hooks = spec.run(job)
        return `python-${40 + started.push(job)}`
      },
    },
    ...services,
  }
  const disposers = []
  const unload = () => Promise.all(disposers.splice(0).map((dispose) => dispose()))
  const wrappers = []
  const ctx = {
    get: (name) => all[name],
    inject: ([name], use) => all[name] && use(ctx),
    on: (event, listener) => event === 'tools/execute' && wrappers.push(listener),
    emit() {},
    waterfall: async () => {},
    effect: (setUp) => disposers.push(setUp()),
    logger: { warn() {} },
    tools: { register: (tool) => tools.set(tool.name, tool) && (() => tools.delete(tool.name)) },
  }
  await apply(ctx, config)
  t.after(unload)
  const messages = []
  const agent = { id: 'session-1', session: { header: { cwd: root }, deriveMessages: () => messages } }
  const python = (args, signal = new AbortController().signal) =>
    tools.get('python').execute(args, { agent, callId: 'call-1', signal })
  // Passes a call of one of DSH's own tools through the plugin's listeners.
  const builtIn = (name, args, result = 'ran') =>
    wrappers.reduce((next, wrap) => () => wrap({ name, arguments: args, agent }, next), () => result)()
  return { root, tools, started, messages, python, builtIn, unload, services: all }
}

test('a job pushes its output, and belongs to an id', async (t) => {
  const { python, started, tools } = await boot(t, native)
  const code = '\n  \nimport os\nprint("x" * 20000)\nos.write(2, b"oops")\nopen("/usr/x", "w")'
  const value = await python({ code, run_in_background: true })
  assert.deepEqual([value.kind, value.jobId], ['background', 'python-41'])
  const [{ text }] = tools.get('python').output.render({}, structuredClone(value))
  assert.equal(text, 'started background job python-41')
  const [job] = started
  assert.deepEqual([job.spec.kind, job.spec.label, job.spec.owner, Object.keys(job.hooks)],
    ['python', 'import os', 'session-1', ['cancel', 'done']])
  assert.deepEqual(await job.hooks.done, { status: 'completed', detail: 'exit code: 1' })
  assert.equal(job.stdout, `${'x'.repeat(20000)}\n`)
  assert.match(job.stderr, /^oopsTraceback[^]*\n\[sandbox: file access denied under workspace-write mode\]$/)
  assert.equal(readFileSync(job.spec.output[0].read(0).spillPath, 'utf8'), job.stdout)
})

test('a job ends when it is cancelled, even twice, or the plugin is unloaded', async (t) => {
  const { python, started, unload } = await boot(t, native)
  const sleeper = { code: 'import time\ntime.sleep(300)', run_in_background: true }
  await python(sleeper)
  await python(sleeper)
  started[0].hooks.cancel()
  started[0].hooks.cancel()
  assert.deepEqual(await started[0].hooks.done, { status: 'killed', detail: 'signal: SIGKILL' })
  await unload()
  assert.deepEqual(await started[1].hooks.done, { status: 'failed', detail: 'the glovebox plugin was unloaded' })
  await assert.rejects(python({ code: '1' }), /unloaded/)
})

test('the folder moves, the root is a link, and more roots are writable', async (t) => {
  const approval = { request: () => assert.fail('a person was asked') }
  const { python, root, services } = await boot(t, native, { approval })
  const extra = mkdtempSync(join(process.cwd(), 'extra'))
  mkdirSync(join(root, 'sub'))
  symlinkSync(root, `${root}-link`)
  const code = `import os\nprint(os.getcwd())\nopen("${extra}/a", "w")`
  assert.equal((await python({ code })).sandbox.denied, true)

  services.workingDirectory = { ensure: async () => `${root}-link/sub` }
  services.sandboxPolicy.resolve = () =>
    ({ mode: 'workspace-write', workspaceRoot: `${root}-link`, additionalWritableRoots: [extra] })
  const value = await python({ code, sandbox_permissions: 'workspace-write', justification: 'the current mode' })
  assert.deepEqual([value.exitCode, value.stdout.text, existsSync(join(extra, 'a'))], [0, `${root}/sub\n`, true])
})

test("a refused save keeps DSH's error object", async (t) => {
  const denied = Object.assign(new Error('no'), { code: 'FS_SANDBOX_DENIED' })
  const fs = { resolve: async (path) => path, writeText: () => Promise.reject(denied) }
  const { python } = await boot(t, native, { fs })
  await assert.rejects(python({ code: '1', save_to: 'a.py' }), (error) => error === denied)
  assert.match(denied.message, /\[sandbox: file access denied under workspace-write mode\]/)
})

test('services that are absent are refusals, or are done without', async (t) => {
  const { python, root } = await boot(t, native, { jobs: undefined, sandboxPolicy: undefined })
  await assert.rejects(python({ code: '1', run_in_background: true }), /not available here/)
  await assert.rejects(python({ code: '1', sandbox_permissions: 'danger-full-access', justification: 'why' }),
    /nobody to ask/)
  assert.equal((await python({ code: '1', save_to: 'a.py' })).saved.path, join(root, 'a.py'))
})

test('any shell is wrapped, by a full path, and only while the plugin is loaded', async (t) => {
  const sandbox = { confine: async (argv) => ({ argv: ['dsh-wrapper', ...argv] }) }
  const { root, unload } = await boot(t, { ...native, shell: true }, { sandbox })
  const policy = { mode: 'read-only', workspaceRoot: root, additionalWritableRoots: ['/extra'] }
  const { argv } = sandbox.confine(['/opt/bin/bash', '-c', 'true'], policy)
  assert.deepEqual([argv[0], ...argv.slice(-4)], [native.command, '--', 'bash', '-c', 'true'])
  assert.deepEqual(JSON.parse(argv[3]).write, ['/extra'])
  assert.deepEqual((await sandbox.confine(['node', 'code.js'], policy)).argv, ['dsh-wrapper', 'node', 'code.js'])
  for (const shell of ['/usr/bin/fish', 'nu']) assert.equal(sandbox.confine([shell, '-i'], policy).argv[0], argv[0])
  await unload()
  assert.deepEqual((await sandbox.confine(['bash'], policy)).argv, ['dsh-wrapper', 'bash'])

  const { PATH } = process.env
  t.after(() => { process.env.PATH = PATH })
  writeFileSync('planted', '', { mode: 0o755 })
  await boot(t, { command: 'planted', shell: true }, { sandbox })
  process.env.PATH = `.:${PATH}`
  assert.throws(() => sandbox.confine(['bash'], policy), /planted was not found/)
  process.env.PATH = `${process.cwd()}:${PATH}`
  assert.equal(sandbox.confine(['bash'], policy).argv[0], join(process.cwd(), 'planted'))
})

test('no tool can name a hidden file', async (t) => {
  const { builtIn, root } = await boot(t, { ...native, args: [...native.args, '--hide', '.env'], shell: true })
  writeFileSync(join(root, '.env'), 'TOKEN=1')
  const patch = (...lines) => builtIn('apply_patch', { input: ['*** Begin Patch', ...lines].join('\r\n') })
  assert.equal(await patch('*** Update File: main.py', '+.env'), 'ran')
  await assert.rejects(patch('*** Add File: a', '+x', '*** Delete File: .env', '*** End Patch'), /is hidden/)
  await assert.rejects(patch('*** Update File: main.py', '*** Move to: ./.env'), /is hidden/)
  await assert.rejects(builtIn('document_render', { input: '.env' }), /is hidden/)
  await assert.rejects(builtIn('present', { files: [{ path: 'a' }, { path: '.env' }] }), /is hidden/)
  assert.equal(await builtIn('document_render', { input: 'report.docx', sheet: '.env' }), 'ran')
})

test('a definition is never replaced, though its description changes', async (t) => {
  const { tools, python } = await boot(t, native)
  const seen = new Map(tools)
  await python({ code: '1' })
  while (!tools.get('python').description.includes('Python 3.')) await sleep(20)
  for (const [name, definition] of tools) assert.equal(definition, seen.get(name))
})

test("a conversation's uploads and conversions can be read, and no others", async (t) => {
  const store = mkdtempSync(join(process.cwd(), 'attachments'))
  for (const name of ['mine', 'converted', 'theirs']) writeFileSync(join(store, name), name)
  const attachments = { fileHostPath: ({ name }) => join(store, name) }
  const sandbox = { confine: () => assert.fail("DSH's sandbox was used") }
  const { python, messages, builtIn, root } = await boot(t, { ...native, shell: true }, { attachments, sandbox })
  messages.push({ content: ['mine', 'deleted'].map((name) => ({ type: 'file', attachment: { name } })) })
  await builtIn('document_convert', { input: 'a.odt' }, { value: { file: join(store, 'converted') } })
  const code = `for name in "mine", "converted", "theirs": print(open(f"${store}/{name}").read())`
  assert.equal((await python({ code })).stdout.text, 'mine\nconverted\n')

  const policy = { mode: 'read-only', workspaceRoot: root, sessionId: 'session-1' }
  const [command, ...args] = sandbox.confine(['bash', '-c', `cd ${store} && cat mine theirs`], policy).argv
  assert.equal(spawnSync(command, args, { cwd: root, encoding: 'utf8' }).stdout, 'mine')
})

test('a session on another host is told so', async (t) => {
  const fs = { processPathFromHostPath: (path) => path }
  const { python } = await boot(t, native, { fs })
  assert.equal((await python({ code: '1' })).exitCode, 0)
  fs.processPathFromHostPath = () => undefined
  await assert.rejects(python({ code: '1' }), /on another host/)
})

test('a wrong config boots, and is told on the call', async (t) => {
  const wrong = [
    [{ arg: [] }, /its keys/], ['glovebox', /its keys/], [{ shell: 'yes' }, /true or false/],
    [{ args: '--pool 1' }, /list of strings/], [{ args: ['--pool', 1] }, /list of strings/],
    [{ command: '~/bin/glovebox' }, /full path/],
    [{ tools: { bash: false } }, /tools must/], [{ tools: { python: 'a b' } }, /tools must/],
    [{ ...native, args: ['--nope'] }, /unknown flag: --nope/], [{ command: '/bin/echo' }, /does not speak MCP/],
  ]
  for (const [config, told] of wrong) await assert.rejects((await boot(t, config)).python({ code: '1' }), told)
  assert.equal((await boot(t, { tools: { python: false, http_request: false } })).tools.size, 0)
})

test('a binary that never answers holds up neither boot, an abort nor unloading', async (t) => {
  const command = join(process.cwd(), 'mute')
  writeFileSync(command, '#!/bin/sh\nexec sleep 300\n', { mode: 0o755 })
  const { python, unload } = await boot(t, { command })
  await assert.rejects(python({ code: '1' }, AbortSignal.timeout(10)), /aborted/)
  await unload()
})
