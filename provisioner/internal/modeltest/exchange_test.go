//go:build linux

package modeltest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// exchanges stage a claim that is to get other data, and return how to ask for that.
var exchanges = map[string]func(*world) (*exchangeWorld, func() exchange.Request){
	"undelete on one node": func(w *world) (*exchangeWorld, func() exchange.Request) {
		e := w.withExchanges(keepingClass, 2, false)
		e.remakeClaims("n1")
		return e, e.undeleteRequest
	},
	"undelete across nodes": func(w *world) (*exchangeWorld, func() exchange.Request) {
		e := w.withExchanges(keepingClass, 2, false)
		e.remakeClaims("n2")
		return e, e.undeleteRequest
	},
	// This class's pathPattern gives the directory that the claim has.
	"rollback": func(w *world) (*exchangeWorld, func() exchange.Request) {
		e := w.withExchanges(poolClass, 1, true)
		return e, e.rollbackRequest
	},
}

// atEachStepOfAnExchange stages a harm at each point, until harm says that the exchange was over by then.
// A command that fails is run again, as the manual says. The claims must then have been given other data exactly once.
func atEachStepOfAnExchange(t *testing.T, harm func(w *exchangeWorld, c *command, n int) (wasOver bool)) {
	for name, stage := range exchanges {
		for n, wasOver := 0, false; !wasOver && !t.Failed(); n += 2**stride - 1 {
			t.Run(fmt.Sprint(name, "/", n), func(t *testing.T) {
				inMoveWorld(t, uint64(n), func(plain *world) {
					w, ask := stage(plain)
					life, uid, request := w.life, w.claim("db-0").UID, ask()
					c := w.run(request)
					if wasOver = harm(w, c, n); wasOver && n < 3 {
						t.Errorf("the exchange had only %d steps", n)
					}
					if w.awaitEnd(c) != nil {
						w.must(w.awaitEnd(w.run(ask())))
					}
					w.awaitWrites()
					if displaced := w.keptOf("db-0"); len(displaced) != 1 || w.lifeOf(&displaced[0]) != life || w.claim("db-0").UID != uid {
						t.Errorf("the claim had %s and now has %s, with %d kept volumes", life, w.life, len(displaced))
					}
					w.expectEveryLifeKept()
				})
			})
		}
	}
}

func TestExchangeOutlastsTheControllersDeathAtEveryWrite(t *testing.T) {
	atEachStepOfAnExchange(t, func(w *exchangeWorld, c *command, n int) bool {
		first := w.controller
		first.writesLeft.Store(int64(n + 1))
		_ = w.awaitEnd(c)
		first.writesLeft.Store(0)
		return w.controller == first
	})
}

func TestExchangeOutlastsAnyMishapOfEveryHelper(t *testing.T) {
	for _, fate := range []mishap{killed, mute, vanishes, late} {
		t.Run(string(fate), func(t *testing.T) {
			atEachStepOfAnExchange(t, func(w *exchangeWorld, c *command, n int) bool {
				w.mishaps = append(make([]mishap, n), fate)
				_ = w.awaitEnd(c)
				wasOver := len(w.mishaps) > 0
				w.mishaps = nil
				return wasOver
			})
		})
	}
}

func TestExchangeOutlastsAHarmAtAnyMoment(t *testing.T) {
	for name, harm := range map[string]func(*exchangeWorld, *command){
		"interrupted": func(_ *exchangeWorld, c *command) { c.interrupt() },
		"killed":      func(_ *exchangeWorld, c *command) { c.line.dead.Store(true) },
		"node stops":  func(w *exchangeWorld, _ *command) { w.stopNode("n1", 3*time.Minute); w.pass(3 * time.Minute) },
		"pod deleted by force": func(w *exchangeWorld, _ *command) {
			w.app.lingers = 30 * time.Second
			w.forceDelete(w.app)
		},
	} {
		t.Run(name, func(t *testing.T) {
			atEachStepOfAnExchange(t, func(w *exchangeWorld, c *command, n int) bool {
				w.pass(time.Duration(n+1) * time.Second)
				wasOver := c.ended.Load()
				w.step(func() { harm(w, c) })
				return wasOver
			})
		})
	}
}

