package s4

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/actorgrid/actorgrid/client"
)

const (
	prototypeRequest = "io.s4.message.PrototypeRequest"
	singlePERequest  = "io.s4.message.SinglePERequest"
	responseClass    = "io.s4.message.Response"
	responseStream   = "@client-adapter"
	wrapperClass     = "io.s4.processor.PrototypeWrapper"
	noGetterClass    = "io.s4.util.MethodInvoker$NoGetterException"
	nullTarget       = "java.lang.Exception: Null Target"

	// maxItems bounds a request's lists, since each query takes the time of a slot that others share.
	maxItems = 1024
)

// request is as a response repeats it.
type request struct {
	Target []string   `json:"target,omitzero"`
	Query  []string   `json:"query"`
	Return returnInfo `json:"rinfo"`

	class string // as the client has spelt it
}

type returnInfo struct {
	Requester string `json:"requesterUUID"`
	ID        int64  `json:"id"`
	Stream    string `json:"stream"`
	Partition int64  `json:"partition"`
}

type response struct {
	Result    map[string]json.RawMessage `json:"result"`
	Exception map[string]string          `json:"exception"`
	Request   *request                   `json:"request"`
}

func parseRequest(e envelope, requester string) (*request, error) {
	single := sameClass(e.class, singlePERequest)
	object := gjson.Parse(e.object)
	if !single && !sameClass(e.class, prototypeRequest) {
		return nil, fmt.Errorf("a control stream takes only requests, and its class is %.200q", e.class)
	}
	if !json.Valid([]byte(e.object)) || !object.IsObject() {
		return nil, errors.New("the request is not a JSON object")
	}
	info := object.Get("rinfo")
	if !info.IsObject() {
		return nil, errors.New("the request has no rinfo, so it asks for no response")
	}
	r := &request{
		class:  e.class,
		Return: returnInfo{Requester: requester, ID: info.Get("id").Int(), Stream: responseStream, Partition: info.Get("partition").Int()},
	}
	var err error
	if r.Query, err = listOf(object, "query"); err == nil && single {
		if r.Target, err = listOf(object, "target"); err == nil && len(r.Target) == 0 {
			err = errors.New("the request has no target")
		}
	}
	return r, err
}

func listOf(object gjson.Result, name string) ([]string, error) {
	list := []string{}
	for item := range texts(object.Get(name)) {
		list = append(list, item)
		if len(list) > maxItems {
			return nil, fmt.Errorf("the request's %s has more than %d items", name, maxItems)
		}
	}
	return list, nil
}

// answer has each PE type whose name starts the control stream's respond. It returns why none has.
func (s *session) answer(e envelope, catalog client.Catalog) error {
	r, err := parseRequest(e, s.uuid)
	if err != nil {
		return err
	}
	name, answered := strings.ToLower(e.stream[1:]), false
	for _, pe := range catalog.PEs {
		if !strings.HasPrefix(name, strings.ToLower(pe.Name)) {
			continue
		}
		ask := s.askPrototypes
		answered = true
		if r.Target != nil {
			ask = s.askPE
		}
		responses, failure := ask(pe, r)
		for _, each := range responses {
			s.respond(each)
		}
		err = errors.Join(err, failure)
	}
	if !answered {
		return fmt.Errorf("no PE type is named %q", e.stream[1:])
	}
	return err
}

func (s *session) respond(r *response) {
	object, _ := json.Marshal(r) // its values are JSON already
	for _, reader := range s.adapter.current() {
		if reader.uuid == s.uuid {
			reader.send(outbound(responseStream, spelledLike(r.Request.class, responseClass), object))
		}
	}
}

func (r *request) newResponse() *response {
	return &response{Result: map[string]json.RawMessage{}, Exception: map[string]string{}, Request: r}
}

func (r *response) set(query string, value any) {
	if text, err := json.Marshal(value); err != nil {
		r.fail(query, err)
	} else if string(text) != "null" {
		r.Result[query] = text
	}
}

func (r *response) fail(query string, cause error) {
	r.Exception[query] = "java.lang.Exception: " + cause.Error()
}

func (r *response) noGetter(query, class string) {
	theirs := r.Request.class
	r.Exception[query] = fmt.Sprintf("%s: No Getter for attribute %s.%s", spelledLike(theirs, noGetterClass), spelledLike(theirs, class), query[1:])
}

func (s *session) askPrototypes(pe client.PEType, r *request) (responses []*response, err error) {
	answers, err := s.adapter.clients.Shared.QueryPrototypes(s.adapter.ctx, pe.Name, "count")
	for _, answer := range answers {
		out := r.newResponse()
		for _, query := range r.Query {
			switch lower := strings.ToLower(query); {
			case lower == "count" || lower == "$pecount":
				out.set(query, answer.Values["count"])
			case lower == "$id":
				out.set(query, pe.Name)
			case strings.HasPrefix(query, "$"):
				out.noGetter(query, wrapperClass)
			default:
				out.Exception[query] = "Query Parse Error"
			}
		}
		responses = append(responses, out)
	}
	return responses, err
}

func (s *session) askPE(pe client.PEType, r *request) ([]*response, error) {
	var properties []string
	for _, query := range r.Query {
		if property, ok := strings.CutPrefix(query, "$"); ok {
			properties = append(properties, property)
		}
	}
	key := strings.Join(r.Target, ":")
	answer, err := s.findPE(pe, key, properties)
	if err != nil {
		return nil, err
	}
	out := r.newResponse()
	for _, property := range properties {
		query, failure := "$"+property, answer.Errors[property]
		common, isCommon := commonProperty(pe, r.Target, property)
		switch {
		case answer.Missing:
			out.Exception[query] = nullTarget
		case isCommon:
			out.set(query, common)
		case failure == nil:
			out.set(query, answer.Values[property])
		case !errors.Is(failure, client.ErrNotFound):
			out.fail(query, failure)
		case strings.EqualFold(property, "streamName") && len(pe.Streams) == 1:
			out.set(query, pe.Streams[0])
		default:
			out.noGetter(query, cmp.Or(pe.Class, pe.Name))
		}
	}
	return []*response{out}, nil
}

// findPE takes the key * for any node's keyless PE, if no PE has that very key.
func (s *session) findPE(pe client.PEType, key string, properties []string) (client.Answer, error) {
	ctx, c := s.adapter.ctx, s.adapter.clients.Shared
	answer, err := c.QueryPE(ctx, pe.Name, key, properties...)
	if errors.Is(err, client.ErrLimit) { // no PE has so long a key
		return client.Answer{Missing: true}, nil
	}
	for i := 0; key == "*" && err == nil && answer.Missing && i < len(pe.Homes); i++ {
		answer, err = c.QueryPE(ctx, pe.Name, pe.Homes[i], properties...)
	}
	return answer, err
}

// commonProperty is one that every PE has in S4.
func commonProperty(pe client.PEType, target []string, name string) (value any, ok bool) {
	switch strings.ToLower(name) {
	case "id":
		return pe.Name, true
	case "ttl":
		return cmp.Or(int64((pe.TTL+time.Second-1)/time.Second), -1), true
	case "keyvaluestring":
		return strings.Join(target, ":"), true
	case "keyvalue":
		parts := make([]any, len(target))
		for i, part := range target {
			parts[i] = part
			if number, err := strconv.ParseInt(part, 10, 64); err == nil && strconv.FormatInt(number, 10) == part {
				parts[i] = number
			}
		}
		return parts, true
	case "currenttime":
		return time.Now().UnixMilli(), true
	}
	return nil, false
}
