// Package unpacked keeps unpacked images for the oci backend, which has no engine.
package unpacked

// Default is the oci backend's image when none is named.
const Default = "python:3.13-slim"
