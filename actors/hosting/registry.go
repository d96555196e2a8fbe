// Package hosting is how the grid's own packages see what users define in package
// actors: as code that takes payloads and gives payloads. Programs need nothing in it.
package hosting

import (
	"fmt"
	"maps"
	"slices"

	"github.com/actorgrid/actorgrid/messages"
)

// Registry is a node's definitions with their types erased.
type Registry struct {
	Services map[string]*Service
	Elements map[uint32]*PE // by the NameHash of their names
}

// AddPE adds a type, which may be there already.
func (r *Registry) AddPE(hosted *PE) error {
	id := messages.NameHash(hosted.Signature.Name)
	if other := r.Elements[id]; other != nil && other.Definition != hosted.Definition {
		return fmt.Errorf("PE types %q and %q cannot be told apart: rename one", other.Signature.Name, hosted.Signature.Name)
	}
	r.Elements[id] = hosted
	return nil
}

// Signatures lists the services by name.
func (r *Registry) Signatures() []*messages.Signature {
	var signatures []*messages.Signature
	for _, name := range slices.Sorted(maps.Keys(r.Services)) {
		signatures = append(signatures, r.Services[name].Signature)
	}
	return signatures
}

// ElementSignatures lists the PE types in a fixed order.
func (r *Registry) ElementSignatures() []*messages.ElementSignature {
	var signatures []*messages.ElementSignature
	for _, id := range slices.Sorted(maps.Keys(r.Elements)) {
		signatures = append(signatures, r.Elements[id].Signature)
	}
	return signatures
}
