package protocol

// Proxied comes with a connection that the program made to its proxy.
type Proxied struct {
	// Head is what the guest has read from it.
	Head []byte
}

// Connect asks for a connection that uses no proxy. The answer is Refused, or Accepted. The guest answers that in
// turn, with Accepted and the program's connection, or with Refused.
type Connect struct {
	Address string
	Port    uint16
}

// Unroutable tells of a connection that the guest had no way to catch.
type Unroutable Connect

// Dial asks the guest for a connection to the program's server. The answer is Refused, or Accepted with one.
type Dial struct{ Port uint16 }

// Accepted says yes to a Connect or a Dial.
type Accepted struct{}

// Refused says no to any question.
type Refused struct {
	// Busy says that the program has MaxConnections open.
	Busy bool `cbor:",omitempty"`
}

// MaxConnections bounds the connections that a program has out at once.
const MaxConnections = 1000

// A Query is a DNS message. The answer is a Resolution, or Refused.
type Query struct{ Message []byte }

// A Resolution is a DNS message. If the guest must listen ahead, it also says where the program may go on to connect.
type Resolution struct {
	Message []byte
	Address string   `cbor:",omitempty"`
	Ports   []uint16 `cbor:",omitempty"`
}

// Ports, which the host sends empty, is answered with the ports on which the program listens.
type Ports struct{ Numbers []uint16 }

// MaxQuery bounds a Query's Message.
const MaxQuery = 4096
