// Package agents tests glovebox with the real agent applications, against a scripted model: each as a client of the
// MCP server, and each inside glovebox agent. .ci/agents installs them. Codex runs for every change, and the rest in
// .ci/extended.
package agents
