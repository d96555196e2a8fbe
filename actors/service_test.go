package actors

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/actorgrid/actorgrid/actors/hosting"
)

type plain struct{ NoUpdates }

func (plain) Invoke(context.Context, int) (int, error) { return 0, nil }

type wrongReset struct{ plain }

func (wrongReset) Reset() {}

type wrongClose struct{ plain }

func (wrongClose) Close(context.Context) error { return nil }

type pointerClose struct{ plain }

func (*pointerClose) Close() error { return nil }

func define[I Instance[None, int, int]]() {
	NewService("s", func(context.Context, None) (instance I, _ error) { return instance, nil })
}

func TestADefinitionThatCannotWorkIsRefusedWhereItIsMade(t *testing.T) {
	type leaky struct{ Callback func() }
	for want, makeIt := range map[string]func(){
		"method Reset of actors.wrongReset must be a func(context.Context) error": define[wrongReset],
		"method Close of *actors.wrongClose must be a func() error":               define[*wrongClose],
		"method Close has a pointer receiver":                                     define[pointerClose],
		`service "s": its input: type actors.leaky cannot travel: field Callback`: func() { Declare[None, None, leaky, int]("s") },
		"the name of a service is empty":                                          func() { Declare[None, None, int, int]("") },
		"4 KiB":                                                                   func() { Declare[None, None, int, int](strings.Repeat("s", 4097)) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %s, want %q in it", got, want)
				}
			}()
			makeIt()
		}()
	}
}

func TestANodeRefusesWhatItCannotHost(t *testing.T) {
	declared := Declare[None, None, int, int]("s")
	implemented := Implement(declared, func(context.Context, None) (plain, error) { return plain{}, nil })
	for want, definitions := range map[string][]Definition{
		"only declared":          {declared},
		"two services are named": {implemented, implemented.PerSlot()},
		"nil":                    {(*Service[None, None, int, int])(nil)},
	} {
		if _, err := hosting.NewRegistry(definitions...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
