//go:build linux && !amd64

package trap

func legacyWrites() []uint32 { return nil }

func legacyOpens() map[uint32]uint32 { return map[uint32]uint32{} }
