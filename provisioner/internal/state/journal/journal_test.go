package journal_test

import (
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

type job struct{ Volume string }

func TestAnUnreadableJournalHidesNoOther(t *testing.T) {
	stored := func(name, kind, format, entry string) *v1.ConfigMap {
		return &v1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: name, Labels: map[string]string{names.JournalLabel: kind}},
			Data:       map[string]string{"format": format, "entry.json": entry},
		}
	}
	client := fake.NewSimpleClientset(
		stored("anynode-move-a", "move", "1", `{"phase":"Copying","job":{"Volume":"pv"}}`),
		stored("anynode-move-later", "move", "2", `{}`),
		stored("anynode-move-damaged", "move", "1", `{`),
		stored("anynode-import-b", "import", "1", `{}`),
	)
	entries, err := journal.Open[job](client, "system", "move").List(t.Context())
	if !errors.Is(err, journal.ErrUnreadable) {
		t.Errorf("the error is %v", err)
	}
	if len(entries) != 1 || entries[0].ID != "a" || entries[0].Phase != "Copying" || entries[0].Job.Volume != "pv" {
		t.Errorf("the entries are %+v", entries)
	}
}

func TestTimeLeft(t *testing.T) {
	for progress, want := range map[journal.Progress]time.Duration{
		{Done: 10, Total: 100, Rate: 20}:  5 * time.Second,
		{Done: 10, Total: 100}:            0,
		{Done: 110, Total: 100, Rate: 20}: 0,
	} {
		if got := progress.Left(); got != want {
			t.Errorf("%+v has %s left, not %s", progress, want, got)
		}
	}
}
