//go:build e2e

package faults_test

import (
	"fmt"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// settleTime outlasts the two minutes for which a create's outcome waits to be collected.
const settleTime = 5 * time.Minute

// witness is a volume that no fault may change.
type witness struct {
	harness.Volume
	checksum string
}

const (
	fillWitness = `cd "$1"; mkdir deep; head -c 1M /dev/urandom >precious; head -c 4K /dev/urandom >deep/precious; sync -f .`
	sumWitness  = `cd "$1"; { find . -printf '%p %y %m %U:%G %T@\n' | sort; find . -type f | sort | xargs cat; } | sha256sum`
)

func (s *stage) addWitness(claim, class string) harness.Volume {
	s.T.Helper()
	s.Claim(claim, class)
	volume := s.AwaitBound(claim)
	s.Sh(volume.Node, fillWitness, volume.Path)
	s.witnesses = append(s.witnesses, witness{volume, s.Sh(volume.Node, sumWitness, volume.Path)})
	return volume
}

// audit waits until claims, PVs, records and directories agree, apart from the
// given orphans, and no helper is left. The witnesses must be as they were.
func (s *stage) audit(orphans ...harness.Volume) {
	s.T.Helper()
	s.AwaitWithin(settleTime, "claims, PVs, records and directories to agree", func() error {
		pvs := s.PVs()
		if err := s.checkAllBound(pvs); err != nil {
			return err
		}
		for _, orphan := range orphans {
			pvs = append(pvs, *orphan.PV)
		}
		return s.checkDisks(pvs)
	})
	s.AwaitNoHelper()
	for _, w := range s.witnesses {
		if s.Sh(w.Node, sumWitness, w.Path) != w.checksum {
			s.T.Errorf("the volume of claim %s has changed:\n%s", w.Claim, s.Sh(w.Node, `find "$1" -ls`, w.Path))
		}
	}
}

func (s *stage) checkAllBound(pvs []corev1.PersistentVolume) error {
	claims, err := s.Claims().List(s.Ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	named, existing := sets.New[string](), sets.New[string]()
	for _, claim := range claims.Items {
		if claim.Status.Phase != corev1.ClaimBound {
			return fmt.Errorf("claim %s is %s", claim.Name, claim.Status.Phase)
		}
		named.Insert(claim.Spec.VolumeName)
	}
	for _, pv := range pvs {
		existing.Insert(pv.Name)
	}
	return compare("the PVs", named, existing)
}

// listDisks prints, for each ledger below $1, its records, all in its tmp and
// trash, and all that lies beside it. The marks of ended attempts are meant to outlive their jobs.
const listDisks = `
[[ ! -d $1 ]] || find "$1" -maxdepth 3 -name .anynode -prune | while read -r ledger; do
  find "$ledger" -mindepth 2 -maxdepth 2 ! -path '*/ended/*'
  find "${ledger%/*}" -mindepth 1 -maxdepth 1 ! -name .anynode ! -name lost+found
done`

func (s *stage) checkDisks(pvs []corev1.PersistentVolume) error {
	want, got := sets.New[string](), sets.New[string]()
	for _, pv := range pvs {
		dir := nodeOf(pv) + ":" + pv.Spec.Local.Path
		want.Insert(dir, path.Join(path.Dir(dir), ".anynode/volumes", pv.Name))
	}
	for _, node := range s.Nodes() {
		found, err := s.TrySh(node.Name, listDisks, s.Root)
		if err != nil {
			return err
		}
		for entry := range strings.FieldsSeq(found) {
			got.Insert(node.Name + ":" + entry)
		}
	}
	return compare("the disks", want, got)
}

// nodeOf relies on kind, where a node's hostname label is its name.
func nodeOf(pv corev1.PersistentVolume) string {
	return pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]
}

func compare(what string, want, got sets.Set[string]) error {
	if want.Equal(got) {
		return nil
	}
	return fmt.Errorf("%s lack %q and have in excess %q", what, sets.List(want.Difference(got)), sets.List(got.Difference(want)))
}
