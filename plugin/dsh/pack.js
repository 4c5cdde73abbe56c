// Packs the plugin, and a package for each platform's binary, into npm tarballs.
//
//   node plugin/dsh/pack.js OUT DIST              DIST is GoReleaser's output folder
//   node plugin/dsh/pack.js OUT BINARY [VERSION]  BINARY is for this platform
import { execFileSync } from 'node:child_process'
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join, resolve } from 'node:path'

/** @type {Record<string, string>} Go's names, where Node's differ. */
const NODE_NAMES = { windows: 'win32', amd64: 'x64', 386: 'ia32' }

/** @typedef {{os: string, cpu: string, path: string}} Binary */

/** @type {(path: string) => any} */
const readJSON = (path) => JSON.parse(readFileSync(path, 'utf8'))

/**
 * @param {string} dist
 * @returns {{version: string, binaries: Binary[]}}
 */
function released(dist) {
  /** @type {{type: string, goos: string, goarch: string, path: string, extra?: {ID?: string}}[]} */
  const artifacts = readJSON(join(dist, 'artifacts.json'))
  const binaries = artifacts.filter((a) => a.type === 'Binary' && a.extra?.ID === 'glovebox').map((a) => ({
    os: NODE_NAMES[a.goos] ?? a.goos,
    cpu: NODE_NAMES[a.goarch] ?? a.goarch,
    // The path starts where GoReleaser ran, and the folder may have been moved since.
    path: join(dist, ...a.path.split(/[\\/]/).slice(-2)),
  }))
  if (binaries.length === 0) throw new Error(`${dist} has no binary of the build "glovebox"`)
  return { version: readJSON(join(dist, 'metadata.json')).version, binaries }
}

/**
 * Uses npm, because pnpm drops a binary's run bit.
 * @param {string} out
 * @param {object} manifest
 * @param {[name: string, from: string, mode: number][]} files
 */
function pack(out, manifest, files) {
  mkdirSync(out, { recursive: true })
  const stage = mkdtempSync(join(tmpdir(), 'dsh-glovebox-'))
  try {
    writeFileSync(join(stage, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`)
    copyFileSync(join(import.meta.dirname, '../../LICENSE'), join(stage, 'LICENSE'))
    for (const [name, from, mode] of files) {
      copyFileSync(from, join(stage, name))
      chmodSync(join(stage, name), mode)
    }
    const args = ['pack', '--loglevel', 'error', '--pack-destination', out]
    const file = execFileSync('npm', args, { cwd: stage, encoding: 'utf8' })
    console.log(join(out, file.trim()))
  } finally {
    rmSync(stage, { recursive: true })
  }
}

/** @param {string[]} args */
function main([destination, source, named]) {
  if (!source) throw new Error('usage: node pack.js OUT DIST, or node pack.js OUT BINARY [VERSION]')
  const plugin = readJSON(join(import.meta.dirname, 'package.json'))
  const isRelease = statSync(source).isDirectory()
  const { version, binaries } = isRelease
    ? released(source)
    : { version: named ?? plugin.version, binaries: [{ os: process.platform, cpu: process.arch, path: source }] }
  const out = resolve(destination)

  /** @type {Record<string, string>} */
  const optionalDependencies = {}
  const { license, repository } = plugin
  for (const { os, cpu, path } of binaries) {
    const name = `${plugin.name}-${os}-${cpu}`
    optionalDependencies[name] = version
    const description = `The glovebox binary for ${os} on ${cpu}`
    /** @type {[string, string, number][]} */
    const programs = [[os === 'win32' ? 'glovebox.exe' : 'glovebox', path, 0o755]]
    if (isRelease && os !== 'linux') programs.push(['glovebox-guest', join(dirname(path), 'glovebox-guest'), 0o755])
    pack(out, { name, version, description, license, repository, os: [os], cpu: [cpu] }, programs)
  }
  const files = plugin.files.map((/** @type {string} */ name) => [name, join(import.meta.dirname, name), 0o644])
  // pnpm asks the registry for a dependency even if it is given as a file, and whoever owned the name there would
  // supply the binary. So only the tarball that is to be published names any.
  pack(out, { ...plugin, version }, files)
  if (isRelease) pack(join(out, 'registry'), { ...plugin, version, optionalDependencies }, files)
}

try {
  main(process.argv.slice(2))
} catch (error) {
  console.error(`pack: ${/** @type {Error} */ (error).message}`)
  process.exitCode = 1
}
