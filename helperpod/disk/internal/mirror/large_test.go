//go:build linux

package mirror_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/mirror"
)

const mi = 1 << 20

// bytesRead counts all that this process has read from files.
func bytesRead(t *testing.T) (bytes int64) {
	t.Helper()
	counters, err := os.ReadFile("/proc/self/io")
	check(t, err)
	_, err = fmt.Sscanf(string(counters), "rchar: %d", &bytes)
	check(t, err)
	return bytes
}

func overwrite(t *testing.T, path string, data []byte, offset int64) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	check(t, err)
	_, err = file.WriteAt(data, offset)
	check(t, err, file.Close())
}

// passWithSums does a pass between two nodes or on one, and returns the bytes that it read on both sides.
func (j *job) passWithSums(sums string, wired bool) int64 {
	j.Helper()
	sender := &mirror.Sender{Source: open(j.T, j.source), Verify: true}
	receiver := &mirror.Receiver{Target: open(j.T, j.target), Sums: open(j.T, sums)}
	before := bytesRead(j.T)
	if wired {
		overWire(j.T, sender, receiver)
	} else {
		check(j.T, sender.CopyTo(receiver))
	}
	read := bytesRead(j.T) - before
	j.expectEqual()
	return read
}

func TestLaterPassReadsOnlyTheSourceOfALargeFile(t *testing.T) {
	const size = 26*mi + 5
	j, sums, random := newJob(t), t.TempDir(), rand.New(rand.NewPCG(1, 0))
	overwrite(t, j.source+"/file", noise(random, size), 0)
	j.passWithSums(sums, true)
	for range 2 {
		overwrite(t, j.source+"/file", noise(random, 8192), random.Int64N(size-8192))
		if read := j.passWithSums(sums, true); read > size+mi {
			t.Errorf("the pass read %d bytes, and the source has %d", read, size)
		}
	}
}

// Few kinds of content make it likely that a block returns to what it was, which a sum that is out of date would hide.
func TestKeptSumsFollowWhateverChangedOnEitherSide(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			j, sums, random := newJob(t), t.TempDir(), rand.New(rand.NewPCG(seed, 0))
			original := noise(random, 18*mi)
			overwrite(t, j.source+"/file", original, 0)
			for range 8 {
				j.passWithSums(sums, random.IntN(2) == 0)
				changeLarge(t, random, j.source+"/file", original)
				if random.IntN(5) == 0 {
					// A ctime may move only with the kernel's tick.
					time.Sleep(20 * time.Millisecond)
					overwrite(t, j.target+"/file", []byte("harm"), random.Int64N(4*mi))
				}
			}
		})
	}
}

func changeLarge(t *testing.T, random *rand.Rand, path string, original []byte) {
	if random.IntN(2) == 0 {
		overwrite(t, path, original, 0)
		return
	}
	for range 3 {
		offset, length := random.Int64N(16*mi), 1+random.IntN(2*mi)
		overwrite(t, path, make([]byte, length), offset)
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		check(t, err)
		// Not every filesystem can, and the test holds without.
		_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, random.Int64N(16*mi), int64(length))
		check(t, file.Truncate(5*mi+random.Int64N(14*mi)), file.Close())
	}
}

func TestPassThatIsEndedHalfwayLeavesNoWrongSums(t *testing.T) {
	j, sums, random := newJob(t), t.TempDir(), rand.New(rand.NewPCG(1, 0))
	original := noise(random, 20*mi)
	overwrite(t, j.source+"/file", original, 0)
	j.passWithSums(sums, false)

	overwrite(t, j.source+"/file", noise(random, 20*mi), 0)
	var steps atomic.Int64
	enough := errors.New("enough")
	receiver := &mirror.Receiver{Target: open(t, j.target), Sums: open(t, sums), Proceed: func() error {
		if steps.Add(1) > 25 {
			return enough
		}
		return nil
	}}
	if err := (&mirror.Sender{Source: open(t, j.source)}).CopyTo(receiver); !errors.Is(err, enough) {
		t.Fatalf("the pass ended with %v", err)
	}
	overwrite(t, j.source+"/file", original, 0)
	j.passWithSums(sums, false)
}
