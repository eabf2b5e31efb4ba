//go:build linux

package modeltest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner"
)

const (
	helperNamespace = "anynode-system"
	claimNamespace  = "shop"
	forbiddenKey    = "forbidden"
	gracePeriod     = 3 * time.Minute
)

func TestMain(m *testing.M) {
	klog.SetLogger(klog.Logger{})
	// These pace error logs by the real clock, which a test in virtual time would wait years for.
	utilruntime.ErrorHandlers = nil
	// A fake watch panics when its buffer is full.
	watch.DefaultChanSize = 1000
	// The stand-in copies every object that is read, so collecting garbage would otherwise take a third of the time.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(2 << 30)
	os.Exit(m.Run())
}

// world is a cluster. Everything but the controller acts on the test's own goroutine,
// once a second. Each step begins with the controller at rest, and its first write may wake it.
type world struct {
	t      *testing.T
	root   string
	random *rand.Rand
	api    *apiServer
	admin  *connection

	logMu sync.Mutex
	log   []string

	nodes map[string]*node
	apps  []*app
	// later holds what is due to happen.
	later []appointment
	// everyTick are further controllers of Kubernetes, and further judges.
	everyTick []func()

	// controller is nil while none runs.
	controller *connection
	signal     func()
	processes  sync.WaitGroup
	// extraFlags take effect at the controller's next start.
	extraFlags []string

	kubelet
	ledger
}

type appointment struct {
	at time.Time
	do func()
}

// inWorld runs a test in a new world with three nodes, the classes and a controller.
func inWorld(t *testing.T, seed uint64, test func(*world)) {
	t.Helper()
	root := t.TempDir()
	defer func() {
		// The provisioner library never stops its event broadcaster, which synctest takes for a deadlock.
		if failure := recover(); failure != nil && !strings.Contains(fmt.Sprint(failure), "main bubble goroutine has exited") {
			panic(failure)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, root: root, random: rand.New(rand.NewPCG(seed, 1)), nodes: map[string]*node{}, ledger: newLedger()}
		w.api = newAPIServer(w.created)
		w.admin = w.api.connect()
		defer w.end()
		w.plantCanary()
		for _, name := range nodeNames {
			w.addNode(name)
		}
		w.addClasses()
		w.startController()
		w.tick()
		test(w)
	})
}

func (w *world) end() {
	w.kill()
	w.stopWatchdogs(true)
	w.processes.Wait()
	if w.t.Failed() {
		w.t.Log("what happened:\n" + strings.Join(w.log, "\n"))
	}
	// The broadcasters that never stop would keep all this alive.
	w.api.mu.Lock()
	defer w.api.mu.Unlock()
	w.api.ObjectTracker, w.api.onCreate = nil, nil
}

func (w *world) note(format string, args ...any) {
	w.logMu.Lock()
	defer w.logMu.Unlock()
	w.log = append(w.log, time.Now().Format("04:05 ")+fmt.Sprintf(format, args...))
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// created judges what the controller makes, at the moment that it makes it.
func (w *world) created(object runtime.Object) {
	switch object := object.(type) {
	case *v1.Pod:
		if object.Namespace == helperNamespace {
			w.helpers = append(w.helpers, object.DeepCopy())
			w.judgeHelper(object)
		}
	case *v1.PersistentVolume:
		w.judgeVolume(object)
	case *v1.Event:
		w.note("event on %s: %s", object.InvolvedObject.Name, object.Message)
		w.judgeEvent(object)
	}
}

func (w *world) startController() {
	var options provisioner.Options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	options.AddFlags(flags)
	w.must(flags.Parse(append([]string{
		"--helper-image=anynode", "--leader-elect=false", "--http-address=", "--helper-start-timeout=30s",
		"--forbidden-taints=" + forbiddenKey, "--gone-grace-period=" + gracePeriod.String(),
	}, w.extraFlags...)))

	ctx, cancel := context.WithCancel(context.Background())
	line := w.api.connect()
	w.controller, w.signal = line, cancel
	// A start writes to client-go's scheme, which in here the rest of the world shares, so nothing else may run.
	synctest.Wait()
	defer synctest.Wait()
	w.processes.Go(func() {
		// It fails if the API server is away when it starts, and is then restarted as a pod would be.
		_ = provisioner.Run(ctx, line, line.snapshots(), helperNamespace, options)
		line.dead.Store(true)
		line.ClearActions()
	})
	w.note("the controller starts")
}

// kill ends the controller without letting it say another word.
func (w *world) kill() {
	if w.controller != nil {
		w.controller.dead.Store(true)
		w.stop()
	}
}

// stop is SIGTERM.
func (w *world) stop() {
	w.note("the controller ends")
	line := w.controller
	w.signal()
	w.await(time.Minute, func() error { return complain(!line.dead.Load(), "the controller does not stop") })
	w.controller = nil
}

func (w *world) after(delay time.Duration, do func()) {
	w.later = append(w.later, appointment{at: time.Now().Add(delay), do: do})
}

// tick lets a second pass.
func (w *world) tick() {
	// The controller's requests change the world under this lock. A timer that wakes the controller
	// does not put it after what the test has read or written without the lock, and this does.
	w.api.mu.Lock()
	w.api.mu.Unlock() //nolint:staticcheck // It is taken only for the order.
	time.Sleep(time.Second)
	synctest.Wait()
	due := w.later
	w.later = nil
	for _, a := range due {
		if a.at.After(time.Now()) {
			w.later = append(w.later, a)
		} else {
			w.step(a.do)
		}
	}
	w.noteFaults()
	w.step(w.runHelpers)
	w.step(w.schedule)
	w.step(w.bind)
	for _, do := range w.everyTick {
		w.step(do)
	}
	w.admin.ClearActions()
	if w.t.Failed() {
		w.t.FailNow()
	}
}

// step lets the controller react in full before anything else happens.
func (w *world) step(do func()) {
	do()
	synctest.Wait()
}

func (w *world) pass(period time.Duration) {
	for end := time.Now().Add(period); time.Now().Before(end); {
		w.tick()
	}
}

// await lets time pass until check has no complaint.
func (w *world) await(limit time.Duration, check func() error) {
	w.t.Helper()
	err := check()
	for end := time.Now().Add(limit); err != nil && time.Now().Before(end); err = check() {
		w.tick()
	}
	if err != nil {
		w.t.Fatalf("after %s: %v", limit, err)
	}
}
