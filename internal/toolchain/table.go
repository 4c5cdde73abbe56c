package toolchain

// prefixParts are what is shown of the folder above a "bin" on PATH. Its "etc" and its loose files are left out, since
// npm, pip and conda keep tokens there.
const prefixParts = "bin sbin lib lib64 libexec include share pyvenv.cfg ssl/cacert.pem ssl/cert.pem ssl/openssl.cnf"

// sharedPrefixParts replace prefixParts where the folder is more than an installation: the home folder, ~/.local or a
// repository.
const sharedPrefixParts = "bin sbin lib/node_modules include/node"

// credentials are the places in an installation where a tool may keep some. They are never shown.
const credentials = "etc/npmrc etc/conda lib/node_modules/npm/npmrc pip.conf .condarc conda-meta uv-receipt.toml " +
	"pipx_metadata.json conf/settings.xml conf/management/jmxremote.password init.d"

// pythonParts are shown of an installation of Python. The last is uv's record of its build.
const pythonParts = "bin lib lib64 libexec include share ssl pyvenv.cfg BUILD"

// condaParts are shown of conda's own environment and of its others.
const condaParts = "bin lib include share ssl envs/*/bin envs/*/lib envs/*/include envs/*/share envs/*/ssl"

// A kit is a toolchain that is unpacked into one folder, with more in it than prefixParts.
type kit struct {
	// program is in its "bin". PATH may hold a link to it.
	program string
	// markers are files of which any proves the folder to be this kit's alone, so that all of it is shown.
	markers string
	// variable may name the folder.
	variable string
}

var kits = []kit{
	{program: "go", markers: "src/runtime/runtime.go", variable: "GOROOT"},
	{program: "java", markers: "lib/jvm.cfg jre/lib/rt.jar", variable: "JAVA_HOME"},
	{program: "mvn", markers: "bin/m2.conf", variable: "MAVEN_HOME"},
	{program: "gradle", variable: "GRADLE_HOME"},
	{program: "node"},
}

// A manager keeps several installations in a folder of its own, beside its caches and settings.
type manager struct {
	// variable names the folder. It is set in the sandbox, whose HOME is another, unless it is unexported.
	variable   string
	unexported bool
	// folders are where it is otherwise. ~ is the home folder, $DATA and $CONFIG are XDG's, and others are variables.
	folders string
	// parts are what is shown of it. They may be patterns.
	parts string
	// installations is a pattern for the folders in which to look out for credentials.
	installations string
	// only, if it is set, names all that is shown of each of those.
	only string
	// choices are variables that choose among the installations.
	choices string
	// env has more variables to set, as NAME=value.
	env      string
	defaults defaults
}

var managers = []manager{
	{variable: "RUSTUP_HOME", folders: "~/.rustup", parts: "toolchains settings.toml update-hashes",
		choices: "RUSTUP_TOOLCHAIN"},
	{variable: "NVM_DIR", folders: "~/.nvm ~/.config/nvm", parts: "versions alias nvm.sh nvm-exec",
		installations: "versions/node/*"},
	{variable: "FNM_DIR", folders: "$DATA/fnm ~/.fnm", parts: "fnm node-versions aliases",
		installations: "node-versions/*/installation"},
	{variable: "VOLTA_HOME", folders: "~/.volta", installations: "tools/image/node/*",
		parts: "bin layout.v* tools/image tools/user tools/shared tools/inventory/node/*-npm"},
	{variable: "UV_PYTHON_INSTALL_DIR", folders: "$DATA/uv/python", parts: ".", installations: "*", only: pythonParts},
	// Tools that a program installs go to its own home.
	{variable: "UV_TOOL_DIR", unexported: true, folders: "$DATA/uv/tools", parts: ".", installations: "*"},
	{variable: "PIPX_HOME", unexported: true, folders: "$DATA/pipx ~/.local/pipx", parts: "venvs shared",
		installations: "venvs/*"},
	// Not pyenv.d, whose hook would fail each "pip install" for want of writing to the shims.
	{variable: "PYENV_ROOT", folders: "~/.pyenv", parts: "bin libexec plugins shims version versions",
		installations: "versions/*", only: pythonParts, choices: "PYENV_VERSION"},
	{variable: "RBENV_ROOT", folders: "~/.rbenv", parts: "bin libexec shims version versions",
		choices: "RBENV_VERSION"},
	{variable: "ASDF_DATA_DIR", folders: "~/.asdf", parts: "bin lib plugins shims installs version.txt",
		installations: "installs/*/*", defaults: defaults{from: "~/.tool-versions", to: "/.tool-versions"}},
	// mise would refuse each project's file until it was trusted again, which guards nothing in a sandbox.
	{variable: "MISE_DATA_DIR", folders: "$DATA/mise", parts: "plugins shims installs", installations: "installs/*/*",
		env:      "MISE_TRUSTED_CONFIG_PATHS=/",
		defaults: defaults{from: "$CONFIG/mise/config.toml", to: "/etc/mise/config.toml", table: "tools"}},
	{variable: "SDKMAN_DIR", folders: "~/.sdkman", parts: "candidates", installations: "candidates/*/*"},
	// A project's .venv may rest on any of conda's environments.
	{unexported: true, parts: condaParts,
		folders: "$CONDA_EXE/../.. ~/miniconda3 ~/miniconda ~/anaconda3 ~/miniforge3 ~/mambaforge /opt/conda"},
	{unexported: true, parts: condaParts, folders: "$MAMBA_ROOT_PREFIX ~/micromamba $DATA/mamba"},
	{unexported: true, parts: condaParts, folders: "~/.conda"},
	// mise, and asdf before 0.16, find this only on their way up from the workspace.
	{unexported: true, folders: "~", parts: ".tool-versions"},
}
