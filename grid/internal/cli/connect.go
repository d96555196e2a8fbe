package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/access"
	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages"
)

func gridFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("grid", "127.0.0.1:7400", "`addresses` of one or more nodes")
}

func gridAddresses(list string) ([]string, error) {
	addresses, err := transport.ParseAddresses(list)
	if err != nil {
		return nil, fmt.Errorf("--grid: %w", err)
	}
	if len(addresses) == 0 {
		return nil, errors.New("--grid has no address of a node")
	}
	return addresses, nil
}

// withClient makes cmd one that talks to the grid named by --grid.
func withClient(cmd *cobra.Command, keysDir *string, run func(*client.Client) error) *cobra.Command {
	addresses := gridFlag(cmd)
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(*cobra.Command, []string) error {
		c, err := client.Dial(cmd.Context(), *addresses, client.Keys(*keysDir))
		if err != nil {
			return err
		}
		if err := run(c); err != nil {
			return err // without Close, which would wait for the same grid again
		}
		return c.Close()
	}
	return cmd
}

// operator is a holder of the node key.
type operator struct {
	endpoint  *transport.Endpoint
	addresses []string
}

// withNodeKey makes cmd one that talks to the nodes of --grid as one of them.
func withNodeKey(cmd *cobra.Command, keysDir *string, run func(operator) error) *cobra.Command {
	grid := gridFlag(cmd)
	return withKeys(cmd, keysDir, func(dir string) error {
		addresses, err := gridAddresses(*grid)
		if err != nil {
			return err
		}
		identity, err := keys.LoadNode(dir)
		if err != nil {
			return fmt.Errorf("%s needs the node key: %w", cmd.Name(), err)
		}
		return run(operator{&transport.Endpoint{Identity: identity}, addresses})
	})
}

// askAnyNode tries each address in turn, for as long as ask says that its request may go to another.
func (o operator) askAnyNode(ask func(address string) (tryNext bool, err error)) (failures error) {
	for _, address := range o.addresses {
		tryNext, err := ask(address)
		if !tryNext {
			return err
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

// withRequest makes cmd one that puts a request to the first node that it reaches, and then reads what follows the answer.
func withRequest(cmd *cobra.Command, keysDir *string, request func() messages.Message, then func(io.Reader) error) *cobra.Command {
	return withNodeKey(cmd, keysDir, func(o operator) error {
		if m, ok := request().(*messages.Drain); ok && m.Node == "" && len(o.addresses) > 1 {
			return usagef("--grid must have only one address if no node is named")
		}
		return o.askAnyNode(func(address string) (bool, error) {
			rest, err := node.Administer(cmd.Context(), o.endpoint, address, request())
			if err != nil {
				_, unreached := errors.AsType[*node.UnreachedError](err)
				return unreached, err
			}
			defer rest.Close()
			return false, then(rest)
		})
	})
}

// withKeySurvey makes cmd one that revokes its arguments, if it has any, and hears from every node.
func withKeySurvey(cmd *cobra.Command, keysDir *string, report func(*keys.Identity, *messages.KeyAnswer) error) *cobra.Command {
	return withNodeKey(cmd, keysDir, func(o operator) error {
		return o.askAnyNode(func(address string) (bool, error) {
			answer, err := access.Ask(cmd.Context(), o.endpoint, address, &messages.KeyQuestion{Revoked: cmd.Flags().Args(), Survey: true})
			if err != nil {
				return true, err // revoking twice does no harm
			}
			return false, report(o.endpoint.Identity, answer)
		})
	})
}
