// Package relay brings a program's connections to the host, and the host's to the program's servers. The sandbox has
// only a loopback, so the guest listens there: as a proxy, as the resolver, and at whatever address a program dials.
package relay
