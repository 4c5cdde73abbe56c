// Package relay brings a program's connections to the host, and the host's to the program's servers. The sandbox has
// only a loopback, so the guest listens there: as a proxy, as the resolver, and at whatever address a program dials.
//
// What a program wrote before it ended is still delivered, for a short while. If some is left, the server gets a reset,
// so that it cannot take a part for the whole. Where no call stops, as under gVisor, the guest holds the allowed ports
// ahead, so a program's new server may be given a connection that was made just before it began to listen.
package relay
