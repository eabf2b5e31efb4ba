//go:build linux

package modeltest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

const (
	// lifeFile names the life that a directory's data is of. The app's own judge cannot tell a rollback from lost writes.
	lifeFile = "life"
	// ofSnapshot is the life of a snapshot, and of a copy of it that the app has yet to get.
	ofSnapshot = "snapshot"
)

// exchangeWorld has one app, whose claims get other data.
type exchangeWorld struct {
	*snapshotWorld
	app *app
	// life is that of the data which the app has, and writes has the count of each other life.
	life   string
	writes map[string]int64
	lives  int
}

// withExchanges starts the app on n1. With snapshots, its first claim has the snapshot "before".
func (w *world) withExchanges(class string, volumes int, snapshots bool) *exchangeWorld {
	e := &exchangeWorld{snapshotWorld: &snapshotWorld{world: w}, writes: map[string]int64{}}
	if snapshots {
		e.snapshotWorld = w.withSnapshots()
	}
	w.addClass(keepingClass, map[string]string{"paths": strings.Join(basePaths, ","), "keepDeleted": "7d"}, nil)
	w.api.onCreate = func(object runtime.Object) {
		if pv, isPV := object.(*v1.PersistentVolume); isPV {
			w.followRename(pv)
		}
		w.created(object)
	}
	w.everyTick = append(w.everyTick, e.followLife)
	e.app = w.startApp("db", class, "n1", volumes)
	if snapshots {
		e.stopApp()
		e.setLife(ofSnapshot)
		e.addSnapshot("before", "db-0", "")
		e.awaitSnapshot("before")
		e.writes[ofSnapshot] = e.app.acknowledged
		e.app.stopped = false
	}
	e.beginLife()
	e.awaitWrites()
	return e
}

// followRename learns that a PV has been given a directory which a helper made for another.
func (w *world) followRename(pv *v1.PersistentVolume) {
	v, err := volume.Read(pv)
	if err != nil {
		return
	}
	for at, dir := range maps.Clone(w.made) {
		isOnItsDisk := at.disk == v.Disk.ID || at.disk == ""
		if key := (placed{pv.Name, v.Disk.ID}); isOnItsDisk && strings.HasSuffix(dir, "/"+v.Dir) {
			if former := w.made[key]; former != "" {
				w.made[placed{former, v.Disk.ID}] = former
			}
			w.made[key] = dir
		}
	}
}

func (w *exchangeWorld) stopApp() {
	w.app.stopped = true
	w.deletePod(w.app)
	w.await(time.Minute, func() error { return complain(len(w.app.processes) > 0, "the app still runs") })
}

func (w *exchangeWorld) awaitWrites() {
	w.t.Helper()
	enough := w.app.acknowledged + 3
	w.await(time.Minute, func() error { return complain(w.app.acknowledged < enough, "the app does not write") })
}

func (w *exchangeWorld) setLife(life string) {
	w.life = life
	for _, pv := range w.volumesOf(w.app) {
		w.must(os.WriteFile(filepath.Join(w.dirAtPathOf(pv), lifeFile), []byte(life), 0o600))
	}
}

func (w *exchangeWorld) beginLife() {
	w.lives++
	w.setLife(fmt.Sprint("life ", w.lives))
}

func (w *exchangeWorld) lifeOf(pv *v1.PersistentVolume) string {
	life, _ := os.ReadFile(filepath.Join(w.dirAtPathOf(pv), lifeFile))
	return string(life)
}

// remakeClaims deletes the claims, and has the StatefulSet make empty ones on this node.
func (w *exchangeWorld) remakeClaims(node string, edits ...claimEdit) {
	w.stopApp()
	w.writes[w.life], w.life = w.app.acknowledged, ""
	for _, pv := range w.volumesOf(w.app) {
		w.deleteClaim(pv.Spec.ClaimRef.Name)
		w.awaitKept(pv)
		w.provision(pv.Spec.ClaimRef.Name, keepingClass, append([]claimEdit{on(node), gibibytes(2)}, edits...)...)
	}
	w.beginLife()
	w.app.acknowledged, w.app.stopped = 0, false
	// Each life has another count, so that the app notices a mix.
	w.awaitWrites()
	w.awaitWrites()
	w.awaitWrites()
}

