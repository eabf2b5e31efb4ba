package dispatch

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
)

var errWanted = errors.New("it is wanted")

// guarded gives the job a check that fails while wanted is set.
func guarded(job Job, wanted *atomic.Bool) Job {
	job.Check = func(context.Context) error {
		if wanted.Load() {
			return errWanted
		}
		return nil
	}
	return job
}

func TestJobsThatArriveMeanwhileShareTheNextHelperAndHoldUpNoOtherLane(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		first, second, third, resize := r.start(deleting("1")), r.start(deleting("2")), r.start(deleting("3")), r.start(resizing(1))
		r.answer(WorkCreate)
		r.must(<-resize)
		if alone, shared := r.answer(WorkDelete), r.answer(WorkDelete, failFirst(task.NoRecord)); len(alone.Tasks) != 1 || len(shared.Tasks) != 2 {
			r.Errorf("the helpers had %d and %d tasks", len(alone.Tasks), len(shared.Tasks))
		}
		r.must(errors.Join(<-first, <-third))
		if err := <-second; !HasCause(err, task.NoRecord) {
			r.Errorf("the task that failed gave %v", err)
		}
	})
}

func TestCallerThatComesBackGetsTheOutcomeWithNoSecondHelper(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		r.leave(resizing(1))
		r.answer(WorkCreate, failFirst(task.NoRoom))
		if _, err := r.Do(r.Context(), resizing(1)); !HasCause(err, task.NoRoom) {
			r.Errorf("got %v", err)
		}
	})
}

func TestOutcomeOfAnotherTaskIsAbandoned(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		var abandoned atomic.Int64
		r.OnAbandoned(func(job Job) { abandoned.Add(job.Task.Resize.Bytes) })
		r.leave(resizing(1))
		larger := r.start(resizing(2))
		r.answer(WorkCreate)
		if request := r.answer(WorkCreate); request.Tasks[0].Resize.Bytes != 2 || abandoned.Load() != 1 {
			r.Errorf("the second helper got %+v, and %d bytes were abandoned", request.Tasks[0].Resize, abandoned.Load())
		}
		r.must(<-larger)
	})
}

func TestOutcomeThatADeleteHasOvertakenIsNotHandedOut(t *testing.T) {
	for name, test := range map[string]struct {
		job   Job
		edits []func(*task.Answer)
	}{
		"a refusal for lack of room": {resizing(1), []func(*task.Answer){failFirst(task.NoRoom)}},
		"a scan":                     {scanning(), nil},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, Config{}, func(r *rig) {
				work := workOf(test.job.Task.Kind())
				r.leave(test.job)
				r.answer(work, test.edits...)
				r.start(deleting("other"))
				r.answer(WorkDelete)

				again := r.start(test.job)
				r.answer(work)
				r.must(<-again)
			})
		})
	}
}

func TestJobThatWasWithdrawnIsCheckedAnewWhenItsCallerComesBack(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		var wanted atomic.Bool
		wanted.Store(true)
		r.start(deleting("ahead"))
		r.leave(guarded(deleting("data"), &wanted))
		r.answer(WorkDelete)
		if helpers := r.helpers(WorkDelete); len(helpers) > 0 {
			r.Fatal("a job that failed its check has a helper")
		}
		wanted.Store(false)
		again := r.start(guarded(deleting("data"), &wanted))
		r.answer(WorkDelete)
		r.must(<-again)
	})
}

func TestRecheckTakesAJobOutOfItsHelperAndLetsTheOthersGoOn(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		var wanted atomic.Bool
		r.start(deleting("ahead"))
		data, other := r.start(guarded(deleting("data"), &wanted)), r.start(deleting("other"))
		r.answer(WorkDelete)
		r.helper(WorkDelete)

		wanted.Store(true)
		r.Recheck("node", "delete data")
		if request := r.answer(WorkDelete); len(request.Tasks) != 1 || request.Tasks[0].Delete.Volume != "other" {
			r.Errorf("the helper that ran had %+v", request.Tasks)
		}
		if err := <-data; !errors.Is(err, errWanted) {
			r.Errorf("got %v", err)
		}
		r.must(<-other)
	})
}

