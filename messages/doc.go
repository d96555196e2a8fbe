// Package messages is the language that clients, nodes and workers share: the
// wire schema, its framing, errors that cross the wire, and the few small
// structures that every party to a session keeps in the same way.
//
// It knows no socket, actor or user type. It is not part of the public API.
package messages

import "time"

// Protocol is the version of the wire schema. Peers must agree on it.
const Protocol = 1

// Reception is the ID of the actor that greets clients on every node.
const Reception = "node"

// Elements is the ID of the actor that routes events and reads on every node.
const Elements = "elements"

// ClientGrace is how long the grid keeps a session's instances and data for a
// client that is gone, and how long a client looks for a grid that is gone.
const ClientGrace = 60 * time.Second
