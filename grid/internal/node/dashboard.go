package node

import (
	"net"
	"net/url"
)

// Dashboard is a link to the node's dashboard with a token in it, or empty if there is none.
func (n *Node) Dashboard(token string) string {
	host, port, err := net.SplitHostPort(n.Config.HTTP)
	if err != nil {
		return ""
	}
	if net.ParseIP(host).IsUnspecified() {
		host, _, _ = net.SplitHostPort(n.Config.Advertise)
	}
	link := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port), Path: "/", RawQuery: url.Values{"token": {token}}.Encode()}
	if n.fronts.httpTLS != nil {
		link.Scheme = "https"
	}
	return link.String()
}