// followLife tells the app which writes to expect, once all its claims have other data.
func (w *exchangeWorld) followLife() {
	if w.life == "" {
		return
	}
	a, volumes := w.app, w.volumesOf(w.app)
	// A kubelet that mounts a deleted pod's volume this late can reach only the displaced data, as it could any kept volume.
	if pod := w.podOf(a); a.mounting != nil && (pod == nil || pod.UID != a.mounting.pod.UID) {
		a.mounting = nil
	}
	if len(volumes) == 0 || slices.ContainsFunc(volumes, volume.IsParked) {
		return
	}
	life := w.lifeOf(volumes[0])
	if life == "" || life == w.life {
		return
	}
	if len(a.processes) > 0 {
		w.t.Fatalf("the claim has got %s while a process writes to %s", life, w.life)
	}
	w.note("the app has %s in place of %s", life, w.life)
	w.writes[w.life], a.acknowledged = a.acknowledged, w.writes[life]
	if w.life = life; life == ofSnapshot {
		w.beginLife()
	} else {
		delete(w.writes, life)
	}
}

func (w *exchangeWorld) keptOf(claim string) []v1.PersistentVolume {
	return slices.DeleteFunc(w.volumes(), func(pv v1.PersistentVolume) bool { return !kept.Waits(&pv) || pv.Spec.ClaimRef.Name != claim })
}

// undeleteRequest takes the first kept volume of each claim.
func (w *exchangeWorld) undeleteRequest() exchange.Request {
	var pairs []exchange.Pair
	for _, claim := range w.app.claims {
		pairs = append(pairs, exchange.WithVolume("undelete", w.claim(claim), &w.keptOf(claim)[0]))
	}
	return exchange.NewRequest(claimNamespace, pairs...)
}

func (w *exchangeWorld) rollbackRequest() exchange.Request {
	return exchange.NewRequest(claimNamespace, exchange.WithSnapshot("rollback", w.claim("db-0"), w.snapshot("before")))
}

// command is a run of the plugin.
type command struct {
	line      *connection
	interrupt func()
	ended     atomic.Bool
	err       error
}

// run does what the plugin does once its user has agreed.
func (w *exchangeWorld) run(request exchange.Request) *command {
	w.note("%s begins as %s", request.Pairs[0].Command, request.ID)
	ctx, cancel := context.WithCancel(context.Background())
	c := &command{line: w.api.connect(), interrupt: cancel}
	w.t.Cleanup(func() { c.line.dead.Store(true); cancel() })
	client := exchange.Client{Kubernetes: c.line, Note: func(string) {}}
	shown := []v1.Pod{*w.nextPodOf(w.app)}
	go func() {
		defer c.ended.Store(true)
		done, err := client.Resume(ctx, request.Pairs[0].Command)
		if done == nil && err == nil {
			done, err = &request, client.Run(ctx, request, shown)
		}
		if c.err = err; err == nil && ctx.Err() == nil {
			client.Forget(ctx, *done)
		}
		w.note("%s ends: %v", request.ID, err)
	}()
	return c
}

// awaitEnd keeps a controller running until the command has ended, and no job or helper is left.
func (w *exchangeWorld) awaitEnd(c *command) error {
	w.t.Helper()
	h := &history{world: w.world}
	w.await(longEnough, func() error {
		h.reviveController(true)
		journals, err := w.admin.CoreV1().ConfigMaps(helperNamespace).List(w.t.Context(), metav1.ListOptions{LabelSelector: names.JournalLabel + "=exchange"})
		isAsked := slices.ContainsFunc(w.volumes(), func(pv v1.PersistentVolume) bool {
			request, _ := exchange.RequestOf(&pv)
			return request != nil && request.Outcome == nil
		})
		return errors.Join(err, complain(!c.ended.Load(), "the command runs"), complain(isAsked || len(journals.Items) > 0, "a job is left: %v", journals.Items))
	})
	w.tick()
	return c.err
}

// expectEveryLifeKept fails unless each life that the app does not have is whole in a kept PV, and purge then leaves nothing of it.
func (w *exchangeWorld) expectEveryLifeKept() {
	w.t.Helper()
	if _, hasSnapshot := w.writes[ofSnapshot]; hasSnapshot {
		w.deleteSnapshot("before")
	}
	w.awaitMovesEnded()
	for _, claim := range w.app.claims {
		found := map[string]int64{}
		for _, pv := range w.keptOf(claim) {
			log, _ := os.ReadFile(filepath.Join(w.dirAtPathOf(&pv), "log"))
			found[w.lifeOf(&pv)] = int64(len(log))
			w.editVolume(pv.Name, kept.Expire)
		}
		for life, writes := range w.writes {
			if got, isKept := found[life]; life != ofSnapshot && (!isKept || got != writes) {
				w.t.Errorf("claim %s keeps %v, and %s had %d writes", claim, found, life, writes)
			}
		}
	}
	w.awaitMovesEnded()
	if volumes := w.volumes(); len(volumes) != len(w.app.claims) {
		w.t.Errorf("%d PVs are left", len(volumes))
	}
}