func TestExchangeIsUndoneIfNobodyStopsThePods(t *testing.T) {
	inMoveWorld(t, 1, func(plain *world) {
		w, ask := exchanges["rollback"](plain)
		life, starts, c := w.life, w.app.starts, w.run(ask())
		w.tick()
		c.line.dead.Store(true)
		_ = w.awaitEnd(c)
		w.awaitEvent("db-0", "the command ended before it had stopped pod db", time.Second)
		if w.life != life || w.app.starts != starts || len(w.volumes()) != 1 {
			t.Errorf("the app has %s after %d starts, with %d PVs", w.life, w.app.starts, len(w.volumes()))
		}
		w.expectEveryLifeKept()
	})
}

func TestDisplacedDataOutlastsANodeThatIsLostRightAfterTheCommit(t *testing.T) {
	inMoveWorld(t, 1, func(plain *world) {
		w := plain.withExchanges(keepingClass, 1, false)
		w.remakeClaims("n2")
		w.stopApp()
		life, request := w.life, w.undeleteRequest()
		c := w.run(request)
		w.await(time.Minute, func() error {
			entry, err := journal.Open[struct{}](w.admin, helperNamespace, "exchange").Get(t.Context(), request.ID)
			return errors.Join(err, complain(entry.Phase != move.Switching, "the job is in %s", entry.Phase))
		})
		w.deleteNode("n1")
		w.pass(gracePeriod + time.Minute)
		if !volume.IsParked(w.volume(request.Holder())) {
			t.Fatal("a claim that may yet get its data has been given up")
		}
		w.life = ""
		w.deleteClaim("db-0")
		_ = w.awaitEnd(c)
		if displaced := w.volume(request.Pairs[0].Spare); !kept.Waits(displaced) || w.lifeOf(displaced) != life {
			t.Errorf("the data that the claim had is not kept as %v", displaced)
		}
	})
}

func TestDisplacedVolumeNeedsNoFurtherWriteOnceItsRollbackHasEnded(t *testing.T) {
	inMoveWorld(t, 1, func(plain *world) {
		w, ask := exchanges["rollback"](plain)
		request := ask()
		c := w.run(request)
		w.await(time.Minute, func() error {
			pv := w.volume(request.Pairs[0].Spare)
			return complain(pv == nil || !kept.Is(pv), "no PV has been displaced")
		})
		if pv := w.volume(request.Pairs[0].Spare); !volume.IsMoving(pv) || !kept.IsExcludedFromBackups(pv) {
			t.Errorf("the PV should have its label while the job holds it, and has %v and %v", pv.Labels, pv.Annotations)
		}
		w.must(w.awaitEnd(c))
	})
}

func TestRollbackPassesASnapshotThatWaitsForTheClaim(t *testing.T) {
	inMoveWorld(t, 1, func(plain *world) {
		w, ask := exchanges["rollback"](plain)
		w.addSnapshotClass("waiting", "Delete", "wait")
		w.addSnapshot("later", "db-0", "waiting")
		w.pass(10 * time.Second)
		life := w.life
		if w.must(w.awaitEnd(w.run(ask()))); w.life == life {
			t.Error("the claim has its old data")
		}
	})
}

func TestExchangeIsRefusedBeforeAnyPodStops(t *testing.T) {
	for want, spoil := range map[string]func(*exchangeWorld, *v1.PersistentVolume){
		"is not at": func(w *exchangeWorld, pv *v1.PersistentVolume) { w.must(os.RemoveAll(w.dirOf(pv))) },
		"on its way out": func(w *exchangeWorld, pv *v1.PersistentVolume) {
			w.stopNode("n1", time.Hour)
			w.editVolume(pv.Name, kept.Expire)
		},
		"is of class": func(w *exchangeWorld, pv *v1.PersistentVolume) {
			w.editVolume(pv.Name, func(pv *v1.PersistentVolume) { pv.Spec.StorageClassName = plainClass })
		},
		"has changed": func(w *exchangeWorld, pv *v1.PersistentVolume) {
			w.editVolume(pv.Name, func(pv *v1.PersistentVolume) { pv.Spec.ClaimRef.Namespace = "bank" })
		},
	} {
		t.Run(want, func(t *testing.T) {
			inMoveWorld(t, 1, func(plain *world) {
				w, ask := exchanges["undelete across nodes"](plain)
				request, starts := ask(), w.app.starts
				spoil(w, &w.keptOf("db-1")[0])
				if err := w.awaitEnd(w.run(request)); err == nil || !strings.Contains(err.Error(), want) || w.app.starts != starts || w.unwell(w.app) != nil {
					t.Errorf("got %v, and %d more starts", err, w.app.starts-starts)
				}
			})
		})
	}
}

