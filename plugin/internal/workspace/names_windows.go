package workspace

import "io/fs"

// hasOtherNames assumes the worst, since a FileInfo here does not count a file's names.
func hasOtherNames(fs.FileInfo) bool { return true }
