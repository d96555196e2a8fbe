// Package transport connects clients, nodes and workers. It has three layers:
// a Conn is a mutually authenticated stream on a node's one port; a Link
// carries frames over a Conn without ever blocking its sender; and a Network
// makes links look like Proto.Actor addresses.
//
// It does not know what the messages mean.
package transport