func TestDeadlineOfADeleteFollowsTheNodesClock(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		begun, ended := time.Now(), r.start(deleting("data"))
		var nodeTime time.Time
		first := r.answer(WorkDelete, failFirst(task.Postponed), func(answer *task.Answer) {
			nodeTime = time.Now().Add(time.Hour)
			answer.Time = nodeTime
		})
		second := r.answer(WorkDelete)
		if first.NotAfter.Sub(begun) != 30*time.Second || second.NotAfter.Sub(nodeTime) != 30*time.Second {
			r.Errorf("at %s the deadline was %s, and at the node's %s it was %s", begun, first.NotAfter, nodeTime, second.NotAfter)
		}
		r.must(<-ended)
	})
}

func TestTaskThatIsAlwaysPostponedEndsAsUnknown(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		ended := r.start(resizing(1))
		for range maxAnswers {
			r.answer(WorkCreate, failFirst(task.Postponed))
		}
		if err := <-ended; !errors.Is(err, helperpod.ErrUnknown) || errors.As(err, new(*FaultError)) {
			r.Errorf("got %v", err)
		}
	})
}

func TestPathThatHangsIsLeftOutOfTheNextHelperForAWhile(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		r.start(scanning())
		r.answer(WorkScan, func(answer *task.Answer) { answer.Disks[0].Fault = &task.Fault{Cause: task.Hung, Base: "/a"} })
		for _, want := range []int{1, 2} {
			r.start(scanning())
			if request := r.answer(WorkScan); len(request.Bases) != want {
				r.Errorf("the helper mounts %v, want %d paths", request.Bases, want)
			}
			time.Sleep(rememberBadMount)
		}
	})
}

func TestMissingDiskComesWithTheCommandThatDeclaresItReplaced(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		ended := r.start(resizing(1))
		r.answer(WorkCreate, failFirst(task.Unmounted), func(answer *task.Answer) { answer.Results[0].Faults[0].MissingDisk = "abc" })
		if err := <-ended; !strings.Contains(err.Error(), "kubectl annotate node node replaced.anynode.io/abc=true") {
			r.Errorf("got %v", err)
		}
	})
}

func TestNoHelperStartsOnceTheTermIsOver(t *testing.T) {
	over := errors.New("the term is over")
	inRig(t, Config{MayStart: func() error { return over }}, func(r *rig) {
		ended := r.start(deleting("data"))
		if helpers := r.helpers(WorkDelete); len(helpers) > 0 || !errors.Is(<-ended, over) {
			r.Errorf("there are %d helpers", len(helpers))
		}
	})
}

func TestEveryHelperHasAController(t *testing.T) {
	for want, owners := range map[string][]metav1.OwnerReference{"Node": nil, "Deployment": {{Kind: "Deployment"}}} {
		inRig(t, Config{Owners: owners}, func(r *rig) {
			r.start(scanning())
			if pod, _ := r.helper(WorkScan); metav1.GetControllerOf(pod) == nil || metav1.GetControllerOf(pod).Kind != want {
				r.Errorf("the owners are %+v", pod.OwnerReferences)
			}
		})
	}
}

func TestEmptyTaskIsRefused(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		if _, err := r.Do(r.Context(), Job{Node: "node"}); err == nil || !strings.Contains(err.Error(), "no lane") {
			r.Errorf("got %v", err)
		}
	})
}

func TestLoneJobIsAskedOnceForThePathsBesideItsOwn(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		job, asked := resizing(1), 0
		job.Beside = func() []task.Base {
			asked++
			return []task.Base{{Path: "/b"}}
		}
		ended := r.start(job)
		request := r.answer(workOf(job.Task.Kind()))
		r.must(<-ended)
		if asked != 1 || len(request.Bases) != 2 {
			t.Errorf("it was asked %d times, and its helper has %v", asked, request.Bases)
		}
	})
}
