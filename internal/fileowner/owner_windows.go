package fileowner

import "io/fs"

func ownerOf(fs.FileInfo) Owner { return Owner{} }
