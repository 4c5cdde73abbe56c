package guest

import (
	"context"
	"strconv"
	"strings"
	"time"
)

const (
	// maxVisitors bounds the connections that the host has open to one program.
	maxVisitors = 512
	// replyTimeout is how long a guest may take to say whether its program listens.
	replyTimeout = 5 * time.Second
	maxPorts     = 64
)

// Servers reaches whatever a running program listens for on its localhost. It is safe for concurrent use, and finds
// nothing once the program has ended.
type Servers struct{ relay *relay }

// Dial returns a connection to a port, or nil if the program does not listen there.
func (s Servers) Dial(ctx context.Context, port uint16) *Conn {
	conn, _ := s.relay.open(ctx, strconv.Itoa(int(port)))
	return conn
}

// Ports returns the ports on which the program says that it listens.
func (s Servers) Ports(ctx context.Context) (ports []uint16) {
	conn, reply := s.relay.open(ctx, "ports")
	if conn != nil {
		go conn.Close()
	}
	for word := range strings.FieldsSeq(reply) {
		if port, err := strconv.ParseUint(word, 10, 16); err == nil && len(ports) < maxPorts {
			ports = append(ports, uint16(port))
		}
	}
	return ports
}

// open opens a stream from the host's side, and returns it with the guest's reply, or nil if the guest refuses.
func (r *relay) open(ctx context.Context, opening string) (*Conn, string) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	conn := r.addVisitor(cancel)
	if conn == nil {
		return nil, ""
	}
	// A guest that has stopped reading holds up whoever writes to it, until its sandbox ends.
	sent := make(chan error, 1)
	go func() { sent <- r.channel.send('O', conn.stream, []byte(opening)) }()
	select {
	case reply := <-conn.replies:
		return conn, reply
	case <-ctx.Done():
	}
	select {
	case reply := <-conn.replies: // The guest replied, and then closed.
		return conn, reply
	default:
	}
	go func() {
		<-sent
		_ = conn.Close()
	}()
	return nil, ""
}

func (r *relay) addVisitor(cancel context.CancelFunc) *Conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	visitors := 0
	for stream := range r.conns {
		if stream >= firstHostStream {
			visitors++
		}
	}
	if r.conns == nil || visitors == maxVisitors {
		return nil
	}
	r.opened++
	conn := r.newConn(firstHostStream|r.opened, cancel)
	conn.replies = make(chan string, 1)
	r.conns[conn.stream] = conn
	return conn
}