func TestSmallerKeptVolumeGrowsToItsClaimAndKeepsItsRetain(t *testing.T) {
	inMoveWorld(t, 1, func(plain *world) {
		w := plain.withExchanges(keepingClass, 1, false)
		w.remakeClaims("n1", gibibytes(5))
		request := w.undeleteRequest()
		w.editVolume(request.Pairs[0].Spare, func(pv *v1.PersistentVolume) { kept.Revive(pv); pv.Spec.PersistentVolumeReclaimPolicy = "Retain" })
		w.must(w.awaitEnd(w.run(request)))
		w.await(time.Minute, func() error {
			pv := w.volumesOf(w.app)[0]
			return complain(pv.Spec.Capacity.Storage().Value() != 5<<30 || !kept.IsRetainedByChoice(pv), "the PV is %v", pv)
		})
		w.expectEveryLifeKept()
	})
}

// inheritTwice leaves the claim data with an inherited volume on the node, and an earlier one that is kept on n2.
func (w *exchangeWorld) inheritTwice(node string) (old, present *v1.PersistentVolume) {
	w.takeOver()
	old = w.inherit("data", "n2")
	w.awaitBound("data", time.Minute)
	w.editVolume(old.Name, kept.KeepUntilPurged)
	w.deleteClaim("data")
	present = w.inherit("data", node)
	w.awaitBound("data", time.Minute)
	w.awaitKept(old)
	// The judge of disks knows nothing of fences.
	clear(w.precious)
	return old, present
}

func TestInheritedVolumeIsUndeletedUnderAClaimThatExists(t *testing.T) {
	inMoveWorld(t, 1, func(plain *world) {
		w := plain.withExchanges(keepingClass, 1, false)
		old, newer := w.inheritTwice("n2")
		w.must(w.awaitEnd(w.run(exchange.NewRequest(claimNamespace, exchange.WithVolume("undelete", w.claim("data"), w.volume(old.Name))))))
		if now := w.volume(newer.Name); volume.PathOf(now) != volume.PathOf(old) || !volume.IsNative(now) {
			t.Errorf("the claim has %v", now)
		}
		w.expectFile(w.dirAtPathOf(w.volume(newer.Name)), "data", old.Name)
		w.expectFile(w.dirAtPathOf(w.volume(old.Name)), "data", newer.Name)
		w.deleteClaim("data")
		w.editVolume(old.Name, kept.Expire)
		w.expectEveryLifeKept()
	})
}

func TestRandomHistoriesOfExchanges(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+(*histories+19)/20; seed++ {
		if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { inMoveWorld(t, seed, func(w *world) { liveWithExchanges(w, seed) }) }) {
			t.Fatalf("repeat it with: go test ./provisioner/internal/modeltest -run RandomHistoriesOfExchanges -seed %d -histories 1", seed)
		}
	}
}

func liveWithExchanges(plain *world, seed uint64) {
	w := plain.withExchanges(pick(plain.random, []string{poolClass, keepingClass}), 1, true)
	h, c := &history{world: plain}, w.run(w.rollbackRequest())
	begin := func(_ *history, dice *rand.Rand) {
		if displaced := w.keptOf("db-0"); !c.ended.Load() {
			h.pass(5 * time.Second)
		} else if len(displaced) > 0 && dice.IntN(3) > 0 {
			c = w.run(exchange.NewRequest(claimNamespace, exchange.WithVolume("undelete", w.claim("db-0"), new(pick(dice, displaced)))))
		} else {
			c = w.run(w.rollbackRequest())
		}
	}
	h.act(rand.New(rand.NewPCG(seed, 0)), []action{
		{12, begin},
		{1, func(*history, *rand.Rand) { c.interrupt() }},
		{1, func(*history, *rand.Rand) { c.line.dead.Store(true) }},
		{1, func(_ *history, dice *rand.Rand) { h.ask("db-0", move.Request{To: pick(dice, nodeNames)}) }},
		{1, onApp(func(h *history, _ *app, _ *rand.Rand) { h.grow(h.claim("db-0")) })},
		{2, onApp((*history).harmAPod)},
		{4, (*history).harmAHelper},
		{1, (*history).takeADiskAway},
		{1, (*history).harmANode},
		{3, (*history).harmTheController},
		{1, (*history).harmTheAPIServer},
	})
	h.heal()
	_ = w.awaitEnd(c)
	h.cancel("db-0")
	w.expectEveryLifeKept()
}
