package actors

import "github.com/actorgrid/actorgrid/actors/hosting"

// Definition is what a node can host, such as a *Service or a *PE.
type Definition interface{ hosting.Definition }

// Types embed these under unexported names, so that their API has only what programs need.
type (
	hidden[T any] = hosting.Hidden[T]
	hostable      = hosting.Hostable
)
