// Package images prepares the images that sandboxes run on. [Build] and [Pull] put one in a container
// engine, for the docker backend. Its subpackage unpacked keeps them as folders, for the oci backend.
package images
