// Package notify tells whether sandboxes on this machine's kernel can have the guarantee Changes.
package notify
