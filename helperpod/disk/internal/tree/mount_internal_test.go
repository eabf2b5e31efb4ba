//go:build linux

package tree

import (
	"net/netip"
	"testing"
)

func TestServerIsReadFromTheOptionsOfAMount(t *testing.T) {
	for options, want := range map[string]netip.Addr{
		"rw,errors=remount-ro":                                 {},
		"rw,port=20049,clientaddr=127.0.0.1,addr=127.0.0.1":    {},
		"rw,port=0,addr=127.0.0.1":                             netip.MustParseAddr("127.0.0.1"),
		"rw,vers=3,mountaddr=10.0.0.3,addr=10.0.0.2":           netip.MustParseAddr("10.0.0.2"),
		"rw,vers=4.2,clientaddr=10.0.0.1,addr=10.0.0.2":        netip.MustParseAddr("10.0.0.2"),
		"rw,vers=4.2,clientaddr=10.0.0.2,addr=10.0.0.2":        netip.IPv6Loopback(),
		"rw,addr=fd00:0000:0000:0000:0000:0000:0000:0002,soft": netip.MustParseAddr("fd00::2"),
	} {
		if got := serverIn(options); got != want {
			t.Errorf("%s: got %s, want %s", options, got, want)
		}
	}
}
