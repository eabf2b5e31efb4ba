package rescue

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// Mismatch names something on a node's disks that none of the cluster's objects stands for.
type Mismatch struct{ node, name string }

// Mismatch is for one of the Orphans.
func (d Directory) Mismatch() Mismatch { return Mismatch{d.Node, d.Volume} }

// Mismatch is zero unless the snapshot is Unlisted.
func (s Snapshot) Mismatch() Mismatch {
	if s.State != Unlisted {
		return Mismatch{}
	}
	return Mismatch{s.Node, s.Handle}
}

// LookTwice returns the rows that compare makes of the scans, in which it may replace some with later ones.
// The objects are read after the disks, so all that is moved or deleted in between looks like a mismatch.
// One therefore counts only if a second scan of its node shows it too.
func LookTwice[Row interface{ Mismatch() Mismatch }](scans []survey.Scan, scan func(nodes []string) ([]survey.Scan, error), compare func() ([]Row, error)) ([]Row, error) {
	rows, err := compare()
	suspected, nodes := sets.New(Mismatch{}), sets.New[string]()
	for _, row := range rows {
		if mismatch := row.Mismatch(); mismatch != (Mismatch{}) {
			suspected.Insert(mismatch)
			nodes.Insert(mismatch.node)
		}
	}
	if err != nil || len(nodes) == 0 {
		return rows, err
	}
	later, err := scan(sets.List(nodes))
	if err != nil {
		return nil, err
	}
	for _, again := range later {
		scans[slices.IndexFunc(scans, func(first survey.Scan) bool { return first.Node.Name == again.Node.Name })] = again
	}
	rows, err = compare()
	return slices.DeleteFunc(rows, func(row Row) bool { return !suspected.Has(row.Mismatch()) }), err
}
