package node

import (
	"net"
	"strings"
	"testing"
)

func TestANodeAdvertisesOnlyWhatOthersCanDial(t *testing.T) {
	everywhere, loopback := &net.TCPAddr{IP: net.IPv4zero, Port: 7400}, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 7400}
	const alias = "LocalHost" // the hosts file makes it a loopback address, as Debian's does the host's own name
	for _, c := range []struct {
		advertise     string
		bound         *net.TCPAddr
		want, refusal string
	}{
		{advertise: "", bound: loopback, want: "127.0.0.1:7400"},
		{advertise: "192.0.2.1", bound: everywhere, want: "192.0.2.1:7400"},
		{advertise: "[2001:db8::1]", bound: everywhere, want: "[2001:db8::1]:7400"},
		{advertise: "localhost:1", bound: everywhere, want: "localhost:1"},
		{advertise: alias, bound: loopback, want: alias + ":7400"},
		{advertise: alias, bound: everywhere, refusal: "is a loopback address on this host"},
		{advertise: "0.0.0.0", bound: everywhere, refusal: "cannot dial"},
		{advertise: "192.0.2.1:0", bound: everywhere, refusal: "cannot dial"},
	} {
		got, err := Config{Advertise: c.advertise}.advertised(c.bound)
		if got != c.want || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%q on %v gave %q, %v", c.advertise, c.bound, got, err)
		}
	}
}
