// Package hosting is how the grid's own packages see what users define in package
// actors: as code that takes payloads and gives payloads. Programs need nothing in it.
package hosting

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/actorgrid/actorgrid/messages"
)

// Registry is a node's definitions with their types erased.
type Registry struct {
	Services map[string]*Service
	Elements map[uint32]*PE // by the NameHash of their names
}

// Definition is an actors.Definition. A type becomes one by embedding a Hostable.
type Definition interface {
	register(*Registry) error
}

// Hostable adds a definition to a registry.
type Hostable func(*Registry) error

func (add Hostable) register(r *Registry) error {
	if add == nil {
		return errors.New("a definition was not made by package actors")
	}
	return add(r)
}

// NewRegistry checks that the definitions can be hosted together.
func NewRegistry[D Definition](definitions ...D) (r *Registry, err error) {
	r = &Registry{Services: map[string]*Service{}, Elements: map[uint32]*PE{}}
	for _, definition := range definitions {
		if value := reflect.ValueOf(definition); !value.IsValid() || value.IsNil() {
			return nil, errors.New("a definition is nil")
		}
		if err := definition.register(r); err != nil {
			return nil, err
		}
	}
	if len(r.Elements) > 0 {
		err = r.addFeeds()
	}
	return r, err
}

// feeds has those of this program's public streams, by name. A node
// hosts them beside its PEs, since it cannot see what handlers will emit to.
var feeds sync.Map

// Publish has every node with PEs host a stream's feed.
func Publish(feed *PE) { feeds.Store(feed.Signature.Name, feed) }

func (r *Registry) addFeeds() (err error) {
	feeds.Range(func(_, value any) bool {
		if feed := value.(*PE); r.Elements[messages.NameHash(feed.Signature.Name)] == nil {
			err = r.AddPE(feed)
		}
		return err == nil
	})
	return err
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
