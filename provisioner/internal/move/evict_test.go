package move_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

func TestWebhooksCanTellATrialEvictionFromARealOne(t *testing.T) {
	var requests []string
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		requests = append(requests, r.Method+" "+r.URL.String())
	}))
	client := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
	tried, evicted := move.TryEviction(t.Context(), client, pod), move.Evict(t.Context(), client, pod)
	server.Close()

	const eviction = "POST /api/v1/namespaces/shop/pods/db/eviction"
	if want := []string{eviction + "?dryRun=All", eviction}; tried != nil || evicted != nil || !slices.Equal(requests, want) {
		t.Errorf("got %q with the errors %v and %v, want %q", requests, tried, evicted, want)
	}
}
