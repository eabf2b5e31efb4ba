//go:build linux

package disk_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// trading is two directories that are to trade names. The claim has /a/present, which is the volume pv.
type trading struct {
	*machine
	present, spare task.Held
	want           map[string]map[string]string
}

var tradeAttempt = task.Attempt{Job: "trade-1", Number: 1}

// newTrade stops where the job commits: both directories are fenced, or the spare one is a finished copy.
func newTrade(t testing.TB, spareBase string, isCopy bool) *trading {
	m := &trading{machine: newMachine(t, "/a", "/b")}
	m.write("/proc/1/mountinfo", "")
	m.present = task.Held{Location: *m.volume("pv", "/a", "present", "new"), Attempt: tradeAttempt}
	if isCopy {
		m.write("/srv/snapshot/old", "old")
		create := m.order("kept", "spare")
		create.Bases, create.Reserve = []string{spareBase}, &task.Reserve{Attempt: tradeAttempt}
		m.spare = task.Held{Location: *m.create(create), Attempt: tradeAttempt}
		m.do(task.Task{Copy: &task.Copy{From: &task.Source{Directory: "/srv/snapshot"}, To: &m.spare, Final: true}})
	} else {
		m.spare = task.Held{Location: *m.volume("kept", spareBase, "spare", "old"), Attempt: tradeAttempt}
	}
	m.want = map[string]map[string]string{"kept": m.snapshot("/a/present"), "pv": m.snapshot(spareBase + "/spare")}
	m.do(task.Task{Fence: &m.present})
	if !isCopy {
		m.do(task.Task{Fence: &m.spare})
	}
	return m
}

func renamed(h task.Held, name string) *task.Held {
	h.Volume, h.Foreign = name, false
	return &h
}

func (m *trading) renames() []task.Task {
	return []task.Task{{Rename: &task.Rename{Held: m.spare, To: "pv"}}, {Rename: &task.Rename{Held: m.present, To: "kept", Bytes: gi}}}
}

func (m *trading) finish(renames []task.Task) {
	m.Helper()
	for _, t := range append(renames, task.Task{Unfence: renamed(m.spare, "pv")}, task.Task{Unfence: renamed(m.present, "kept")}) {
		m.do(t)
	}
	m.expectTraded()
}

func (m *trading) expectTraded() {
	m.Helper()
	scan := m.do(task.Task{Scan: &task.Scan{Volumes: true}})
	equal(m, "records of jobs", len(scan.Held), 0)
	found := map[string]map[string]string{}
	for _, v := range scan.Volumes {
		found[v.Volume] = m.snapshot(v.Base + "/" + v.Dir)
	}
	equal(m, "the files of each volume", found, m.want)
}

func TestTradeOfNamesCanBeCutAtAnyStepAndFinishedInEitherOrder(t *testing.T) {
	for variant := range 16 {
		base, isCopy, first, isReversed := []string{"/a", "/b"}[variant&1], variant&2 != 0, variant>>2&1, variant&8 != 0
		for step, survived := 0, false; !survived && !t.Failed(); step++ {
			t.Run(fmt.Sprint("variant ", variant, " step ", step), func(t *testing.T) {
				m := newTrade(t, base, isCopy)
				renames := m.renames()
				survived = m.crashAt(step, renames[first])
				if isReversed {
					slices.Reverse(renames)
				}
				m.finish(renames)
			})
		}
	}
}

func TestLateHelperOfATradeDoesNothing(t *testing.T) {
	m := newTrade(t, "/a", false)
	m.finish(m.renames())
	m.run(append(m.renames(), task.Task{Fence: &m.present}, task.Task{Fence: renamed(m.spare, "pv")}, task.Task{Discard: &m.spare})...)
	m.expectTraded()
}

func TestOnlyADirectoryThatTheAttemptHoldsIsRenamed(t *testing.T) {
	m := newTrade(t, "/a", false)
	plain := task.Held{Location: *m.volume("other", "/a", "other", "f"), Attempt: tradeAttempt}
	m.refuses(task.Task{Rename: &task.Rename{Held: plain, To: "free"}}, task.Superseded)
	m.refuses(task.Task{Rename: &task.Rename{Held: m.spare, To: "../pv"}}, task.Invalid)
	m.fails(task.Task{Rename: &task.Rename{Held: m.spare, To: "other"}}, task.Occupied)
	equal(t, "the other volume", m.scan()[0].Location, plain.Location)
}

func TestTrialRenameFindsATakenNameAndAMissingDirectory(t *testing.T) {
	m := newMachine(t, "/a")
	held := task.Held{Location: *m.volume("kept", "/a", "spare", "f"), Attempt: tradeAttempt}
	m.volume("pv", "/a", "left-by-a-move", "f")
	unchanged := m.keeps("/a")
	m.do(task.Task{Rename: &task.Rename{Held: held, To: "free", Trial: true}})
	m.refuses(task.Task{Rename: &task.Rename{Held: held, To: "pv", Trial: true}}, task.Occupied)
	unchanged()
	m.check(os.RemoveAll(m.at("/a/spare")))
	m.refuses(task.Task{Rename: &task.Rename{Held: held, To: "free", Trial: true}}, task.NoRecord)
}

func TestReplacedProvisionersVolumeBecomesAPlainOneInATrade(t *testing.T) {
	m := &trading{machine: newMachine(t, "/a", "/b")}
	m.write("/proc/1/mountinfo", "")
	m.write("/a/present/new", "new")
	m.present = task.Held{Location: task.Location{Volume: "pv", Base: "/a", Dir: "present"}, Attempt: tradeAttempt, Foreign: true}
	m.spare = task.Held{Location: *m.volume("kept", "/b", "spare", "old"), Attempt: tradeAttempt}
	m.want = map[string]map[string]string{"kept": m.snapshot("/a/present"), "pv": m.snapshot("/b/spare")}
	m.do(task.Task{Fence: &m.present})
	m.do(task.Task{Fence: &m.spare})
	m.finish(m.renames())
	equal(t, "the reservation", m.scan()[0].Bytes, gi)
}
