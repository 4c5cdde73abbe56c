// Uses the server through a TypeScript SDK: "sdk" is version 1, and "client" version 2.
// Both check each result against its tool's output schema.
import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'

const [sdk, version, address, holder, command, ...args] = process.argv.slice(2)
const old = sdk === 'sdk'
const { Client } = await import(old ? '@modelcontextprotocol/sdk/client/index.js' : '@modelcontextprotocol/client')
const { StdioClientTransport } = await import(old ? '@modelcontextprotocol/sdk/client/stdio.js' : '@modelcontextprotocol/client/stdio')
const elicitation = old ? (await import('@modelcontextprotocol/sdk/types.js')).ElicitRequestSchema : 'elicitation/create'

const client = new Client({ name: 'test', version: '1' },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: version < '2026' ? 'legacy' : { pin: version } } })
const asked = []
client.setRequestHandler(elicitation, ({ params: { message } }) => {
  asked.push(message)
  return message.includes('say yes') ? { action: 'accept', content: { approve: true } } : { action: 'decline' }
})
await client.connect(new StdioClientTransport({ command, args, env: process.env }))
if (!old) assert.equal(client.getNegotiatedProtocolVersion(), version)

function call(name, input, options) {
  return old ? client.callTool({ name, arguments: input }, undefined, options) : client.callTool({ name, arguments: input }, options)
}
async function until(done) {
  for (const deadline = Date.now() + 60_000; !done(); await sleep(50)) assert.ok(Date.now() < deadline, `gave up on ${done}`)
}

const { tools } = await client.listTools()
assert.ok(tools.length >= 5 && tools.every((tool) => tool.outputSchema && tool.annotations))

const drawn = await call('python', { code: 'import matplotlib.pyplot as p\np.plot([1])\np.show()\nprint("你好")' })
assert.equal(drawn.structuredContent.stdout.text, '你好\n')
assert.deepEqual(drawn.content.map((each) => each.type), ['text', 'image'])
assert.equal((await call('python', { code: '' })).isError, true)

const echoed = await call('http_request', { url: `http://${address}`, method: 'POST', body: '{"id":1234567890123456789}' })
assert.equal(echoed.structuredContent.status, 200)
assert.match(echoed.content[0].text, /1234567890123456789/)
assert.equal((await call('http_request', { url: 'ftp://x' })).structuredContent.error.code, 'invalid')

const { jobId } = (await call('python', { code: 'print(1)', run_in_background: true })).structuredContent
assert.equal((await call('job_output', { job_id: jobId, wait: true })).structuredContent.exitCode, 0)
assert.equal((await call('job_list', {})).structuredContent.jobs.length, 1)
assert.equal((await call('job_kill', { job_id: jobId })).structuredContent.status, 'completed')

const wider = { code: holder, sandbox_permissions: 'workspace-write' }
assert.match((await call('python', { ...wider, justification: 'say no' })).content[0].text, /declined/)
assert.ok(!existsSync('call'))

const held = () => existsSync('call.held') && spawnSync('flock', ['--nonblock', 'call', 'true']).status === 1
const stop = new AbortController()
const progress = []
const long = call('python', { ...wider, justification: 'say yes' }, { signal: stop.signal, onprogress: (each) => progress.push(each.message) })
await until(() => held() && progress.some((message) => message?.startsWith('running for')))
stop.abort()
await assert.rejects(long)
await until(() => !held())
assert.equal(asked.length, 2)
assert.ok(holder.split('\n').every((line) => asked[1].includes(line)))

await client.close()
console.log('all checked')
