package helperpod_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/anynode-storage/anynode/helperpod"
)

var storageOnly = v1.Taint{Key: "dedicated", Value: "storage", Effect: v1.TaintEffectNoExecute}

func TestPodIsPinnedAndJudgedByItsOwnContainer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t, []v1.Taint{storageOnly}, exits(3, "the answer"))
		exit, err := s.run(t.Context(), job())
		if err != nil || exit.Code != 3 || exit.Message != "the answer" {
			t.Fatalf("got %+v, %v", exit, err)
		}
		want := []v1.Toleration{{Key: "dedicated", Operator: "Equal", Value: "storage", Effect: "NoExecute"}}
		if spec := s.created[0].Spec; spec.NodeName != nodeName || !slices.Equal(spec.Tolerations, want) {
			t.Errorf("the pod is on %q with tolerations %v", spec.NodeName, spec.Tolerations)
		}
	})
}

func TestLateTaintCostsOnePod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		taintLands := func(s *stage, pod *v1.Pod) {
			_, err := s.client.CoreV1().Nodes().Update(t.Context(), nodeWith(storageOnly), metav1.UpdateOptions{})
			s.must(err)
			pod.DeletionTimestamp = new(metav1.Now())
			exits(143, "")(s, pod)
		}
		s := newStage(t, nil, taintLands, exits(0, "done"))
		if exit, err := s.run(t.Context(), job()); err != nil || exit.Message != "done" {
			t.Fatalf("got %+v, %v", exit, err)
		}
		if len(s.created) != 2 || len(s.created[1].Spec.Tolerations) != 1 {
			t.Errorf("want a second pod that tolerates the taint, got %v", s.created)
		}
	})
}

func TestFailuresNameTheirCauseWithinSeconds(t *testing.T) {
	waits := func(reason, message string) fate {
		return reaches(v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: reason, Message: message}})
	}
	runtimeFails := reaches(v1.ContainerState{Terminated: &v1.ContainerStateTerminated{
		ExitCode: 128, Reason: "StartError", Message: `error mounting "/mnt/ab" to rootfs`,
	}})
	for name, test := range map[string]struct {
		fates    []fate
		stage    helperpod.Stage
		text     string
		hostPath string
		unknown  bool
	}{
		"missing image":           {fates: []fate{waits("ErrImagePull", "not found")}, stage: helperpod.StageImage, text: "not found"},
		"always rejected":         {fates: []fate{isRejected, isRejected, isRejected}, stage: helperpod.StageKubelet, text: "OutOfpods"},
		"lost, and then rejected": {fates: []fate{isDeleted, isRejected, isRejected}, stage: helperpod.StageKubelet, text: "OutOfpods", unknown: true},
		"runtime cannot mount":    {fates: []fate{runtimeFails}, stage: helperpod.StageMount, text: "rootfs", hostPath: "/mnt/ab"},
		"kubelet cannot mount": {
			fates: []fate{getsWarning("FailedMount", `MountVolume.SetUp failed for volume "disk-10" : read-only file system`)},
			stage: helperpod.StageMount, text: "read-only", hostPath: "/mnt/ab",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				_, err := newStage(t, nil, test.fates...).run(t.Context(), job())
				start, ok := errors.AsType[*helperpod.StartError](err)
				if !ok || start.Stage != test.stage || start.HostPath != test.hostPath || !strings.Contains(err.Error(), test.text) {
					t.Fatalf("got %v (%+v)", err, start)
				}
				if errors.Is(err, helperpod.ErrUnknown) != test.unknown || time.Since(began) > 5*time.Second {
					t.Errorf("after %s, got %v", time.Since(began), err)
				}
			})
		})
	}
}

func TestAnswerOfAnotherPodWithTheSameNameDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		impostor := func(s *stage, pod *v1.Pod) {
			pod.UID = "another"
			exits(0, "forged")(s, pod)
		}
		if exit, err := newStage(t, nil, impostor).run(t.Context(), job()); !errors.Is(err, helperpod.ErrUnknown) {
			t.Fatalf("got %+v, %v", exit, err)
		}
	})
}

func TestStartHasADeadlineAndWorkHasNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := newStage(t, nil, getsWarning("FailedCreatePodSandBox", "no address")).run(t.Context(), job())
		if !errors.Is(err, helperpod.ErrUnknown) || !strings.Contains(err.Error(), "did not start within 2m0s (FailedCreatePodSandBox: no address)") {
			t.Errorf("got %v", err)
		}

		worksForADay := func(s *stage, pod *v1.Pod) {
			reaches(v1.ContainerState{Running: &v1.ContainerStateRunning{}})(s, pod)
			time.Sleep(24 * time.Hour)
			exits(0, "done")(s, pod)
		}
		if exit, err := newStage(t, nil, worksForADay).run(t.Context(), job()); err != nil || exit.Message != "done" {
			t.Errorf("got %+v, %v", exit, err)
		}
	})
}

func TestSlowAPIServerIsAskedForEventsLessOften(t *testing.T) {
	for answersIn, want := range map[time.Duration]int{0: 59, 2 * time.Second: 10} {
		synctest.Test(t, func(t *testing.T) {
			s, looks := newStage(t, nil), 0
			s.runner.StartTimeout = 119 * time.Second
			s.client.PrependReactor("list", "events", func(clienttesting.Action) (bool, runtime.Object, error) {
				looks++
				time.Sleep(answersIn)
				return false, nil, nil
			})
			if _, err := s.run(t.Context(), job()); !errors.Is(err, helperpod.ErrUnknown) || looks != want {
				t.Errorf("with answers in %s: got %v after %d looks, want %d", answersIn, err, looks, want)
			}
		})
	}
}

func TestNoPodGoesToAForbiddenOrDeadNode(t *testing.T) {
	for _, key := range []string{"forbidden", v1.TaintNodeUnreachable, v1.TaintNodeOutOfService} {
		synctest.Test(t, func(t *testing.T) {
			s := newStage(t, []v1.Taint{storageOnly, {Key: key, Effect: v1.TaintEffectNoSchedule}})
			_, err := s.run(t.Context(), job())
			if taint, ok := errors.AsType[*helperpod.TaintError](err); !ok || taint.Taint.Key != key || len(s.created) > 0 {
				t.Errorf("%s: got %v, and %d pods", key, err, len(s.created))
			}
		})
	}
}

func TestRefusedCreateIsNotUnknown(t *testing.T) {
	s := newStage(t, nil)
	s.client.PrependReactor("create", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(v1.Resource("pods"), "", errors.New("violates PodSecurity"))
	})
	_, err := s.run(t.Context(), job())
	if err == nil || errors.Is(err, helperpod.ErrUnknown) || !strings.Contains(err.Error(), "violates PodSecurity") {
		t.Errorf("got %v", err)
	}
}

func TestPodMayExistAfterAServerError(t *testing.T) {
	for _, failure := range []error{
		apierrors.NewInternalError(errors.New("failed calling webhook")),
		apierrors.NewServiceUnavailable("etcd leader changed"),
		apierrors.NewAlreadyExists(v1.Resource("pods"), "helper"),
	} {
		s := newStage(t, nil)
		s.client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
			s.must(s.client.Tracker().Add(action.(clienttesting.CreateAction).GetObject()))
			return true, nil, failure
		})
		_, err := s.run(t.Context(), job())
		if !errors.Is(err, helperpod.ErrUnknown) || !strings.Contains(err.Error(), failure.Error()) || len(s.podNames()) > 0 {
			t.Errorf("got %v, and pods %v", err, s.podNames())
		}
	}
}

