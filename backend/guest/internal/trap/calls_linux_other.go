//go:build linux && !amd64

package trap

func olderWrites() []uint32 { return nil }

func olderOpens() map[uint32]uint32 { return map[uint32]uint32{} }
