package codec

import (
	"fmt"
	"strings"

	"github.com/actorgrid/actorgrid/messages"
)

func describe(root *plan) *messages.Shape {
	shape := &messages.Shape{}
	positions := map[*plan]uint32{}
	var add func(p *plan) uint32
	add = func(p *plan) uint32 {
		if p.kind == kindPointer { // on the wire, the same as its target
			p = p.parts[0].plan
		}
		if position, ok := positions[p]; ok {
			return position
		}
		positions[p] = uint32(len(shape.Types))
		entry := &messages.Shape_Type{Kind: p.kind, Name: p.name}
		shape.Types = append(shape.Types, entry)
		for _, inner := range p.parts {
			entry.Parts = append(entry.Parts, &messages.Shape_Part{Name: inner.name, Type: add(inner.plan)})
		}
		return positions[p]
	}
	add(root)
	return shape
}

// Compatible says where a client's idea of a service differs from a node's by
// more than added or removed fields.
func Compatible(client, node *messages.Signature) error {
	for _, role := range []struct {
		name         string
		client, node *messages.Shape
	}{
		{"common data", client.GetCommon(), node.GetCommon()},
		{"update", client.GetUpdate(), node.GetUpdate()},
		{"input", client.GetInput(), node.GetInput()},
		{"result", client.GetOutput(), node.GetOutput()},
	} {
		if role.client == nil && role.node == nil { // streams, methods and queries have only some roles
			continue
		}
		c := comparison{client: role.client.GetTypes(), node: role.node.GetTypes(), seen: map[[2]uint32]bool{}, path: []string{role.name}}
		if err := c.compare(0, 0); err != nil {
			return err
		}
	}
	return nil
}

type comparison struct {
	client, node []*messages.Shape_Type
	seen         map[[2]uint32]bool
	path         []string
	steps        int
}

// maxSteps is far more than the types of a program need, and keeps a made-up shape from holding up a node.
const maxSteps = 1 << 20

const maxNameShown = 200

func (c *comparison) compare(clientAt, nodeAt uint32) error {
	if clientAt >= uint32(len(c.client)) || nodeAt >= uint32(len(c.node)) || len(c.seen) > 10*maxDepth || len(c.path) > maxDepth {
		return c.malformed()
	}
	if c.seen[[2]uint32{clientAt, nodeAt}] {
		return nil
	}
	c.seen[[2]uint32{clientAt, nodeAt}] = true

	client, node := c.client[clientAt], c.node[nodeAt]
	alike := client.Kind == node.Kind
	shared := false
	if c.steps += len(client.Parts) + len(node.Parts); c.steps > maxSteps {
		return c.malformed()
	}
	theirs := map[string]uint32{}
	for _, part := range node.Parts {
		theirs[part.Name] = part.Type
	}
	for _, ours := range client.Parts {
		if at, has := theirs[ours.Name]; alike && has {
			shared, c.path = true, append(c.path, messages.Clip(ours.Name, maxNameShown))
			if err := c.compare(ours.Type, at); err != nil {
				return err
			}
			c.path = c.path[:len(c.path)-1]
		}
	}
	switch {
	case client.Kind == kindStruct && !shared:
		// Every field would arrive as zero. That is right only if one side has none yet.
		fields := min(len(client.Parts), len(node.Parts))
		alike = alike && fields == 0 && (len(client.Parts) == len(node.Parts) || client.Name == node.Name)
	case client.Kind == kindProtobuf || strings.HasPrefix(client.Kind, kindMarshaled):
		alike = alike && client.Name == node.Name
	}
	if !alike {
		return fmt.Errorf("its %s is %s in the client and %s on the node", strings.Join(c.path, "."), typeText(client), typeText(node))
	}
	return nil
}

func (c *comparison) malformed() error {
	return fmt.Errorf("%w: the description of its %s", messages.ErrMalformed, c.path[0])
}

func typeText(t *messages.Shape_Type) string {
	switch {
	case t.Kind == kindStruct:
		names := make([]string, len(t.Parts))
		for i, f := range t.Parts {
			names[i] = f.Name
		}
		return fmt.Sprintf("struct %s{%s}", t.Name, strings.Join(names, ", "))
	case t.Name == "" || t.Name == t.Kind:
		return t.Kind
	default:
		return fmt.Sprintf("%s (%s)", t.Name, t.Kind)
	}
}