func TestPodIsRemovedThoughTheAPIServerFalters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, back := newStage(t, nil), time.Now().Add(time.Minute)
		s.client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
			s.must(s.client.Tracker().Add(action.(clienttesting.CreateAction).GetObject()))
			return true, nil, errors.New("connection reset")
		})
		s.client.PrependReactor("delete", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			return time.Now().Before(back), nil, errors.New("connection refused")
		})
		if _, err := s.run(t.Context(), job()); !errors.Is(err, helperpod.ErrUnknown) {
			t.Errorf("got %v", err)
		}
	})
}

func TestPodIsRemovedWhenTheCallerGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if _, err := newStage(t, nil).run(ctx, job()); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestRemoveLeftoversSparesOtherPods(t *testing.T) {
	s := newStage(t, nil)
	for name, owner := range map[string]string{"left": "us", "other": "them"} {
		s.must(s.client.Tracker().Add(&v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels.Set{"owner": owner}},
			Spec:       v1.PodSpec{NodeName: "node-of-" + name},
		}))
	}
	if _, err := s.runner.RemoveLeftovers(t.Context(), nil); err == nil {
		t.Error("an empty set of labels was accepted")
	}
	nodes, err := s.runner.RemoveLeftovers(t.Context(), labels.Set{"owner": "us"})
	if err != nil || !slices.Equal(nodes, []string{"node-of-left"}) || !slices.Equal(s.podNames(), []string{"other"}) {
		t.Errorf("got nodes %v, %v, and pods %v", nodes, err, s.podNames())
	}
}

// shortcut marks the pods that it prepares, and brings its message at once, if it has one.
type shortcut string

func (shortcut) Prepare(pod *v1.Pod) { pod.Labels = labels.Set{"prepared": ""} }

func (s shortcut) Await(context.Context, *v1.Pod) <-chan string {
	messages := make(chan string, 1)
	if s != "" {
		messages <- string(s)
	}
	return messages
}

func TestFirstOfShortcutAndKubeletCounts(t *testing.T) {
	for brings, want := range map[shortcut]string{"early": "early", "": "late"} {
		synctest.Test(t, func(t *testing.T) {
			s := newStage(t, nil, exits(0, "late"))
			s.runner.Shortcut = brings
			if exit, err := s.run(t.Context(), job()); err != nil || exit.Message != want {
				t.Errorf("got %+v, %v, want %q", exit, err, want)
			}
		})
	}
}

func TestContainerThatDoesNotStartIsTriedWithoutTheShortcut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := reaches(v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "CreateContainerConfigError"}})
		s := newStage(t, nil, stuck, exits(0, "done"))
		s.runner.Shortcut = shortcut("")
		if exit, err := s.run(t.Context(), job()); err != nil || exit.Message != "done" {
			t.Fatalf("got %+v, %v", exit, err)
		}
		if s.created[0].Labels == nil || s.created[1].Labels != nil {
			t.Errorf("want only the first pod prepared, got %v", s.created)
		}
	})
}

func TestKubeletGetsASecondTryToReadASecret(t *testing.T) {
	tooEarly := reaches(v1.ContainerState{Waiting: &v1.ContainerStateWaiting{
		Reason: "CreateContainerConfigError", Message: "failed to sync secret cache: timed out waiting for the condition",
	}})
	thenRunsForLong := func(s *stage, pod *v1.Pod) {
		tooEarly(s, pod)
		time.Sleep(time.Second)
		reaches(v1.ContainerState{Running: &v1.ContainerStateRunning{}})(s, pod)
		time.Sleep(time.Minute)
		exits(0, "first pod")(s, pod)
	}
	for want, first := range map[string]fate{"first pod": thenRunsForLong, "second pod": tooEarly} {
		synctest.Test(t, func(t *testing.T) {
			s := newStage(t, nil, first, exits(0, "second pod"))
			s.runner.Shortcut = shortcut("")
			if exit, err := s.run(t.Context(), job()); err != nil || exit.Message != want {
				t.Errorf("got %+v, %v, want the answer of the %s", exit, err, want)
			}
		})
	}
}
