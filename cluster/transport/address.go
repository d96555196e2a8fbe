package transport

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

// DefaultPort serves both TCP and UDP.
const DefaultPort = "7400"

// WithPort completes "host" to "host:7400", and checks an address that has a port.
func WithPort(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), DefaultPort
	}
	ip, _, _ := strings.Cut(host, "%")
	if strings.ContainsAny(host, "/ []") || (strings.Contains(host, ":") && net.ParseIP(ip) == nil) {
		return "", fmt.Errorf("address %q is not HOST or HOST:PORT", address)
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", fmt.Errorf("address %q is not HOST or HOST:PORT with a port up to 65535", address)
	}
	return net.JoinHostPort(host, port), nil
}

// ParseAddresses reads lists such as "host1, host2:7500".
func ParseAddresses(lists ...string) ([]string, error) {
	var addresses []string
	for item := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		address, err := WithPort(item)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}
