//go:build linux

package mirror_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/mirror"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// overWire does a pass over four connections.
func overWire(t *testing.T, sender *mirror.Sender, receiver *mirror.Receiver) task.Copied {
	t.Helper()
	var near, far []io.ReadWriteCloser
	for range 4 {
		a, b := net.Pipe()
		near, far = append(near, a), append(far, b)
	}
	var sendErr error
	var sending sync.WaitGroup
	sending.Go(func() { sendErr = sender.SendTo(near) })
	copied, err := receiver.Serve(far)
	sending.Wait()
	check(t, sendErr, err)
	return copied
}

// job is a source and a target, with what the last pass has verified.
type job struct {
	*testing.T
	source, target string
	verified       []byte
}

func newJob(t *testing.T) *job { return &job{T: t, source: t.TempDir(), target: t.TempDir()} }

func (j *job) pass(settled time.Time) task.Copied {
	j.Helper()
	var next bytes.Buffer
	receiver := &mirror.Receiver{Target: open(j.T, j.target)}
	check(j.T, receiver.Verified.Load(bytes.NewReader(j.verified), int64(len(j.verified))))
	receiver.Verified.RecordTo(&next)
	copied := overWire(j.T, &mirror.Sender{Source: open(j.T, j.source), Settled: settled}, receiver)
	j.verified = next.Bytes()
	j.expectEqual()
	return copied
}

func (j *job) expectEqual() {
	j.Helper()
	if diff := cmp.Diff(describe(j.T, j.source), describe(j.T, j.target)); diff != "" {
		j.Fatalf("the copy differs:\n%s", diff)
	}
}

func noise(random *rand.Rand, size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

// meddle makes one change to a tree. Many fail, as one to a path below a file does, which is as good as another.
func meddle(random *rand.Rand, top string) {
	var dirs []string
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, _ error) error {
		if entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	pick := func() string { return filepath.Join(dirs[random.IntN(len(dirs))], fmt.Sprint(random.IntN(4))) }
	size := func() int { return random.IntN(1 << (3 * random.IntN(7))) }
	switch path := pick(); random.IntN(12) {
	case 0, 1:
		_ = os.Mkdir(path, 0o755)
	case 2, 3, 4:
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o644); err == nil {
			_, _ = file.WriteAt(noise(random, size()), int64(size()))
			_ = file.Close()
		}
	case 5:
		_ = os.Truncate(path, int64(size()))
	case 6:
		_ = os.RemoveAll(path)
	case 7:
		_ = os.Rename(path, pick())
	case 8:
		_ = os.Link(path, pick())
	case 9:
		_ = os.Symlink("nowhere", path)
	case 10:
		_ = os.Chmod(path, 0o700|fs.FileMode(random.IntN(0o100)))
	case 11:
		if unix.Lremovexattr(path, "user.note") != nil {
			_ = unix.Lsetxattr(path, "user.note", noise(random, 8), 0)
		}
	}
}

func TestEachPassEndsEqualWhateverChangedOnEitherSide(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, j := rand.New(rand.NewPCG(seed, 0)), newJob(t)
			for range 8 {
				for range 25 {
					meddle(random, j.source)
				}
				meddle(random, j.target)
				j.pass(time.Time{})
			}
			if sent := j.pass(time.Time{}).Sent; sent != 0 {
				t.Errorf("a pass with nothing to do sent %d bytes", sent)
			}
		})
	}
}

func TestOnlyTheBlockThatDiffersIsSentThoughSizeAndTimeAreEqual(t *testing.T) {
	j, content, then := newJob(t), noise(rand.New(rand.NewPCG(1, 0)), 3<<20), time.Unix(1e9, 0)
	write := func() {
		check(t, os.WriteFile(j.source+"/file", content, 0o644), os.Chtimes(j.source+"/file", then, then))
	}
	write()
	j.pass(time.Time{})
	content[2<<20]++
	write()
	if sent := j.pass(time.Time{}).Sent; sent != 32<<10 {
		t.Errorf("%d bytes were sent", sent)
	}
}

// settle returns once the files of the source count as settled, where its filesystem allows for that.
func (j *job) settle() time.Time {
	for changed := time.Now(); ; time.Sleep(500 * time.Millisecond) {
		settled, err := mirror.Settle(open(j.T, j.source))
		check(j.T, err)
		if settled.IsZero() || settled.After(changed) {
			return settled
		}
	}
}

func TestChangeThroughMmapIsNotMissed(t *testing.T) {
	j := newJob(t)
	file, err := os.Create(j.source + "/mapped")
	check(t, err, file.Truncate(4096))
	defer file.Close()
	page, err := unix.Mmap(int(file.Fd()), 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(t, err)
	defer func() { _ = unix.Munmap(page) }()

	// The page is dirty from here on, and a write to a dirty page leaves the times alone.
	page[0] = 1
	j.pass(j.settle())
	page[0] = 2
	j.pass(time.Time{})
}

func TestVerifiedFileIsReadAgainOnlyIfEitherSideChanges(t *testing.T) {
	j := newJob(t)
	for _, name := range []string{"same", "source", "target"} {
		check(t, os.WriteFile(j.source+"/"+name, []byte("before"), 0o644))
	}
	j.pass(time.Now().Add(time.Hour))
	untouched := lstat(t, j.target+"/same").Ctim
	check(t, os.WriteFile(j.source+"/source", []byte("after"), 0o644), os.WriteFile(j.target+"/target", []byte("harm"), 0o644))
	// A pass that is told that nothing has settled remembers only what it did not have to read.
	if j.pass(time.Time{}); len(j.verified) != 16 || lstat(t, j.target+"/same").Ctim != untouched {
		t.Errorf("%d files were taken as verified, not one", len(j.verified)/16)
	}
}

func TestBandwidthLimitHolds(t *testing.T) {
	j := newJob(t)
	for i := range 4 {
		check(t, os.Mkdir(fmt.Sprint(j.source, "/", i), 0o755), os.WriteFile(fmt.Sprint(j.source, "/", i, "/file"), bytes.Repeat([]byte{1}, 2<<20), 0o644))
	}
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		overWire(t, &mirror.Sender{Source: open(t, j.source), BytesPerSecond: 64 << 10}, &mirror.Receiver{Target: open(t, j.target)})
		if took := time.Since(start).Round(time.Second); took != 128*time.Second {
			t.Errorf("8 MiB at 64 KiB a second took %s of virtual time", took)
		}
	})
}
