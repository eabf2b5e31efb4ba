package moving_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
)

func TestRollbackAndUndeleteAreListedWithWhyTheyWait(t *testing.T) {
	for want, pair := range map[string]exchange.Pair{
		"rollback of shop/data from snapshot/nightly, waiting: the node is down": {Claim: "data", Spare: "pvc-1", Snapshot: "nightly"},
		"undelete of shop/data from pv/pvc-1, waiting: the node is down":         {Claim: "data", Spare: "pvc-1"},
	} {
		client := fake.NewSimpleClientset()
		entry := journal.Entry[exchange.Summary]{ID: "one", Job: exchange.Summary{Request: exchange.NewRequest("shop", pair)}}
		entry.Cause = "the node is down"
		if _, err := journal.Open[exchange.Summary](client, "anynode", exchange.JournalKind).Save(t.Context(), entry); err != nil {
			t.Fatal(err)
		}
		cluster, err := moving.New(client, install.Install{Deployment: &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "anynode"}}})
		if err != nil {
			t.Fatal(err)
		}
		rows, err := cluster.Rows(t.Context(), "shop")
		if err != nil || len(rows) != 1 {
			t.Fatalf("got %v and %v, want the %s", rows, err, want)
		}
		if got := rows[0].Kind + " of " + rows[0].Subject() + " from " + rows[0].From + ", " + rows[0].Doing(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRealPauseIsShownInPlaceOfTheExpectedOne(t *testing.T) {
	for want, job := range map[string]move.Job{
		"":   {},
		"3s": {ExpectedPause: 3 * time.Second},
		"7s": {ExpectedPause: 3 * time.Second, Pause: 7 * time.Second},
	} {
		if got := moving.MoveRow(move.Entry{Job: job}).Pause(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestManyJobsThatWaitForOneThingShareALine(t *testing.T) {
	var rows []moving.Row
	add := func(count int, claim, cause string) {
		for i := range count {
			rows = append(rows, moving.Row{Namespace: "shop", Claims: []string{fmt.Sprint(claim, i)}, Status: journal.Status{Cause: cause}})
		}
	}
	add(400, "queued", "others go first")
	add(2, "guarded", "a budget allows no eviction")
	add(6, "busy", "")
	var got []string
	for _, row := range moving.Gather(rows) {
		got = append(got, strings.TrimPrefix(row.Subject(), "shop/"))
	}
	if want := "queued0 and 399 more, guarded0, guarded1, busy0, busy1, busy2, busy3, busy4, busy5"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}
