//go:build linux

package mirror

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

// recording is a connection whose other end has said all that it has to say.
type recording struct{ io.Reader }

func (recording) Write(p []byte) (int, error) { return len(p), nil }
func (recording) Close() error                { return nil }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stateOutside lists all in top but the directory target, with what any change would show in.
func stateOutside(t *testing.T, top string) string {
	var state strings.Builder
	must(t, filepath.Walk(top, func(path string, _ os.FileInfo, err error) error {
		if path == top+"/target" {
			return filepath.SkipDir
		}
		var stat unix.Stat_t
		must(t, unix.Lstat(path, &stat))
		content, _ := os.ReadFile(path)
		fmt.Fprintln(&state, path, stat.Mode, stat.Uid, stat.Nlink, stat.Mtim, stat.Ctim, string(content))
		return err
	}))
	return state.String()
}

// serveInTrap has a receiver serve the bytes, in a target whose symlinks lead out of it.
func serveInTrap(t *testing.T, stream []byte) error {
	top := t.TempDir()
	must(t, os.MkdirAll(top+"/outside", 0o755))
	must(t, os.MkdirAll(top+"/target/dir", 0o755))
	must(t, os.WriteFile(top+"/outside/file", []byte("precious"), 0o644))
	must(t, os.Symlink("../outside", top+"/target/out"))
	must(t, os.Symlink("../outside/file", top+"/target/file"))
	target, err := tree.Open(top+"/target", "/target", tree.Hooks{})
	must(t, err)
	defer target.Close()

	before := stateOutside(t, top)
	_, err = (&Receiver{Target: target}).Serve([]io.ReadWriteCloser{recording{bytes.NewReader(stream)}})
	if after := stateOutside(t, top); after != before {
		t.Errorf("outside the target, this:\n%sbecame:\n%s", before, after)
	}
	return err
}

// requestsAbout has one request of each kind that carries a name, and those that act on what it has reached.
func requestsAbout(name string) []*request {
	own := func(mode uint32) metadata {
		return metadata{Mode: mode, Owner: uint32(os.Getuid()), Group: uint32(os.Getgid())}
	}
	file, dir := own(unix.S_IFREG|0o777), own(unix.S_IFDIR|0o777)
	return []*request{
		{Visit: &visit{}},
		{Visit: &visit{Path: []string{name}}},
		{Enter: &enter{Name: name}},
		{Prune: &prune{Gone: []string{name}}},
		{MakeDir: &name},
		{Offer: []offer{{Name: name}}},
		{Open: &open{Name: name, Metadata: file}},
		{Open: &open{Name: name, Metadata: file, Keep: true}},
		{Open: &open{Name: name, Metadata: file, Links: &tree.ID{Inode: 1}}},
		{Open: &open{Name: name, Metadata: own(unix.S_IFLNK | 0o777), Target: "../outside/file", Links: &tree.ID{Inode: 1}}},
		{Open: &open{Name: name, Metadata: own(unix.S_IFIFO | 0o777)}},
		{Write: &write{Span: span{0, 1}, data: []byte("x")}},
		{Punch: &span{0, 4096}},
		{Close: true},
		{Leave: &dir},
		{Finish: &finish{Top: dir}},
		{Split: true},
		{Join: 1},
	}
}

// encode sends a Visit, and then a request for each choice, about the first name or the second.
func encode(t testing.TB, first, second string, choices []byte) []byte {
	var stream bytes.Buffer
	w, menu := newWire(&stream), append(requestsAbout(first), requestsAbout(second)...)
	for _, choice := range append([]byte{0}, choices...) {
		must(t, w.ask(menu[int(choice)%len(menu)]))
	}
	return stream.Bytes()
}

// The kernel would refuse most of these too, and the fuzz test cannot tell which of the two did.
func TestWhatIsNotOneNameBreaksTheProtocol(t *testing.T) {
	for _, name := range []string{"", ".", "..", "dir/new", "a\x00b", strings.Repeat("n", 256)} {
		for choice := byte(1); choice <= 10; choice++ {
			if err := serveInTrap(t, encode(t, name, name, []byte{choice})); !errors.Is(err, ErrProtocol) {
				t.Errorf("request %d about %.20q gave %v", choice, name, err)
			}
		}
	}
}

// FuzzReceiverNames sends well-formed requests, in any order and with any names.
func FuzzReceiverNames(f *testing.F) {
	for _, name := range []string{"..", "../outside", "../outside/file", "../new", "dir/../../new", "out", "out/file", "out/new", "file", ".", "", "a\x00b"} {
		for choice := range byte(11) {
			f.Add(name, "file", []byte{choice, 11, 13, 14})
			f.Add(name, "file", []byte{choice, 14, 14, 18 + 7, 11, 13, 15})
		}
	}
	f.Fuzz(func(t *testing.T, first, second string, choices []byte) {
		// If the receiver did follow a name, it must still stay within the test's own directory.
		if name := first + "/" + second; filepath.IsAbs(first) || filepath.IsAbs(second) || strings.Count(name, "..") > 2 {
			t.Skip()
		}
		_ = serveInTrap(t, encode(t, first, second, choices))
	})
}

func FuzzReceiverBytes(f *testing.F) {
	f.Add(encode(f, "dir", "file", []byte{2, 18 + 6, 11, 12, 13, 18 + 8, 13, 14, 3, 18 + 5, 15}))
	f.Fuzz(func(t *testing.T, stream []byte) { _ = serveInTrap(t, stream) })
}
